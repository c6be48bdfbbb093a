"""The word variable, from a table with a row per sentence or a row per word."""

from collections.abc import Callable

import numpy as np
import polars as pl

from dbnkit.data.columns import Column, text_cells
from dbnkit.data.labels import recoded
from dbnkit.data.sequences import Arrangement
from dbnkit.data.tokens import START_MARK, Tokens, tokenise
from dbnkit.data.variable import END_CODE, SENTENCE_END, SENTENCE_START, WORD, Variable, code_type
from dbnkit.data.vocabulary import MARKERS, is_open
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_SENTENCE_WORDS
from dbnkit.runtime.progress import tell


def read_words(
    cells: pl.Series, arrangement: Arrangement, source: str, wanted: Variable | None
) -> tuple[Column, Integers, Integers | None]:
    """The words, the sentences' offsets and, if a row is a word, each step's row (-1 for ends).

    The words have the codes of the `wanted` variable, if that has an open vocabulary.
    """

    def place(position: int) -> str:
        row = position if arrangement.rows is None else arrangement.rows[position]
        return f"Row {row + 1:,} of {source}"

    text = _as_text(cells, source)
    known = wanted if wanted and is_open(wanted) and not wanted.static else None
    tokens = tokenise(text if arrangement.rows is None else text.gather(arrangement.rows), known)
    positions = None
    if arrangement.sequence_names is not None and (
        len(arrangement.offsets) < len(tokens.offsets) or np.diff(tokens.offsets).max() <= 2
    ):  # Otherwise the sequence column only names the sentences.
        tokens, positions = _joined_rows(tokens, arrangement.offsets, place)
    tokens, kept = _without_markers(tokens, lambda i: place(arrangement.offsets[i]))
    lengths = np.diff(tokens.offsets)
    if lengths.max() - 1 > MAX_SENTENCE_WORDS:
        raise DbnkitError(
            f"{place(arrangement.offsets[lengths.argmax()])} has {lengths.max() - 1:,} words; "
            f"the limit is {MAX_SENTENCE_WORDS:,}. Split the text into sentences."
        )
    if empty := int((lengths == 1).sum()):
        tell(f"Sentences without words in {source}: {empty:,}. Each counts as a sentence end.")
    variable = known or Variable(WORD, tuple(tokens.words))
    column = tokens.codes.astype(code_type(variable.size), copy=False)
    positions = None if positions is None else positions[kept]
    return (variable, column), tokens.offsets, positions


def factor_column(variable: Variable, column: Array, positions: Integers) -> Column:
    """A column with a row per word, as a variable that also has a value at sentence ends."""
    if not variable.discrete:
        return variable, np.where(positions[:, None] < 0, np.nan, column[positions])
    position = {label: code for code, label in enumerate(MARKERS)}
    new_codes = [position.setdefault(str(label), len(position)) for label in variable.labels]
    codes = recoded(column[positions], new_codes, len(position))
    codes[positions < 0] = END_CODE
    return Variable(variable.name, tuple(position)), codes


def _as_text(cells: pl.Series, source: str) -> pl.Series:
    if cells.dtype == pl.List(pl.String):
        return cells.list.join(" ")
    return text_cells(cells, source)


def _joined_rows(
    tokens: Tokens, row_offsets: Integers, place: Callable[[int], str]
) -> tuple[Tokens, Integers]:
    """Make sentences of rows that hold a word each, or none."""
    counts = np.diff(tokens.offsets) - 1
    if counts.max() > 1:
        raise DbnkitError(
            f"{place(int(np.argmax(counts > 1)))} has several words, but with both --text and "
            "--sequence a row is one word. For sentences that belong together, use --group."
        )
    rows = np.flatnonzero(counts)
    stops = np.searchsorted(rows, row_offsets[1:])
    codes = np.insert(tokens.codes[tokens.offsets[rows]], stops, END_CODE)
    offsets = np.append(0, stops + np.arange(1, len(stops) + 1))
    return Tokens(tokens.words, codes, offsets), np.insert(rows, stops, -1)


def _without_markers(tokens: Tokens, place: Callable[[int], str]) -> tuple[Tokens, Array | slice]:
    """Drop `<s>` and `</s>` from around sentences. Also gives which steps remain."""
    words, codes, offsets = tokens
    typed = (codes == END_CODE) | (codes == START_MARK)
    if np.count_nonzero(typed) == len(offsets) - 1:
        return tokens, slice(None)
    typed[offsets[1:] - 1] = False
    steps = np.flatnonzero(typed)
    sentences = np.searchsorted(offsets, steps, "right") - 1
    proper = np.where(codes[steps] == END_CODE, offsets[sentences + 1] - 2, offsets[sentences])
    if (stray := steps != proper).any():
        marker = SENTENCE_END if codes[steps[stray][0]] == END_CODE else SENTENCE_START
        raise DbnkitError(
            f"{place(sentences[stray][0])} has '{marker}' inside a sentence. It may only mark "
            "the start or the end: split the sentence there, or remove it."
        )
    return Tokens(words, codes[~typed], offsets - np.searchsorted(steps, offsets)), ~typed
