"""The network that stands for a model, and which of its variables are hidden."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeAlias

from dbnkit.distributions.input import Input
from dbnkit.formats.models import as_network, load
from dbnkit.network.network import Network
from dbnkit.runtime.files import PathLike
from dbnkit.structure.structure import Structure

if TYPE_CHECKING:
    from dbnkit.speech.recogniser import Recogniser

Model: TypeAlias = "Network | Structure | Recogniser | PathLike"


def opened(model: Model) -> "Network | Recogniser":
    """A file is opened, and a structure is a network without parameters."""
    value: Any = load(model) if isinstance(model, str | os.PathLike) else model
    return value if hasattr(value, "network") else as_network(value)


def network_of(model: "Network | Recogniser") -> Network:
    return model if isinstance(model, Network) else model.network


def hidden_in(model: "Network | Recogniser", named: Collection[str] | None = None) -> set[str]:
    """The variables that the user named, or else those that the model itself suggests."""
    network = network_of(model)
    if named is not None:
        return {
            network.variable(name).name for name in ([named] if isinstance(named, str) else named)
        }
    modelled = {name for name in network if not isinstance(network[name], Input)}
    if not isinstance(model, Network):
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
