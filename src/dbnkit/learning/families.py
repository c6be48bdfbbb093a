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
    """A blank network of the distributions that the score priced. Those it fitted are frozen."""
    network, candidates = blank_network(structure), score.candidates
    changed: dict[str, Distribution] = {}
    for name, family in structure.parents.items():
        child, parents = candidates.number(name), candidates.parents(family)
        if name in candidates.inputs:
            continue
        if (priced := score.distribution(child, parents)) is not None:
            earlier = [stage.distribution for stage in network[name].stages()][1:]
            priced = attrs.evolve(priced, static=network[name].static, frozen=not priced.blank)
            changed[name] = chained([priced, *([] if name == candidates.word else earlier)])
        elif name == candidates.word or score.costly(child)[list(parents)].any():
            changed[name] = Backoff(parents=family, static=network[name].static)
    return attrs.evolve(network.with_distributions(changed), layout=score.columns.given.layout)
