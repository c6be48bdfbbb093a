"""The back-off paths worth trying for a set of parents."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from dbnkit.distributions.smoothing.cache import CACHE_NODE
from dbnkit.distributions.smoothing.path import BackoffPath
from dbnkit.structure.node import Node

Chain = tuple[Node, ...]

# Only the nearest steps are skipped in turn.
_MOST_SKIPPED = 3


class Roles(NamedTuple):
    """A family's parents, by what they can do for the child."""

    lead: Chain
    """The child's own past from the nearest step or, if it has none, the most telling parent."""
    classes: tuple[Chain, ...]
    """The past of each variable that sorts the child's values into classes."""
    contexts: Chain
    """The other parents, the most telling first."""
    cache: bool


def own_past(child: str, lags: int) -> BackoffPath:
    """The path of the plain n-gram."""
    return BackoffPath([Node(child, lag) for lag in range(1, lags + 1)])


def core_paths(roles: Roles) -> list[BackoffPath]:
    """The few paths that show what the parents are worth."""
    return list(dict.fromkeys(_core_paths(roles)))


def all_paths(roles: Roles) -> list[BackoffPath]:
    """Those, and the variations that may refine the final model."""
    return list(dict.fromkeys([*_core_paths(roles), *_variations(roles)]))


def _core_paths(roles: Roles) -> Iterator[BackoffPath]:
    lead, nearest = roles.lead, roles.lead[:1]
    # The shorter paths give a model the gains of mere mixing before a context can claim them.
    yield from map(BackoffPath, [(), nearest, lead])
    for chain in roles.classes:
        yield BackoffPath(chain, through=chain[0].name)
        yield BackoffPath(_continued(nearest, chain))
        if roles.cache:
            yield BackoffPath((*lead[:2], CACHE_NODE), through=chain[0].name)
    for context in roles.contexts:
        yield from map(BackoffPath, [(context, *lead[:2]), (*nearest, context)])
    yield BackoffPath((*nearest, *roles.contexts))
    if roles.cache:
        yield BackoffPath([CACHE_NODE])


def _variations(roles: Roles) -> Iterator[BackoffPath]:
    lead, nearest = roles.lead, roles.lead[:1]
    yield BackoffPath((*lead, *roles.contexts))
    for skipped in range(len(lead) - 1)[:_MOST_SKIPPED]:
        yield BackoffPath(lead[:skipped] + lead[skipped + 1 :])
    for context in roles.contexts:
        yield BackoffPath((context,))
        yield BackoffPath((*lead[:2], context))
    for pair in combinations(roles.contexts[:4], 2):
        yield from map(BackoffPath, [pair, (*nearest, *pair)])
    for chain in roles.classes:
        yield BackoffPath(chain)
        if roles.cache:
            yield BackoffPath((*chain, CACHE_NODE), through=chain[0].name)
        yield BackoffPath(lead, through=chain[0].name)
        yield BackoffPath(_continued(nearest, chain), through=chain[0].name)


def _continued(start: Sequence[Node], chain: Chain) -> Chain:
    """`start`, then the part of the chain that lies further back."""
    reach = max((node.lag for node in start), default=0)
    return (*start, *(node for node in chain if node.lag > reach))
