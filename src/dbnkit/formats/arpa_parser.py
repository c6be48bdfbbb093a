"""The lines of an ARPA file as arrays of n-grams."""

import re
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from dbnkit.data.textfile import read_utf8
from dbnkit.data.variable import SENTENCE_END, SENTENCE_START, START, UNKNOWN_WORD
from dbnkit.distributions.smoothing.listing import Ngrams
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.limits import MAX_LAG
from dbnkit.runtime.progress import tell

LOG_ZERO = -99.0

_COUNT = re.compile(r"ngram\s+([0-9]{1,9})\s*=\s*([0-9]{1,18})")
_ROUNDED_ZERO = 1e-3  # Some tools round a log probability of zero upwards.
_LINES_AT_ONCE = 1 << 18


class _Entries(NamedTuple):
    """The n-grams of one order, with their words from the earliest."""

    lines: Integers
    words: Integers
    log_probs: Floats
    backoffs: Floats


def parse_arpa(path: PathLike) -> tuple[list[str], list[Ngrams]]:
    """The vocabulary, and the n-grams of each order."""
    content = read_utf8(path)
    lines = pl.read_lines(content).to_series() if content else pl.Series([], dtype=pl.String)
    del content
    file = _File(str(path), lines.str.strip_chars(" \t"))
    sections = file.sections()
    vocabulary = file.vocabulary(sections[0])
    entries = [file.entries(rows, order, vocabulary) for order, rows in enumerate(sections, 1)]
    while not len(entries[-1].lines) and not entries[-2].backoffs.any():
        entries.pop()
    return vocabulary[:-1], _levels(entries, file.name)


@attrs.frozen(eq=False)
class _File:
    name: str
    lines: pl.Series

    def fault(self, line: int, problem: str) -> DbnkitError:
        text = self.lines[int(line)]
        shown = text if len(text) <= 60 else f"{text[:60]}..."
        return DbnkitError(f"Line {line + 1} of {self.name}, '{shown}': {problem}")

    def sections(self) -> list[Integers]:
        """The lines that hold each order's n-grams. What precedes the header is a comment."""
        if (first := self.lines.index_of("\\data\\")) is None:
            raise DbnkitError(f"{self.name} is not an ARPA file: no line of it says \\data\\.")
        filled = np.flatnonzero((self.lines != "").to_numpy())
        filled = filled[filled >= first]
        marks = np.flatnonzero(self.lines.str.starts_with("\\").to_numpy()[filled])
        header, *parts = np.split(filled, marks[1 : MAX_LAG + 4])
        counts = self._counts(header)
        titles = [*(f"\\{order}-grams:" for order in range(1, len(counts) + 1)), "\\end\\"]
        for title, part in zip(titles, parts, strict=False):
            if self.lines[int(part[0])] != title:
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
        """The words in the order of their codes, and lastly the sentence's start."""
        words = (
            self.lines.gather(rows).str.extract(r"^[^ \t]+[ \t]+([^ \t]+)").drop_nulls().to_list()
        )
        if SENTENCE_END not in words:
            raise DbnkitError(
                f"The unigrams of {self.name} lack {SENTENCE_END}. Add a line for it."
            )
        if UNKNOWN_WORD not in words:
            words = [word for word in words if word != UNKNOWN_WORD.upper()]
        ordinary = (word for word in words if word != SENTENCE_START)
        return [*dict.fromkeys([UNKNOWN_WORD, SENTENCE_END, *ordinary]), SENTENCE_START]

    def entries(self, rows: Integers, order: int, vocabulary: list[str]) -> _Entries:
        spellings = pl.Enum([*dict.fromkeys([*vocabulary, UNKNOWN_WORD.upper()])])
        codes = np.array([*range(len(vocabulary) - 1), START, 0], dtype=np.int32)
        blocks = np.split(rows, range(_LINES_AT_ONCE, len(rows), _LINES_AT_ONCE))
        parts = [self._block(block, order, spellings, codes) for block in blocks]
        entries = _Entries(*map(np.concatenate, zip(*parts, strict=True)))
        self._refuse_repeats(entries)
        return entries

    def _counts(self, header: Integers) -> list[int]:
        if not 0 < len(header) - 1 <= MAX_LAG + 1:
            raise self.fault(header[0], f"from 1 to {MAX_LAG + 1} lines 'ngram 1=...' must follow.")
        counts = []
        for order, line in enumerate(header[1:], 1):
            match = _COUNT.fullmatch(self.lines[int(line)])
            if match is None or int(match[1]) != order:
                raise self.fault(line, f"expected 'ngram {order}=' and a number.")
            counts.append(int(match[2]))
        return counts

    def _block(self, rows: Integers, order: int, spellings: pl.Enum, codes: Integers) -> _Entries:
        fields = self._fields(rows, order)
        has_backoff = fields[-2].is_not_null().to_numpy()
        self._require(
            rows,
            (fields[order].is_not_null() & fields[-1].is_null()).to_numpy(),
            f"a {order}-gram has a log probability, {order} of the words, and perhaps a weight.",
        )
        log_probs, backoffs = (fields[k].cast(pl.Float64, strict=False).to_numpy() for k in (0, -2))
        self._require(rows, log_probs <= _ROUNDED_ZERO, "it must begin with a number, 0 or less.")
        backoffs = np.where(has_backoff, backoffs, 0)
        self._require(
            rows,
            backoffs < -LOG_ZERO,
            f"only a back-off weight, below 99, may follow a {order}-gram.",
        )
        words = np.empty((len(rows), order), dtype=np.int32)
        for place in range(order):
            found = fields[1 + place].cast(spellings, strict=False)
            self._require(rows, found.is_not_null().to_numpy(), f"word {place + 1} is no unigram.")
            words[:, place] = codes[found.to_physical().to_numpy()]
        return _Entries(rows, words, np.minimum(log_probs, 0), backoffs)

    def _fields(self, rows: Integers, order: int) -> list[pl.Series]:
        """The probability, the words, the weight and any rest; null where a line has fewer."""
        lines = self.lines.gather(rows).str.replace_all("\t", " ", literal=True)
        if lines.str.contains("  ", literal=True).any():
            lines = lines.str.replace_all("  +", " ")
        return lines.str.splitn(" ", order + 3).struct.unnest().get_columns()

    def _require(self, rows: Integers, sound: Mask, problem: str) -> None:
        if not sound.all():
            raise self.fault(rows[sound.argmin()], problem)

    def _refuse_repeats(self, entries: _Entries) -> None:
        frame = pl.DataFrame(entries.words, orient="row")
        # Hashes are far quicker to compare than rows, and clear almost every file.
        hashes = np.sort(frame.hash_rows().to_numpy())
        if (hashes[1:] == hashes[:-1]).any():
            first = frame.to_struct().is_first_distinct().to_numpy()
            self._require(entries.lines, first, "this n-gram is listed twice. List it once.")


def _levels(sections: list[_Entries], name: str) -> list[Ngrams]:
    levels, idle = [], 0
    contexts, weights = np.zeros((1, 0), dtype=np.int32), np.ones(1)
    for _, words, log_probs, backoffs in sections:
        possible = (words[:, 1:] != START).all(axis=1)
        idle += len(words) - int(possible.sum())
        predicted = possible & (words[:, -1] != START)
        in_path_order = [*range(words.shape[1] - 2, -1, -1), -1]
        grams = words[predicted][:, in_path_order]
        levels.append(Ngrams(contexts, weights, grams, _amounts(log_probs[predicted])))
        weighted = possible & (backoffs != 0)
        contexts, weights = words[weighted][:, ::-1], _amounts(backoffs[weighted])
    if idle:
        tell(f"Left out of {name}, as no sentence has <s> after its start: {idle:,} n-grams.")
    return levels


def _amounts(logs: Array) -> Floats:
    return np.where(logs > LOG_ZERO, 10.0**logs, 0.0)
