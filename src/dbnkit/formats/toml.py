"""Networks written by hand, in TOML."""

from typing import Any

import attrs

from dbnkit.data.layout import Layout
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_WORD, WORD
from dbnkit.formats.toml_reading import declared_states, read_distribution
from dbnkit.formats.toml_rows import Axis, vector, weights
from dbnkit.formats.toml_section import Section, read_document
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, located
from dbnkit.runtime.files import PathLike, replacing
from dbnkit.structure.node import Node, as_node


def read_toml(path: PathLike) -> Network:
    document = read_document(path)
    if "submodels" in document:
        from dbnkit.formats.composition import read_composition

        return read_composition(path)
    with located(path):
        document.allow("variables", "data")
        return network_from(document.section("variables"), layout_from(document))


def write_toml(network: Network, path: PathLike) -> None:
    import tomli_w

    from dbnkit.formats.toml_writing import variable_section

    variables = {name: variable_section(network, name) for name in network}
    data = {}
    if network.layout is not None:
        fields = attrs.asdict(network.layout, filter=lambda field, value: value != field.default)
        data = {"data": fields}
    with replacing(path) as draft:
        draft.write_text(tomli_w.dumps({**data, "variables": variables}), encoding="utf-8")


def layout_from(document: Section) -> Layout | None:
    if "data" not in document:
        return None
    data, fields = document.section("data"), attrs.fields_dict(Layout)
    data.allow(*fields)
    kinds = {key: str if fields[key].default is None else type(fields[key].default) for key in data}
    values: dict[str, Any] = {
        key: data.names(key) if kind is tuple else data.get(key, kind)
        for key, kind in kinds.items()
    }
    return Layout(**values)


def network_from(variables: Section, layout: Layout | None) -> Network:
    """The network whose variables are the tables of this section."""
    sections = {name: variables.section(name) for name in variables}
    if not sections:
        raise DbnkitError(f"There is no variable. Give each a table: [{variables.path('NAME')}].")
    if lagged := [name for name in sections if as_node(name) != Node(name)]:
        raise DbnkitError(f"'{lagged[0]}' names a step, not a variable. Remove its brackets.")
    text = layout is not None and layout.shape == "sentences"
    axes: dict[str, Axis | None] = {}
    for name, section in sections.items():
        reserved = (UNKNOWN_WORD, SENTENCE_END) if text and name == WORD else ()
        states = declared_states(section)
        axes[name] = None if states is None else Axis(name, states, reserved)
    distributions = {name: read_distribution(name, each, axes) for name, each in sections.items()}
    final = {name: _final(each, axes[name]) for name, each in sections.items() if "final" in each}
    return Network(distributions, final=final, layout=layout)


def _final(section: Section, axis: Axis | None) -> Floats:
    """A weight for each state; naming states gives those the weight 1."""
    if axis is None or not axis.labels:
        raise DbnkitError(f"{section.path('final')} needs a variable with states. List them.")
    spec = section.get("final", dict, list, str)
    if not isinstance(spec, dict) and all(isinstance(label, str) for label in spec):
        spec = dict.fromkeys(section.names("final"), 1)
    known = axis.codes()
    return vector(weights(spec, axis, section.path("final"), known), known)
