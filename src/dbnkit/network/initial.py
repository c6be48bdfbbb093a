"""The initial distributions that a blank one needs, where its parents lie before the sequence."""

from dbnkit.distributions.base import Distribution, chained
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.distributions.undecided import Undecided
from dbnkit.structure.node import Node, longest_lag


def with_initial_chain(distribution: Distribution) -> Distribution:
    *later, earliest = (stage.distribution for stage in distribution.stages())
    if earliest.backs_off or not longest_lag(earliest.parents):
        return distribution
    return chained([*later, *shortened(earliest)])


def shortened(blank: Distribution) -> list[Distribution]:
    """The blank, then ones that look ever less far back, until one needs no earlier step."""
    stages = [blank]
    while lag := longest_lag(stages[-1].parents):
        stages.append(_like(blank, tuple(node for node in blank.parents if node.lag < lag)))
    return stages


def _like(blank: Distribution, parents: tuple[Node, ...]) -> Distribution:
    example = blank.leaves()[0]
    if isinstance(example, Gaussian):
        return Gaussian(parents=parents, full=example.full)
    kind = Undecided if isinstance(example, Undecided) else Table
    return kind(parents=parents, states=blank.variable("").labels)
