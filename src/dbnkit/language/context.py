"""Words' probabilities when context is unknown, and what the words say about it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.counting.rows import distinct_rows
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.variable import MISSING, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.language.corpus import conform_text
from dbnkit.language.hypotheses import BEAM, sums_factors_exactly
from dbnkit.language.mixing import mix
from dbnkit.language.passage import Passage
from dbnkit.language.prior import combinations
from dbnkit.language.word_model import MOST_COMBINATIONS, WordModel, is_plain_ngram
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.progress import stage, tell
from dbnkit.runtime.workers import Workers, parallel_map

_STEPS_AT_ONCE = 4_000


def word_log_probs(network: Network, data: DataSource, workers: Workers = None) -> Floats:
    """The log probability of each word and sentence end, given the past and the context.

    Unknown context and factors are summed out, and the belief about them follows the words.
    """
    model = WordModel(network)
    return text_log_probs(model, conform_text(model, data), workers)


def text_log_probs(model: WordModel, data: Dataset, workers: Workers) -> Floats:
    """`word_log_probs` of a text that already has the model's codes."""
    if isinstance(word := model.network[WORD], Backoff) and is_plain_ngram(model.network):
        return word.running.log_probs(data.columns[WORD], data.offsets, workers)
    unknown = [name for name in model.contexts if lacks(model, data, name)]
    report_unknowns(model, unknown, [name for name in model.factors if lacks(model, data, name)])
    if not unknown:
        return Passage.of(model, data).log_probs(workers)
    return np.concatenate([each.log_probs for each in _by_parts(_Query(model), data, workers)])


def context_posteriors(
    network: Network,
    data: DataSource,
    variables: Iterable[str] | None = None,
    *,
    smooth: bool = True,
    workers: Workers = None,
) -> dict[str, Floats]:
    """For each sentence, the probability of every value of its context, given the words.

    `variables` are by default those that are somewhere unknown. For one that lasts through a
    group the whole group counts, or with `smooth=False` the group up to the sentence's end.
    """
    model = WordModel(network)
    data = conform_text(model, data)
    statics = [name for name, each in network.variables.items() if each.static and each.discrete]
    wanted = (
        [name for name in statics if lacks(model, data, name)]
        if variables is None
        else [*variables]
    )
    model.encode_context(dict.fromkeys(wanted))
    if not wanted:
        raise DbnkitError(
            "No context is unknown, so there is nothing to infer. Leave out a column, or empty "
            "some of its cells."
        )
    unknown = [name for name in model.contexts if lacks(model, data, name)]
    summed = model.to_sum(unknown, MOST_COMBINATIONS)
    apart = [name for name in wanted if name in unknown and name not in summed]
    queries = [_Query(model, (name,), smooth, first=name) for name in apart]
    if together := tuple(name for name in wanted if name not in apart):
        queries.append(_Query(model, together, smooth))
    found: dict[str, Floats] = {}
    for query in queries:
        parts = _by_parts(query, data, workers)
        found |= {n: np.concatenate([part.beliefs[n] for part in parts]) for n in query.wanted}
    return {name: found[name] for name in wanted}


def lacks(model: WordModel, data: Dataset, name: str) -> bool:
    """Whether the variable is unknown anywhere in the text."""
    return name not in data.columns or bool(model.is_unknown(name, data.columns[name]).any())


def report_unknowns(model: WordModel, contexts: Sequence[str], factors: Sequence[str]) -> None:
    """Say what is done about the variables that the text lacks."""
    summed = model.to_sum(contexts, MOST_COMBINATIONS)
    if summed or factors:
        tell(f"Summing out {listing([*summed, *factors])} where unknown.")
    if rest := [name for name in contexts if name not in summed]:
        tell(
            f"Backing off from {listing(rest)} where the unknown context has more than "
            f"{MOST_COMBINATIONS} combinations."
        )
    if factors and not sums_factors_exactly(model):
        tell(f"Keeping the {BEAM} likeliest recent values of {listing(factors)} after each word.")


class _Answer(NamedTuple):
    log_probs: Floats
    beliefs: Mapping[str, Floats]


@attrs.frozen
class _Query:
    """Sums over context in two rounds: what lasts through a group, and inside that the rest."""

    model: WordModel
    wanted: tuple[str, ...] = ()
    smooth: bool = True
    first: str | None = None
    """A context that is summed out however many values it has."""

    def answer(self, passage: Passage) -> _Answer:
        lasting = [name for name in self.model.contexts if name in self.model.network.per_group]
        passage = passage.with_context(
            {name: _carried_forward(passage.context[name], passage.groups) for name in lasting}
        )
        brief = [name for name in self.model.contexts if name not in lasting]
        unknown = [name for name in self.model.contexts if MISSING in passage.context[name]]
        return self._summed(passage.expecting(unknown), [lasting, brief], MOST_COMBINATIONS)

    def _summed(self, passage: Passage, rounds: list[list[str]], room: int) -> _Answer:
        if not rounds:
            return _Answer(passage.log_probs(), {n: self._given(passage, n) for n in self.wanted})
        names, *later = rounds
        if not names:
            return self._summed(passage, later, room)
        answer = self._blank(passage)
        missing = np.column_stack([passage.context[name] == MISSING for name in names])
        patterns, pattern_of_sentence = distinct_rows(missing)
        reserved = [self.first] if later and self.first in later[0] and self.first else []
        for index, pattern in enumerate(patterns):
            unknown = [name for name, absent in zip(names, pattern, strict=True) if absent]
            chosen = self.model.to_sum([*unknown, *reserved], room, self.first)
            chosen = [name for name in chosen if name in names]
            sentences = np.flatnonzero(pattern_of_sentence == index)
            part = self._mixed(passage.take(sentences), chosen, later, room)
            answer.log_probs[passage.steps(sentences)] = part.log_probs
            for name in self.wanted:
                answer.beliefs[name][sentences] = part.beliefs[name]
        return answer

    def _mixed(
        self, passage: Passage, names: list[str], later: list[list[str]], room: int
    ) -> _Answer:
        if not names:
            return self._summed(passage, later, room)
        network, lasting = self.model.network, bool(later)
        known = {n: c for n, c in passage.context.items() if not lasting or n in network.per_group}
        beliefs = self.model.prior(names, known, len(passage))
        carried = _continues(passage, known) if lasting else np.zeros(len(passage), dtype=bool)

        grid = combinations(network, names)
        log_probs = np.full((len(grid), passage.offsets[-1]), -np.inf)
        inner = {}
        for value in np.flatnonzero(beliefs.any(axis=0)):
            sentences = np.flatnonzero(beliefs[:, value])
            supposed = np.repeat(grid[value][:, None], len(sentences), axis=1)
            part = passage.take(sentences).with_context(dict(zip(names, supposed, strict=True)))
            found = self._summed(part, later, room // len(grid))
            log_probs[value, passage.steps(sentences)] = found.log_probs
            inner[value] = sentences, found.beliefs

        answer = self._blank(passage)
        mix(log_probs, beliefs, passage.offsets, carried, answer.log_probs)
        if self.smooth:
            last = np.flatnonzero(~np.append(carried[1:], False))
            beliefs = beliefs[last[np.cumsum(~carried) - 1]]
        for value, (sentences, given_value) in inner.items():
            for name in self.wanted:
                answer.beliefs[name][sentences] += (
                    beliefs[sentences, value, None] * given_value[name]
                )
        return answer

    def _given(self, passage: Passage, name: str) -> Floats:
        """The belief about a variable once the words have no more to say of it."""
        codes = passage.context[name]
        belief: Floats = (codes[:, None] == np.arange(self.model.size(name))).astype(float)
        if len(unknown := np.flatnonzero(codes < 0)):
            known = {other: column[unknown] for other, column in passage.context.items()}
            belief[unknown] = self.model.prior([name], known, len(unknown))
        return belief

    def _blank(self, passage: Passage) -> _Answer:
        beliefs = {name: np.zeros((len(passage), self.model.size(name))) for name in self.wanted}
        return _Answer(np.empty(passage.offsets[-1]), beliefs)


def _by_parts(query: _Query, data: Dataset, workers: Workers) -> list[_Answer]:
    answers = []
    with stage("Summing out context", data.step_count) as advance:
        for answer in parallel_map(query.answer, _parts(Passage.of(query.model, data)), workers):
            answers.append(answer)
            advance(len(answer.log_probs))
    return answers


def _parts(passage: Passage) -> Iterator[Passage]:
    """Stretches of the text that can be scored apart."""
    starts = np.arange(len(passage))
    if passage.model.network.per_group:
        starts = np.flatnonzero(np.diff(passage.groups, prepend=-1))
    cuts = starts[np.flatnonzero(np.diff(passage.offsets[starts] // _STEPS_AT_ONCE)) + 1]
    return map(passage.take, np.split(np.arange(len(passage)), cuts))


def _carried_forward(codes: Array, groups: Integers) -> Array:
    """The codes, with each missing one replaced by the last that its group had."""
    source = (codes != MISSING) | (np.diff(groups, prepend=-1) != 0)
    return codes[np.maximum.accumulate(np.where(source, np.arange(len(codes)), 0))]


def _continues(passage: Passage, known: Mapping[str, Array]) -> Mask:
    """Which sentences have the group, and the known context, of the one before."""
    keys = np.column_stack([passage.groups, *known.values()])
    return np.append(False, (keys[1:] == keys[:-1]).all(axis=1))
