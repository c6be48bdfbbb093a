"""Drawing a network."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from dbnkit.distributions.sparse import Deterministic
from dbnkit.report.figures import ACCENT, BACKDROP, FAINT, INK, SHADE, house_style, svg_text
from dbnkit.report.layers import layer_scene
from dbnkit.report.scene import FONT_SIZE, NODE_HEIGHT, Box, Curve, Panel, Scene, node_label
from dbnkit.report.slices import slice_scene
from dbnkit.report.strength import arc_strengths
from dbnkit.report.subject import Model, hidden_in, network_of, opened

MARGIN = 26.0
LEGEND_WIDTH = 400.0
POINTS_PER_INCH = 72


def picture(model: Model, hidden: Collection[str] | None = None) -> str:
    """The network as SVG text. See `draw`."""
    return svg_text(draw(model, hidden))


def draw(model: Model, hidden: Collection[str] | None = None) -> Figure:
    """A matplotlib figure of the network: slices side by side, arcs as wide as they are strong.

    All but the `hidden` variables are shaded. By default those are the ones that the training data
    lacked or, in a hand-written dynamic network, the temporal ones that have children.
    """
    model = opened(model)
    network, unshaded = network_of(model), hidden_in(model, hidden)
    structure = network.structure
    scene = slice_scene(structure) if structure.lags or structure.static else layer_scene(structure)
    strengths = arc_strengths(network)
    variable_number = {name: number for number, name in enumerate(network)}
    arc_number = {arc: number for number, arc in enumerate(network.arcs)}

    with house_style():
        figure, axes = _canvas(scene)
        for panel in scene.panels:
            _draw_panel(axes, panel)
        for index, curve in enumerate(scene.curves):
            weight = strengths.weights.get(curve.arc, 0.4)
            _draw_arc(axes, curve, weight, f"arc-{arc_number[curve.arc]}-{index}")
        for index, box in enumerate(scene.boxes):
            _draw_node(
                axes,
                box,
                f"variable-{variable_number[box.name]}-{index}",
                observed=box.name not in unshaded,
                deterministic=isinstance(network[box.name], Deterministic),
            )
        legend = "shaded: observed  ·  double outline: deterministic"
        if strengths.weights:
            legend += f"  ·  width: {strengths.measure}"
        left, bottom = axes.get_xlim()[0], axes.get_ylim()[0]
        axes.text(left + MARGIN, bottom - 10, legend, size=7.5, color=FAINT)
    return figure


def _canvas(scene: Scene) -> tuple[Figure, Axes]:
    corners = [
        (box.x + side * box.width / 2, box.y + side * NODE_HEIGHT / 2)
        for box in scene.boxes
        for side in (-1, 1)
    ]
    corners += [(panel.left, panel.top) for panel in scene.panels]
    corners += [(panel.right, panel.bottom + 16) for panel in scene.panels]
    points = np.array(corners + [point for curve in scene.curves for point in curve.points])
    (left, top), (right, bottom) = points.min(axis=0) - MARGIN, points.max(axis=0) + MARGIN
    spare = max(0.0, LEGEND_WIDTH - (right - left)) / 2
    left, right = left - spare, right + spare
    figure = Figure(figsize=((right - left) / POINTS_PER_INCH, (bottom - top) / POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return figure, axes


def _draw_panel(axes: Axes, panel: Panel) -> None:
    width, height = panel.right - panel.left, panel.bottom - panel.top
    _draw_rounded(axes, panel.left, panel.top, width, height, 10, facecolor=BACKDROP, linewidth=0)
    axes.text(
        panel.left + width / 2,
        panel.bottom + 14,
        panel.title,
        ha="center",
        color=INK,
        style="italic",
    )


def _draw_arc(axes: Axes, curve: Curve, weight: float, identifier: str) -> None:
    width = 0.6 + 2.4 * min(weight, 1)
    points = np.array(curve.points)
    tip = points[-1].copy()
    along = (tip - points[-2]) / np.hypot(*(tip - points[-2]))
    head = along * (5 + 1.5 * width)
    across = np.array([-head[1], head[0]]) * 0.42
    points[-1] = tip - head
    line = Path(points, [Path.MOVETO] + [Path.CURVE4] * (len(points) - 1))
    arrow = Path([tip, tip - head + across, tip - head - across, tip], closed=True)
    colour = SHADE if curve.echo else ACCENT
    order = 1.5 if curve.echo else 2
    axes.add_artist(
        PathPatch(line, fill=False, color=colour, linewidth=width, zorder=order, gid=identifier)
    )
    axes.add_artist(
        PathPatch(arrow, color=colour, linewidth=0, zorder=order, gid=f"{identifier}-head")
    )


def _draw_node(
    axes: Axes, box: Box, identifier: str, *, observed: bool, deterministic: bool
) -> None:
    for inset in (0, 2.5) if deterministic else (0,):
        width, height = box.width - 2 * inset, NODE_HEIGHT - 2 * inset
        _draw_rounded(
            axes,
            box.x - width / 2,
            box.y - height / 2,
            width,
            height,
            height / 2,
            facecolor=SHADE if observed else "white",
            edgecolor=FAINT if box.echo else INK,
            linewidth=0.9,
            zorder=3,
            gid=f"{identifier}-inner" if inset else identifier,
        )
    label = node_label(box.name)
    axes.text(
        box.x, box.y, label, size=FONT_SIZE, color=INK, ha="center", va="center_baseline", zorder=4
    )


def _draw_rounded(
    axes: Axes, left: float, top: float, width: float, height: float, radius: float, **style: Any
) -> None:
    shape = f"round,pad=0,rounding_size={radius}"
    axes.add_artist(FancyBboxPatch((left, top), width, height, boxstyle=shape, **style))
