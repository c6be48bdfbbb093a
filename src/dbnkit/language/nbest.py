"""N-best lists, with each hypothesis scored by a language model."""

import math
from functools import cached_property

import attrs
import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.header import find_column, require_column
from dbnkit.data.layout import Layout
from dbnkit.data.numbers import parse_numbers
from dbnkit.data.table import TableSource, read_table, source_name
from dbnkit.data.variable import WORD
from dbnkit.language.context import lacks, text_log_probs
from dbnkit.language.corpus import conform_text
from dbnkit.language.scorer import Scorer, State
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
        return word_edits(self.table[REFERENCE].to_list(), self.table[TEXT].to_list())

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
    table, utterances = _with_references(table[order], name), utterances[order]

    layout = model.network.layout or Layout()
    group = find_column(layout.group, frame.columns) if layout.group else None
    contexts = [find_column(each, frame.columns) for each in model.network.structure.static]
    sentences = frame[order].select(each for each in contexts if each and each not in spelled)
    as_text = WordModel(attrs.evolve(model.network, layout=Layout(text=TEXT)))
    data = conform_text(as_text, pl.DataFrame([table[TEXT], *sentences]))
    lasting = set(model.contexts).intersection(model.network.per_group)
    if group and (model.has_cache or any(lacks(model, data, each) for each in lasting)):
        log_probs = _in_groups(model, data, utterances, _number(frame[group])[order])
    else:
        apart = attrs.evolve(data, groups=np.arange(data.sequence_count))
        log_probs = text_log_probs(model, apart, workers)
    # <unk> stands for about as many words as the vocabulary has, and a hypothesis names but one.
    log_probs -= (data.columns[WORD] == model.unknown_code) * math.log(model.size(WORD))
    language = np.add.reduceat(np.maximum(log_probs, _LEAST_LOG_PROB), data.offsets[:-1])
    return NBest(name, table, utterances, acoustic[order], language, data.lengths - 1)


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
        typed = pl.col(REFERENCE).drop_nulls()
        torn = table.filter(typed.str.strip_chars().n_unique().over(ID) > 1)
        if len(torn):
            raise DbnkitError(
                f"Utterance '{torn[ID][0]}' of {source} has two references. Keep one."
            )
        table = table.with_columns(typed.first().over(ID))
    return table.fill_null("")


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
            context = {name: int(data.columns[name][rows[0]]) for name in statics}
            states = dict.fromkeys(rows.tolist(), scorer.start_in(context, ends.get(group)))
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
