"""Which kind of distribution each family of a learned structure gets."""

import attrs

from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution, chained
from dbnkit.learning.blanks import blank_network
from dbnkit.network.network import Network
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.structure import Structure

ESS = 1.0
"""The imaginary cases that keep what training never met from being impossible."""
SHRINKAGE = 1.0
"""Those of the pooled variance that keep a rare configuration's Gaussian from collapsing."""


def network_to_fit(structure: Structure, score: FamilyScore) -> Network:
    """A blank network of the distributions that the score priced."""
    network, candidates = blank_network(structure), score.candidates
    changed: dict[str, Distribution] = {}
    for name, family in structure.parents.items():
        child, parents = candidates.number(name), candidates.parents(family)
        if name in candidates.inputs:
            continue
        stages = (stage.distribution.parents for stage in network[name].stages())
        priced = [score.distribution(child, candidates.parents(each)) for each in stages]
        if kinds := [each for each in priced if each is not None]:
            kinds = [attrs.evolve(each, static=network[name].static) for each in kinds]
            changed[name] = chained(kinds[:1] if name == candidates.word else kinds)
        elif name == candidates.word or score.costly(child)[list(parents)].any():
            changed[name] = Backoff(parents=family, static=network[name].static)
    return attrs.evolve(network.with_distributions(changed), layout=score.columns.given.layout)
