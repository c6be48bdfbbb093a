"""Automata in .toml, and the specifications that `dbnkit compose` reads."""

from pathlib import Path

import attrs

from dbnkit.data.header import require_column
from dbnkit.data.layout import Layout
from dbnkit.data.table import read_table
from dbnkit.data.textfile import format_suffix
from dbnkit.formats.fst import read_fst
from dbnkit.formats.models import load_network
from dbnkit.formats.toml import layout_from, network_from
from dbnkit.formats.toml_section import Section, read_document
from dbnkit.network.automaton import Automaton, Choice
from dbnkit.network.compose import compose
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, located
from dbnkit.runtime.files import PathLike


def read_automaton(
    path: PathLike, *, symbols: PathLike | None = None, acceptor: bool | None = None
) -> Automaton:
    """An automaton from a .toml file, or from OpenFst text with its table of `symbols`.

    `acceptor` says whether the fourth of an arc's four fields is a cost, where that is in doubt.
    """
    if format_suffix(path) != ".toml":
        return read_fst(path, symbols=symbols, acceptor=acceptor)
    document = read_document(path)
    with located(path):
        return _written_out(document.section("automaton") if "automaton" in document else document)


def read_composition(
    path: PathLike, *, transcripts: PathLike | None = None, trained: PathLike | None = None
) -> Network:
    """The network that a specification describes.

    `transcripts` is a table whose column of transcripts takes the place of the automaton, and
    `trained` a composed network whose submodels take the place of the specification's.
    """
    spec, folder = read_document(path), Path(path).parent
    with located(path):
        spec.allow("submodels", "automaton", "automata", "by", "restart", "data")
        by, layout = spec.get("by", str, default="transcript"), layout_from(spec)
        automata = _automata(spec, folder) if transcripts is None else _transcripts(transcripts, by)
        if trained is None:
            network = compose(
                _submodels(spec, folder), automata, by=by, restart=spec.names("restart")
            )
        else:
            network = compose(load_network(trained), automata, by=by)
    return network if layout is None else attrs.evolve(network, layout=layout)


def _submodels(spec: Section, folder: Path) -> dict[str, Network]:
    submodels, networks = spec.section("submodels"), {}
    for name in submodels:
        if isinstance(file := submodels.get(name, dict, str), str):
            networks[name] = _submodel(folder / file)
        else:
            networks[name] = network_from(submodels.section(name), Layout(sequence="sequence"))
    return networks


def _submodel(path: Path) -> Network:
    if format_suffix(path) == ".toml" and "submodels" in read_document(path):
        raise DbnkitError(f"{path} is itself a composition, so it cannot be a submodel.")
    return load_network(path)


def _automata(spec: Section, folder: Path) -> Automaton | dict[str | int, Automaton | list[str]]:
    if ("automaton" in spec) == ("automata" in spec):
        raise DbnkitError("Give either [automaton] or [automata], or a table of --transcripts.")
    if "automaton" in spec:
        return _automaton(spec, "automaton", folder)
    automata = spec.section("automata")
    return {
        label: automata.names(label)
        if isinstance(automata.items[label], list)
        else _automaton(automata, label, folder)
        for label in automata
    }


def _automaton(parent: Section, key: str, folder: Path) -> Automaton:
    if isinstance(file := parent.get(key, dict, str), str):
        return read_automaton(folder / file)
    section = parent.section(key)
    if "file" not in section:
        return _written_out(section)
    section.allow("file", "symbols", "acceptor")
    symbols = section.get("symbols", str)
    return read_automaton(
        folder / section.get("file", str),
        symbols=symbols and folder / symbols,
        acceptor=section.get("acceptor", bool),
    )


def _written_out(section: Section) -> Automaton:
    section.allow("start", "final", "transitions", "submodels", "normalised", "frozen")
    section.require("start")
    transitions, submodels = section.section("transitions"), section.section("submodels")
    return Automaton(
        {state: _choice(transitions, state) for state in transitions},
        start=_choice(section, "start"),
        final=_choice(section, "final") if "final" in section else None,
        submodels={state: submodels.get(state, str) for state in submodels},
        normalised=section.get("normalised", bool, default=True),
        frozen=section.get("frozen", bool, default=True),
    )


def _choice(section: Section, key: str) -> Choice:
    value = section.get(key, dict, list, str)
    return value if isinstance(value, dict) else section.names(key)


def _transcripts(table: PathLike, by: str) -> list[str]:
    frame = read_table(table)
    column = frame[require_column(by, frame.columns, str(table))]
    texts = column.cast(str).str.strip_chars().drop_nulls().unique(maintain_order=True)
    return [text for text in texts if text]
