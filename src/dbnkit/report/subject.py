"""The network that stands for a model, and which of its variables are hidden."""

from collections.abc import Collection
from typing import TYPE_CHECKING, TypeAlias

from dbnkit.distributions.input import Input
from dbnkit.formats.models import as_network
from dbnkit.network.network import Network
from dbnkit.structure.structure import Structure

if TYPE_CHECKING:
    from dbnkit.speech.recogniser import Recogniser

Model: TypeAlias = "Network | Structure | Recogniser"


def network_of(model: Model) -> Network:
    return as_network(model) if isinstance(model, Network | Structure) else model.network


def hidden_in(model: Model, named: Collection[str] | None = None) -> set[str]:
    """The variables that the user named, or else those that the model itself suggests."""
    network = network_of(model)
    if named is not None:
        return {network.variable(name).name for name in named}
    modelled = {name for name in network if not isinstance(network[name], Input)}
    if not isinstance(model, Network | Structure):
        return modelled - {*model.model.streams, *model.columns}
    if network.history.fit:
        return set(network.history.fit.hidden)
    if network.history.search or network.models_text or not network.structure.lags:
        return set()
    return {
        node.name
        for child, parents in network.structure.parents.items()
        for node in parents
        if node.name != child
        and node.name in modelled
        and network.variable(node.name).discrete
        and not network.variable(node.name).static
    }
