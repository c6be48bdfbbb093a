"""Where the parts of a network's picture lie. Units are points, and y grows downwards."""

from typing import NamedTuple

from dbnkit.structure.node import Arc

Point = tuple[float, float]

FONT_SIZE = 10.0
NODE_HEIGHT = 24.0
LONGEST_LABEL = 28


class Box(NamedTuple):
    """A node, by its centre. An `echo` repeats a variable in an earlier slice."""

    name: str
    x: float
    y: float
    width: float
    echo: bool = False


class Curve(NamedTuple):
    """An arc: its start, and then three points for each cubic Bezier piece."""

    arc: Arc
    points: list[Point]
    echo: bool = False


class Panel(NamedTuple):
    """The backdrop of a slice."""

    title: str
    left: float
    right: float
    top: float
    bottom: float


class Scene(NamedTuple):
    boxes: list[Box]
    curves: list[Curve]
    panels: list[Panel]


def node_label(name: str) -> str:
    """The name on one line, with the middle of a very long one left out."""
    label = "".join(letter if letter.isprintable() else " " for letter in name)
    half = LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def node_width(name: str) -> float:
    widths = (
        0.6 if letter.islower() else 0.7 if letter < "\u2e80" else 1 for letter in node_label(name)
    )
    return max(NODE_HEIGHT + 8, FONT_SIZE * sum(widths) + 18)
