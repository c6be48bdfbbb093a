"""A network's arcs in Graphviz's DOT language."""

from collections.abc import Iterator

from dbnkit.network.network import Network
from dbnkit.runtime.files import PathLike, replacing
from dbnkit.structure.node import Node
from dbnkit.structure.structure import Structure

# Graphviz expands backslash sequences and HTML entities even inside quotes.
_ESCAPES = dict.fromkeys(range(32), " ") | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
)


def write_dot(network: Network, path: PathLike) -> None:
    """Write the arcs for Graphviz: static variables are boxes, and earlier steps are dashed."""
    with replacing(path) as draft:
        draft.write_text("\n".join(_lines(network.structure)) + "\n", encoding="utf-8")


def _lines(structure: Structure) -> Iterator[str]:
    earlier = {node for parents in structure.parents.values() for node in parents if node.lag}
    static = set(structure.static)
    yield "digraph network {"
    for node in (*sorted(earlier), *map(Node, structure.parents)):
        look = " [style=dashed]" if node.lag else " [shape=box]" if node.name in static else ""
        yield f"  {_quoted(node)}{look};"
    for parent, child in structure.arcs:
        yield f"  {_quoted(parent)} -> {_quoted(child)};"
    yield "}"


def _quoted(name: Node | str) -> str:
    return f'"{str(name).translate(_ESCAPES)}"'
