"""BDe whose imaginary cases come from a prior network."""

import numpy as np
from scipy.special import gammaln

from dbnkit.counting.columns import Columns
from dbnkit.data.labels import match_labels
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.marginals import Marginals, PriorNetwork
from dbnkit.structure.candidates import Parents

_DOUBT = 1e-12  # The share that is spread evenly, so that no case is impossible.


class InformedBde(FamilyScore):
    """A dynamic prior network speaks for the first step that the cases include."""

    def __init__(self, columns: Columns, ess: float, network: PriorNetwork) -> None:
        super().__init__(columns)
        if not isinstance(network, PriorNetwork):
            raise DbnkitError(f"The prior network must be a network, not {network!r}.")
        self.ess, self.marginals = ess, Marginals(network, columns.first)
        self._places = [self._state_places(node, network) for node in range(len(columns.sizes))]

    def compute(self, child: int, parents: Parents) -> float:
        members = (*parents, child)
        joint = self.marginals.joint([self.candidates.nodes[node] for node in members])
        prior = self.ess * ((1 - _DOUBT) * joint + _DOUBT / joint.size)
        counts = np.zeros(prior.shape)
        places = np.ix_(*(self._places[node] for node in members))
        np.add.at(counts, places, self.columns.counts(child, parents))
        return _terms(counts, prior) - _terms(counts.sum(axis=-1), prior.sum(axis=-1))

    def _state_places(self, node: int, network: PriorNetwork) -> Integers:
        """Where each of the data's states stands among the network's."""
        name = self.candidates.nodes[node].name
        if name not in network.variables:
            raise unknown_name("variable", name, network.variables, "the prior network")
        labels = self.columns.given.variables[name].labels
        places = match_labels(labels, network.variables[name].labels)
        if strangers := [each for each, at in zip(labels, places, strict=True) if at is None]:
            raise DbnkitError(
                f"'{name}' takes the values {listing(strangers)}, which the prior network lacks. "
                "Add them to its states."
            )
        if self.columns.sizes[node] > len(labels):
            raise DbnkitError(
                f"A prior network says nothing of '{self.candidates.nodes[node]}' where it is "
                "empty or lies before its sequence. Leave out the prior network."
            )
        return np.array(places)


def _terms(counts: Floats, prior: Floats) -> float:
    return float((gammaln(prior + counts) - gammaln(prior)).sum())
