"""What is known of a structure before the data is seen."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real

import attrs

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_LAG
from dbnkit.structure.candidates import Candidates
from dbnkit.structure.constraints import (
    ANY,
    ANY_LAG,
    Arcs,
    Constraints,
    as_arc,
    as_arcs,
    check_possible,
)
from dbnkit.structure.equivalence import Structured
from dbnkit.structure.node import Arc, Node, as_node, as_nodes, longest_lag
from dbnkit.structure.structure import Structure


def _arcs_of(model: Arcs | Structure | Structured) -> tuple[Arc, ...]:
    return as_arcs(getattr(model, "arcs", model))  # type: ignore[arg-type]


def _optional_arcs(model: Arcs | Structure | Structured | None) -> tuple[Arc, ...] | None:
    return None if model is None else _arcs_of(model)


def _as_tiers(tiers: Iterable[str | Iterable[str]]) -> tuple[tuple[str, ...], ...]:
    if isinstance(tiers, str):
        raise DbnkitError(f"Tiers are a list of lists of variables, not the text '{tiers}'.")
    return tuple((tier,) if isinstance(tier, str) else tuple(tier) for tier in tiers)


def _as_beliefs(beliefs: Mapping[str, float] | Mapping[Arc, float]) -> Mapping[Arc, float]:
    result: dict[Arc, float] = {}
    for spelling, belief in beliefs.items():
        if result.setdefault(as_arc(spelling), belief) is not belief:
            raise DbnkitError(f"The arc {_spelled(as_arc(spelling))} has two beliefs. Give it one.")
    return result


@attrs.frozen(kw_only=True)
class Knowledge:
    """Constraints on a structure and beliefs about it, for `learn` and `learn_structure`.

    An arc is written `"a -> b"` or `("a", "b")`. `start` and `prior` may be networks or structures.
    """

    require: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    forbid: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    """`*` stands for any variable, and `a[*]` for `a` at any step."""
    tiers: tuple[tuple[str, ...], ...] = attrs.field(default=(), converter=_as_tiers)
    """Within a step, no variable is a parent of one in an earlier tier."""
    max_parents: int | None = None
    start: tuple[Arc, ...] = attrs.field(default=(), converter=_arcs_of)
    """Where the search begins."""
    word: str | None = None
    """The variable that the next three speak of, if the data is not a text."""
    ngram: int = 1
    """The word depends on the `ngram - 1` words before it."""
    word_needs_context: bool = False
    """The word has at least one other variable as a parent."""
    word_causes_context: bool = False
    """The word may be a parent of other variables."""
    prior: tuple[Arc, ...] | None = attrs.field(default=None, converter=_optional_arcs)
    """A structure's prior probability is multiplied by `kappa` for each arc in which it differs
    from this one (Heckerman)."""
    kappa: float = 0.1
    beliefs: Mapping[Arc, float] = attrs.field(factory=dict, converter=_as_beliefs)
    """The prior probability of each arc (Buntine). One requires the arc and zero forbids it."""
    default_belief: float = 0.5
    """That of every other arc."""

    def __attrs_post_init__(self) -> None:
        self._check_numbers()
        for name, count in Counter(name for tier in self.tiers for name in tier).items():
            if count > 1:
                raise DbnkitError(f"'{name}' is in the tiers twice. Put it in one tier.")
            if as_node(name).lag:
                raise DbnkitError(f"Tiers hold variables, not earlier steps such as '{name}'.")

    @property
    def lags(self) -> int:
        """How many steps back the search must look to see every arc that is asked for."""
        believed = [arc for arc, belief in self.beliefs.items() if belief]
        arcs = (*self.require, *self.start, *(self.prior or ()), *believed)
        return max(self.ngram - 1, longest_lag(as_nodes(parent for parent, _ in arcs)))

    def constraints(self, candidates: Candidates) -> Constraints:
        """What this knowledge demands of these variables, unless it contradicts itself."""
        word = self._word(candidates)
        required, forbidden = dict(self._required(word)), dict(self._forbidden(candidates, word))
        for arc, reason in (
            dict.fromkeys(self.start, "in the starting structure") | required
        ).items():
            if arc in forbidden:
                raise DbnkitError(
                    f"The arc {_spelled(arc)} is {reason}, but {forbidden[arc]}. Drop one demand."
                )
        contexts = tuple(
            name for name in candidates.names if name != word and name not in candidates.inputs
        )
        penalty = 0.0 if self.prior is None else math.log(self.kappa)
        prior = set(self.prior or ())
        uncertain = {arc: belief for arc, belief in self.beliefs.items() if 0 < belief < 1}
        check_possible(candidates, uncertain, "has a belief above zero")
        return Constraints(
            require=required,
            forbid=forbidden,
            permit=[(f"{word}{ANY_LAG}", ANY)] if self.word_causes_context else (),
            one_of=((str(word), contexts),) if self.word_needs_context else (),
            max_parents=self.max_parents,
            start=self.start,
            log_odds={
                arc: _logit(uncertain.get(arc, self.default_belief))
                + (-penalty if arc in prior else penalty)
                for arc in (*(self.prior or ()), *uncertain)
            },
            other_log_odds=_logit(self.default_belief) + penalty,
        )

    def _word(self, candidates: Candidates) -> str | None:
        if self.word is not None:
            return candidates.nodes[candidates.number(self.word)].name
        asked = self.ngram > 1 or self.word_needs_context or self.word_causes_context
        if asked and candidates.word is None:
            raise DbnkitError(
                "The knowledge speaks of the word, but the data is not a text. Name the column of "
                "sentences with --text, or the variable with `word` in the knowledge."
            )
        return candidates.word

    def _required(self, word: str | None) -> Iterator[tuple[Arc, str]]:
        yield from ((arc, "required") for arc in self.require)
        yield from ((arc, "believed for certain") for arc, p in self.beliefs.items() if p == 1)
        for lag in range(1, self.ngram):
            yield (str(Node(str(word), lag)), str(word)), f"part of the {self.ngram}-gram"

    def _forbidden(self, candidates: Candidates, word: str | None) -> Iterator[tuple[Arc, str]]:
        yield from ((arc, "it is forbidden") for arc in self.forbid)
        yield from ((arc, "its belief is zero") for arc, p in self.beliefs.items() if p == 0)
        earlier: list[str] = []
        for tier in self.tiers:
            candidates.parents(tier)
            for name in tier:
                yield from (
                    ((name, e), f"'{e}' is in an earlier tier than '{name}'") for e in earlier
                )
            earlier += tier
        if word != candidates.word and not self.word_causes_context:
            for name in candidates.names:
                if name != word:
                    for node in (node for node in candidates.nodes if node.name == word):
                        yield (str(node), name), "the word is no parent of its context"

    def _check_numbers(self) -> None:
        shares = {f"The belief in {_spelled(arc)}": p for arc, p in self.beliefs.items()}
        for title, share in shares.items():
            if not (isinstance(share, Real) and 0 <= share <= 1):
                raise DbnkitError(f"{title} is {share!r}. Give a probability, from 0 to 1.")
        if not (isinstance(self.kappa, Real) and 0 < self.kappa <= 1):
            raise DbnkitError(f"kappa must be above 0 and at most 1, not {self.kappa!r}.")
        if not (isinstance(self.default_belief, Real) and 0 < self.default_belief < 1):
            raise DbnkitError(
                f"default_belief must lie between 0 and 1, not {self.default_belief!r}."
            )
        if not (isinstance(self.ngram, Integral) and 1 <= self.ngram <= MAX_LAG + 1):
            raise DbnkitError(f"ngram must be from 1 to {MAX_LAG + 1}, not {self.ngram!r}.")


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _spelled(arc: Arc) -> str:
    return f"'{arc[0]} -> {arc[1]}'"
