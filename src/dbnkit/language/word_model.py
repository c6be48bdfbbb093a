"""The part of a network that the word's probability depends on."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import attrs
import numpy as np

from dbnkit.data.variable import (
    MISSING,
    SENTENCE_END,
    SENTENCE_START,
    UNKNOWN_WORD,
    UNSEEN,
    WORD,
    Label,
)
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.smoothing.cache import CACHE
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.distributions.sparse import Deterministic
from dbnkit.language.prior import ContextPrior
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node
from dbnkit.structure.structure import topological_order

# Each combination of unknown context values costs a pass over the text.
MOST_COMBINATIONS = 512
MOST_COMBINATIONS_WITHOUT_BACKOFF = 100_000

Given = Mapping[str, Label | None]


@attrs.frozen(eq=False)
class WordModel:
    """A text network, with its variables sorted by what they are to the word.

    *Contexts* are static. Of the temporal variables, the *derived* ones follow from the word, and
    the *factors* (a lemma, a tag, a hidden state) come with the corpus or are summed out.
    """

    network: Network

    def __attrs_post_init__(self) -> None:
        word = self.network.variables.get(WORD)
        if word is None or word.static or not word.discrete:
            raise DbnkitError(
                f"This is no language model: it has no variable '{WORD}' that changes from step "
                "to step. Learn one from a text corpus, or from a table with --text."
            )
        self.network.require_parameters()
        if SENTENCE_END not in word.labels:
            raise DbnkitError(
                f"No sentence can end: add '{SENTENCE_END}' to the states of '{WORD}'."
            )

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(map(str, self.network.variable(WORD).labels))

    @cached_property
    def codes(self) -> Mapping[str, int]:
        return self.network.variable(WORD).codes

    @cached_property
    def end_code(self) -> int:
        return self.network.variable(WORD).labels.index(SENTENCE_END)

    @cached_property
    def unknown_code(self) -> int:
        """That of `<unk>`, or UNSEEN if the model is hand-written and has no such word."""
        labels = self.network.variable(WORD).labels
        return labels.index(UNKNOWN_WORD) if UNKNOWN_WORD in labels else UNSEEN

    @cached_property
    def prior(self) -> ContextPrior:
        return ContextPrior(self.network)

    @cached_property
    def derived(self) -> Mapping[str, Integers]:
        return derived_maps(self.network)

    @cached_property
    def has_cache(self) -> bool:
        return has_cache(self.network)

    @cached_property
    def ancestry(self) -> Mapping[str, tuple[Node, ...]]:
        """The parents of the word and of its temporal ancestors, in the order of a step."""
        found: dict[str, tuple[Node, ...]] = {}
        waiting = [WORD]
        while waiting:
            name = waiting.pop()
            if name in found or self.network.variable(name).static:
                continue
            stages = self.network[name].stages()
            nodes = dict.fromkeys(node for each in stages for node in each.distribution.parents)
            found[name] = tuple(n for n in nodes if not (self.has_cache and n == Node(CACHE)))
            waiting += [node.name for node in found[name]]
        return {name: found[name] for name in topological_order(found) if name in found}

    @cached_property
    def factors(self) -> tuple[str, ...]:
        return tuple(name for name in self.ancestry if name != WORD and name not in self.derived)

    @cached_property
    def own_factors(self) -> frozenset[str]:
        """The factors that the word descends from within its own step."""
        found = {WORD}
        for name in reversed(list(self.ancestry)):
            if name in found:
                found |= {node.name for node in self.ancestry[name] if not node.lag}
        return frozenset(found.intersection(self.factors))

    @cached_property
    def contexts(self) -> tuple[str, ...]:
        """The static variables that the word depends on, the most useful first."""
        names = {node.name for nodes in self.ancestry.values() for node in nodes}
        record = self.network.history.held_out
        worth = record.without if record else {}
        return tuple(
            sorted(
                names - set(self.ancestry),
                key=lambda name: (-worth.get(name, 0), self.size(name), name),
            )
        )

    @cached_property
    def memory(self) -> tuple[Node, ...]:
        """What must be known of the sentence so far to go on with it."""
        lags = dict.fromkeys(self.ancestry, 0)
        for nodes in self.ancestry.values():
            lags |= {n.name: n.lag for n in sorted(nodes) if n.lag > lags.get(n.name, n.lag)}
        earlier = [Node(name, lag + 1) for name, most in lags.items() for lag in range(most)]
        return (*map(Node, self.contexts), *earlier)

    @cached_property
    def indispensable(self) -> frozenset[str]:
        """The variables that some distribution cannot back off from."""
        return frozenset(
            node.name
            for name in self.ancestry
            for each, _, _ in self.network[name].stages()
            for node in each.parents
            if not each.backs_off
        )

    @cached_property
    def horizon(self) -> int:
        """The position from which the same distributions govern every step."""
        return max(stage.first for name in self.ancestry for stage in self.network[name].stages())

    def code_of(self, word: str) -> int:
        code = self.codes.get(word)
        if code is not None:
            return code
        if not isinstance(word, str) or word == SENTENCE_START:
            raise DbnkitError(f"{word!r} is no word to score. A sentence begins with `start()`.")
        if self.unknown_code < 0:
            raise DbnkitError(
                f"The model lacks the word '{word}', and has no <unk> to stand for it."
            )
        return self.unknown_code

    def size(self, name: str) -> int:
        return self.network.variable(name).size

    def is_unknown(self, name: str, codes: Array) -> Mask:
        """Where a variable must be summed out: the word backs off from a new label if it can."""
        return codes < 0 if name in self.indispensable else np.equal(codes, MISSING)

    def to_sum(self, unknown: Iterable[str], room: int, first: str | None = None) -> list[str]:
        """Which unknown contexts to sum out in `room` combinations; the others back off.

        Those that last through a group come early, as a whole group's words tell them apart.
        """
        unknown = set(unknown)
        names = [name for name in self.contexts if name in unknown]
        chosen = [name for name in names if name == first or name in self.indispensable]
        if (count := math.prod(map(self.size, chosen))) > MOST_COMBINATIONS_WITHOUT_BACKOFF:
            raise DbnkitError(
                f"Summing out {listing(chosen)} would take {count:,} passes over the text; the "
                f"limit is {MOST_COMBINATIONS_WITHOUT_BACKOFF:,}. Give some of their values."
            )
        for name in sorted(names, key=lambda name: name not in self.network.per_group):
            if name not in chosen and math.prod(map(self.size, [*chosen, name])) <= room:
                chosen.append(name)
        return chosen

    def encode_context(self, given: Given | None) -> dict[str, int]:
        """The codes of the given values: UNSEEN for one that training never met."""
        variables = self.network.variables
        statics = [name for name, each in variables.items() if each.static and each.discrete]
        codes = {}
        for name, label in (given or {}).items():
            if not statics:
                raise DbnkitError(f"The model has no context, so '{name}' cannot be given.")
            if name not in statics:
                raise unknown_name("context", name, statics, "the model")
            if label is not None and label != "":
                codes[name] = variables[name].codes.get(str(label), UNSEEN)
        return codes

    def log_prob(
        self,
        name: str,
        values: Array,
        column: Callable[[Node], Array],
        positions: Callable[[], Integers],
        recall: Recall | None = None,
        workers: Workers = 1,
    ) -> Floats:
        """Each case's log probability under the distribution that governs its position."""
        result = np.empty(len(values))
        for distribution, cases in self.stages(name, positions):
            parents = [column(node)[cases] for node in distribution.parents]
            if isinstance(distribution, Backoff):
                heard = None if recall is None else Recall(recall.words, recall.stops[cases])
                result[cases] = distribution.log_prob(
                    values[cases], parents, recall=heard, workers=workers
                )
            else:
                result[cases] = distribution.log_prob(values[cases], parents)
        return result

    def stages(
        self, name: str, positions: Callable[[], Integers]
    ) -> Iterable[tuple[Distribution, slice | Integers]]:
        """Each distribution of the variable, and the cases that it governs."""
        if self.network[name].initial is None:
            yield self.network[name], slice(None)
            return
        for distribution, first, stop in self.network[name].stages():
            cases = np.flatnonzero((positions() >= first) & (positions() < (stop or math.inf)))
            if len(cases):
                yield distribution, cases


def derived_maps(network: Network) -> dict[str, Integers]:
    """Each variable that the word alone fixes, and its value for every word."""
    words = np.arange(network.variable(WORD).size)
    maps = {
        name: each.apply([words], len(words)).astype(np.int32)
        for name, each in network.distributions.items()
        if isinstance(each, Deterministic) and each.parents == (Node(WORD),)
        if each.initial is None and not each.blank
    }
    return {name: values for name, values in maps.items() if values.min() >= 0}


def has_cache(network: Network) -> bool:
    word = network[WORD]
    return isinstance(word, Backoff) and Node(CACHE) in word.parents


def is_plain_ngram(network: Network) -> bool:
    word = network[WORD]
    if not isinstance(word, Backoff) or not word.plain or word.initial:
        return False
    return word.parents == word.paths[0].parents == earlier_words(len(word.parents))


def earlier_words(count: int) -> tuple[Node, ...]:
    return tuple(Node(WORD, lag) for lag in range(1, count + 1))
