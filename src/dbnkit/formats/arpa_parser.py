"""The lines of an ARPA file as arrays of n-grams."""

import re
from typing import NamedTuple, Self

import attrs
import numpy as np
import polars as pl

from dbnkit.data.textfile import for_polars, read_utf8
from dbnkit.data.tokens import Lexicon
from dbnkit.data.variable import (
    MISSING,
    SENTENCE_END,
    SENTENCE_START,
    START,
    UNKNOWN_CODE,
    UNKNOWN_WORD,
)
from dbnkit.distributions.smoothing.listing import Ngrams
from dbnkit.formats.arpa_kernel import copy_fields, skip_indents
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.limits import MAX_LAG
from dbnkit.runtime.progress import tell

LOG_ZERO = -99.0

_COUNT = re.compile(r"ngram\s+([0-9]{1,9})\s*=\s*([0-9]{1,18})")
_ROUNDED_ZERO = 1e-3  # Some tools round a log probability of zero upwards.
_LINES_AT_ONCE = 1 << 16
_LINE_FEED, _BACKSLASH = ord("\n"), ord("\\")


class _Entries(NamedTuple):
    """The n-grams of one order, with a row for each of their words from the earliest."""

    lines: Integers
    words: Integers
    log_probs: Floats
    backoffs: Floats


def parse_arpa(path: PathLike) -> tuple[list[str], list[Ngrams]]:
    """The vocabulary, and the n-grams of each order."""
    file = _File.of(path)
    sections = file.sections()
    vocabulary = file.vocabulary(sections[0])
    codes = {word: code for code, word in enumerate(vocabulary)} | {SENTENCE_START: START}
    lexicon = Lexicon.of({UNKNOWN_WORD.upper(): UNKNOWN_CODE} | codes, MISSING, _LINE_FEED)
    entries = [file.entries(rows, order, lexicon) for order, rows in enumerate(sections, 1)]
    while not len(entries[-1].lines) and not entries[-2].backoffs.any():
        entries.pop()
    return vocabulary, _levels(entries, file.name)


@attrs.frozen(eq=False)
class _File:
    name: str
    text: Array
    starts: Integers
    """Where each line's first field is, or else its line feed."""
    ends: Integers
    """Where each line's line feed is."""

    @classmethod
    def of(cls, path: PathLike) -> Self:
        content = read_utf8(path)
        text = np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8)
        ends = np.flatnonzero(text == _LINE_FEED)
        starts = np.append(0, ends[:-1] + 1)
        skip_indents(text, starts)
        return cls(str(path), text, starts, ends)

    def line(self, number: int) -> str:
        return self.text[self.starts[number] : self.ends[number]].tobytes().decode().rstrip(" \t")

    def fault(self, line: int, problem: str) -> DbnkitError:
        text = self.line(line)
        shown = text if len(text) <= 60 else f"{text[:60]}..."
        return DbnkitError(f"Line {line + 1} of {self.name}, '{shown}': {problem}")

    def sections(self) -> list[Integers]:
        """The lines that hold each order's n-grams. What precedes the header is a comment."""
        filled = np.flatnonzero(self.starts < self.ends)
        marks = np.flatnonzero(self.text[self.starts[filled]] == _BACKSLASH)
        first = next((mark for mark in marks if self.line(filled[mark]) == "\\data\\"), None)
        if first is None:
            raise DbnkitError(f"{self.name} is not an ARPA file: no line of it says \\data\\.")
        _, header, *parts = np.split(filled, marks[marks >= first][: MAX_LAG + 4])
        counts = self._counts(header)
        titles = [*(f"\\{order}-grams:" for order in range(1, len(counts) + 1)), "\\end\\"]
        for title, part in zip(titles, parts, strict=False):
            if self.line(part[0]) != title:
                raise self.fault(
                    part[0], f"expected {title}, as the header has {len(counts)} orders."
                )
        if len(parts) < len(titles):
            raise self.fault(
                filled[-1], f"the file stops before {titles[len(parts)]}. Copy it again."
            )
        for count, line, part in zip(counts, header[1:], parts, strict=False):
            if count != len(part) - 1:
                raise self.fault(line, f"its section has {len(part) - 1} entries. Mend the count.")
        return [part[1:] for part in parts[: len(counts)]]

    def vocabulary(self, rows: Integers) -> list[str]:
        """The words in the order of their codes."""
        lines = _lines(self._span(rows)) if len(rows) else pl.Series([""])
        words = lines.str.extract(r"[^ \t][ \t]+([^ \t]+)").drop_nulls().to_list()
        if SENTENCE_END not in words:
            raise DbnkitError(
                f"The unigrams of {self.name} lack {SENTENCE_END}. Add a line for it."
            )
        if UNKNOWN_WORD not in words:
            words = [word for word in words if word != UNKNOWN_WORD.upper()]
        ordinary = (word for word in words if word != SENTENCE_START)
        return [*dict.fromkeys([UNKNOWN_WORD, SENTENCE_END, *ordinary])]

    def entries(self, rows: Integers, order: int, lexicon: Lexicon) -> _Entries:
        count = len(rows)
        entries = _Entries(
            rows, np.empty((order, count), np.int32), np.empty(count), np.zeros(count)
        )
        for first in range(0, count, _LINES_AT_ONCE):
            block = slice(first, first + _LINES_AT_ONCE)
            self._fill(_Entries._make(each[..., block] for each in entries), lexicon)
        self._refuse_repeats(entries)
        return entries

    def _counts(self, header: Integers) -> list[int]:
        if not 0 < len(header) - 1 <= MAX_LAG + 1:
            raise self.fault(header[0], f"from 1 to {MAX_LAG + 1} lines 'ngram 1=...' must follow.")
        counts = []
        for order, line in enumerate(header[1:], 1):
            match = _COUNT.fullmatch(self.line(line))
            if match is None or int(match[1]) != order:
                raise self.fault(line, f"expected 'ngram {order}=' and a number.")
            counts.append(int(match[2]))
        return counts

    def _span(self, rows: Integers) -> Array:
        return self.text[self.starts[rows[0]] : self.ends[rows[-1]] + 1]

    def _fill(self, entries: _Entries, lexicon: Lexicon) -> None:
        """Read the numbers and words of these entries' lines."""
        rows, words, log_probs, backoffs = entries
        order, span = len(words), np.pad(self._span(rows), (0, 7))
        _, codes, offsets = lexicon.encode(span, self.ends[rows] + 1 - self.starts[rows[0]])
        weights = np.diff(offsets) - (order + 2)  # The tokeniser adds a sentence end.
        self._require(
            rows,
            (weights == 0) | (weights == 1),
            f"a {order}-gram has a log probability, {order} of the words, and perhaps a weight.",
        )
        room = np.empty_like(span)
        log_probs[:] = self._numbers(self.starts[rows], room)
        self._require(rows, log_probs <= _ROUNDED_ZERO, "it must begin with a number, 0 or less.")
        if weights.any():
            backoffs[weights == 1] = self._numbers(self.ends[rows[weights == 1]], room)
        self._require(
            rows,
            backoffs < -LOG_ZERO,
            f"only a back-off weight, below 99, may follow a {order}-gram.",
        )
        for place, column in enumerate(words, 1):
            column[:] = codes[place:][offsets[:-1]]
            self._require(rows, column != MISSING, f"word {place} is no unigram.")

    def _numbers(self, places: Integers, room: Array) -> Floats:
        """The field at or last before each place, or NaN if it is no number."""
        fields = _lines(room[: copy_fields(self.text, places, room)])
        return fields.cast(pl.Float64, strict=False).to_numpy()

    def _require(self, rows: Integers, sound: Mask, problem: str) -> None:
        if not sound.all():
            raise self.fault(rows[sound.argmin()], problem)

    def _refuse_repeats(self, entries: _Entries) -> None:
        frame = pl.DataFrame(list(entries.words))
        # Hashes are far quicker to compare than rows, and clear almost every file.
        hashes = np.sort(frame.hash_rows().to_numpy())
        if (hashes[1:] == hashes[:-1]).any():
            first = frame.to_struct().is_first_distinct().to_numpy()
            self._require(entries.lines, first, "this n-gram is listed twice. List it once.")


def _lines(text: Array) -> pl.Series:
    return pl.read_lines(for_polars(text.tobytes())).to_series()


def _levels(sections: list[_Entries], name: str) -> list[Ngrams]:
    levels, idle = [], 0
    contexts, weights = np.zeros((1, 0), dtype=np.int32), np.ones(1)
    for _, words, log_probs, backoffs in sections:
        possible = (words[1:] != START).all(axis=0)
        idle += int(np.count_nonzero(~possible))
        predicted = np.flatnonzero(possible & (words[-1] != START))
        in_path_order = [*range(len(words) - 2, -1, -1), -1]
        grams = words[in_path_order].take(predicted, axis=1).T
        probabilities = _amounts(np.minimum(log_probs[predicted], 0))
        levels.append(Ngrams(contexts, weights, grams, probabilities))
        weighted = np.flatnonzero(possible & (backoffs != 0))
        contexts, weights = words.take(weighted, axis=1)[::-1].T, _amounts(backoffs[weighted])
    if idle:
        tell(f"Left out of {name}, as no sentence has <s> after its start: {idle:,} n-grams.")
    return levels


def _amounts(logs: Array) -> Floats:
    return np.where(logs > LOG_ZERO, np.exp(logs * np.log(10)), 0.0)
