"""N-best lists, with each hypothesis scored by a language model."""

import math
from functools import cached_property

import attrs
import numpy as np
import polars as pl

from dbnkit.data.assemble import assemble
from dbnkit.data.dataset import Dataset
from dbnkit.data.header import find_column, require_column
from dbnkit.data.layout import Layout
from dbnkit.data.numbers import parse_numbers
from dbnkit.data.table import TableSource, read_table, source_name
from dbnkit.data.variable import SENTENCE_END, SENTENCE_START, WORD
from dbnkit.language.context import lacks, text_log_probs
from dbnkit.language.corpus import conform_text
from dbnkit.language.scorer import Scorer
from dbnkit.language.states import State
from dbnkit.language.word_error import WordError, total_error, word_edits
from dbnkit.language.word_model import WordModel
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers

ID, TEXT, ACOUSTIC, REFERENCE = "id", "text", "acoustic", "reference"

# What a word costs that the model holds to be impossible, so that its list can still be ranked.
_LEAST_LOG_PROB = math.log(1e-100)


@attrs.frozen(eq=False)
class NBest:
    """Hypotheses. Those of an utterance are adjacent, in the order in which they were listed."""

    source: str
    table: pl.DataFrame
    utterances: Integers
    acoustic: Floats
    language: Floats
    words: Integers

    @cached_property
    def starts(self) -> Integers:
        return np.flatnonzero(np.diff(self.utterances, prepend=-1))

    @cached_property
    def edits(self) -> list[WordError] | None:
        if REFERENCE not in self.table.columns:
            return None
        return word_edits(_unmarked(self.table[REFERENCE]), _unmarked(self.table[TEXT]))

    @cached_property
    def errors(self) -> Integers:
        """Each hypothesis's number of errors, for lists that must have references."""
        if self.edits is None:
            raise DbnkitError(
                f"{self.source} has no column '{REFERENCE}', so it cannot be tuned on. "
                "Add what was really said."
            )
        return np.array([each.errors for each in self.edits])

    def scores(self, weight: float, penalty: float) -> Floats:
        return self.acoustic + weight * self.language - penalty * self.words

    def best(self, scores: Array) -> Integers:
        """Each utterance's first hypothesis with the highest score."""
        tops = np.flatnonzero(scores == np.maximum.reduceat(scores, self.starts)[self.utterances])
        return tops[np.searchsorted(tops, self.starts)]

    def error(self, chosen: Integers) -> WordError | None:
        return None if self.edits is None else total_error(self.edits[row] for row in chosen)


def read_nbest(model: WordModel, source: TableSource, workers: Workers) -> NBest:
    """Read n-best lists, and score each hypothesis in its context."""
    name, frame = source_name(source), read_table(source)
    spelled = {require_column(each, frame.columns, name): each for each in (ID, TEXT, ACOUSTIC)}
    if reference := find_column(REFERENCE, frame.columns):
        spelled[reference] = REFERENCE
    table = frame.select(pl.col(old).cast(pl.String).alias(new) for old, new in spelled.items())
    acoustic = _acoustic_scores(table, name)
    utterances = _number(table[ID])
    order = np.argsort(utterances, kind="stable")
    data = _sentences(model, frame.drop(spelled).hstack(table[ID, TEXT]), name).take(order)
    table, utterances = _with_references(table[order], name), utterances[order]

    layout = model.network.layout or Layout()
    group = find_column(layout.group, frame.columns) if layout.group else None
    lasting = set(model.contexts).intersection(model.network.per_group)
    if group and (model.has_cache or any(lacks(model, data, each) for each in lasting)):
        log_probs = _in_groups(model, data, utterances, _groups(frame[group][order], table, name))
    else:
        apart = attrs.evolve(data, groups=np.arange(data.sequence_count))
        log_probs = text_log_probs(model, apart, workers)
    # <unk> stands for about as many words as the vocabulary has, and a hypothesis names but one.
    log_probs -= (data.columns[WORD] == model.unknown_code) * math.log(model.size(WORD))
    language = np.add.reduceat(np.maximum(log_probs, _LEAST_LOG_PROB), data.offsets[:-1])
    return NBest(name, table, utterances, acoustic[order], language, data.lengths - 1)


def _sentences(model: WordModel, frame: pl.DataFrame, source: str) -> Dataset:
    """The hypotheses with their context, which a list needs in only one of its rows."""
    network = model.network
    contexts = [
        _throughout_list(column).alias(name)
        for name in network.structure.static
        if (column := find_column(name, frame.columns)) and column not in (ID, TEXT)
    ]
    data = assemble(
        frame.select(TEXT, *contexts), Layout(text=TEXT), source, network.variables, steps=False
    )
    return conform_text(model, data)


def _throughout_list(column: str) -> pl.Expr:
    return pl.col(column).fill_null(pl.col(column).drop_nulls().first().over(ID))


def _groups(cells: pl.Series, table: pl.DataFrame, source: str) -> Integers:
    groups = table.select(ID, group=cells).select(_throughout_list("group")).to_series()
    if groups.has_nulls():
        raise DbnkitError(
            f"Utterance '{table[ID].filter(groups.is_null())[0]}' of {source} has no "
            f"'{cells.name}'. Name its group, or leave out the column."
        )
    return _number(groups)


def _acoustic_scores(table: pl.DataFrame, source: str) -> Floats:
    if table[ID].has_nulls():
        row = table[ID].is_null().arg_true()[0] + 1
        raise DbnkitError(f"Row {row:,} of {source} has no {ID}. Name its utterance.")
    scores = parse_numbers(table[ACOUSTIC], source).to_numpy()
    if not (scores < np.inf).all():
        row = int(np.argmin(scores < np.inf))
        raise DbnkitError(
            f"Row {row + 1:,} of {source} has '{table[ACOUSTIC][row] or ''}' as its {ACOUSTIC} "
            "score. Give a log-likelihood, such as -1234.5."
        )
    return scores


def _with_references(table: pl.DataFrame, source: str) -> pl.DataFrame:
    """The table with no empty cells. A list needs its reference in only one of its rows."""
    if REFERENCE in table.columns and table[REFERENCE].null_count() == len(table):
        table = table.drop(REFERENCE)
    if REFERENCE in table.columns:
        torn = table.filter(
            pl.col(REFERENCE).drop_nulls().str.strip_chars().n_unique().over(ID) > 1
        )
        if len(torn):
            raise DbnkitError(
                f"Utterance '{torn[ID][0]}' of {source} has two references. Keep one."
            )
        table = table.with_columns(_throughout_list(REFERENCE))
    return table.fill_null("")


def _unmarked(texts: pl.Series) -> list[str]:
    """The texts without `<s>` and `</s>`, which are no words to get right or wrong."""
    markers = SENTENCE_START, SENTENCE_END
    return [" ".join(word for word in text.split() if word not in markers) for text in texts]


def _number(cells: pl.Series) -> Integers:
    """Each cell's number, in the order in which the values first appear."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(cell, len(numbers)) for cell in cells.to_list()])


def _in_groups(model: WordModel, data: Dataset, utterances: Integers, groups: Integers) -> Floats:
    """Each step's log probability, after the first hypotheses of its group's earlier lists."""
    scorer, log_probs = Scorer(model.network), np.empty(data.step_count)
    words = data.variable(WORD).decode(data.columns[WORD])
    statics = [name for name, each in data.variables.items() if each.static and each.discrete]
    ends: dict[int, State] = {}
    lists = np.split(np.arange(len(utterances)), np.flatnonzero(np.diff(utterances)) + 1)
    with stage("Scoring hypotheses", len(lists)) as advance:
        for rows in lists:
            group = int(groups[rows[0]])
            contexts = {
                row: tuple((name, int(data.columns[name][row])) for name in statics)
                for row in rows.tolist()
            }
            starts = {c: scorer.start_in(dict(c), ends.get(group)) for c in set(contexts.values())}
            states = {row: starts[context] for row, context in contexts.items()}
            for position in range(data.lengths[rows].max()):
                going = rows[data.lengths[rows] > position].tolist()
                steps = data.offsets[going] + position
                log_probs[steps], after = scorer.score_many(
                    [states[row] for row in going], words[steps].tolist()
                )
                states.update(zip(going, after, strict=True))
            ends[group] = states[rows[0]]
            advance(1)
    return log_probs
