"""The picture of a dynamic network: a column for each slice, and one for the static variables."""

from graphlib import TopologicalSorter
from heapq import heappop, heappush
from statistics import fmean

from dbnkit.report.scene import NODE_HEIGHT, Box, Curve, Panel, Point, Scene, node_width
from dbnkit.structure.node import Node
from dbnkit.structure.structure import Structure

MARGIN = 12.0
# Up to this many rows, earlier slices repeat their arcs, as textbooks draw them.
FEW_ROWS = 8


def slice_scene(structure: Structure) -> Scene:
    temporal = _row_order(structure, [n for n in structure.parents if n not in structure.static])
    static = _row_order(structure, list(structure.static))
    lags = sorted({0, *(n.lag for parents in structure.parents.values() for n in parents)})[::-1]
    rows = max(len(temporal), len(static))
    pitch = 56.0 if rows <= FEW_ROWS else 40.0
    gap = min(70.0 + 7 * rows, 320.0)
    height = pitch * (rows - 1)

    boxes: dict[Node, Box] = {}
    panels, left = [], 0.0
    columns = [(f"t − {lag}" if lag else "t", temporal, lag) for lag in lags]  # noqa: RUF001
    for title, names, lag in [*columns, ("static", static, 0)]:
        if not names:
            continue
        width = max(map(node_width, names))
        spacing = min(height / max(len(names) - 1, 1), 3 * pitch)
        top = (height - spacing * (len(names) - 1)) / 2
        for row, name in enumerate(names):
            boxes[Node(name, lag)] = Box(
                name, left + width / 2, top + row * spacing, width, lag > 0
            )
        reach = NODE_HEIGHT / 2 + MARGIN
        panels.append(Panel(title, left - MARGIN, left + width + MARGIN, -reach, height + reach))
        left += width + gap + (0 if lag else _bulge(height) / 2)

    curves = []
    for child, parents in structure.parents.items():
        for parent in parents:
            repeats = rows <= FEW_ROWS and not {child, parent.name} & set(static)
            for shift in lags if repeats else [0]:
                source = boxes.get(Node(parent.name, parent.lag + shift))
                if source:
                    route = _route(source, boxes[Node(child, shift)], list(boxes.values()), pitch)
                    curves.append(Curve((str(parent), child), route, echo=shift > 0))
    return Scene(list(boxes.values()), curves, panels)


def _row_order(structure: Structure, names: list[str]) -> list[str]:
    """Parents above children, and linked variables close together."""
    linked: dict[str, list[str]] = {name: [name] for name in names}
    above: dict[str, list[str]] = {name: [] for name in names}
    for child in names:
        for parent in structure.parents[child]:
            if parent.name in linked:
                linked[child].append(parent.name)
                linked[parent.name].append(child)
                above[child] += [] if parent.lag else [parent.name]
    order = names
    for _ in range(12):
        row = {name: index for index, name in enumerate(order)}
        sorter = TopologicalSorter(above)
        sorter.prepare()
        ready: list[tuple[float, str]] = []
        order = []
        while sorter.is_active():
            for name in sorter.get_ready():
                heappush(ready, (fmean(row[other] for other in linked[name]), name))
            order.append(heappop(ready)[1])
            sorter.done(order[-1])
    return order


def _bulge(drop: float) -> float:
    return 14 + 2.6 * float(abs(drop) ** 0.6)


def _route(source: Box, target: Box, boxes: list[Box], pitch: float) -> list[Point]:
    if source.x != target.x:
        return _across(source, target, boxes, pitch)
    low, high = sorted((source.y, target.y))
    if not any(box.x == source.x and low < box.y < high for box in boxes):
        top, bottom = source.y + NODE_HEIGHT / 2, target.y - NODE_HEIGHT / 2
        return [(source.x, y) for y in (top, top + 1, bottom - 8, bottom)]
    edge = source.x + source.width / 2
    out = edge + _bulge(high - low)
    return [
        (edge - 1, source.y + 4),
        (out, source.y + 14),
        (out, target.y - 14),
        (edge - 1, target.y - 4),
    ]


def _across(source: Box, target: Box, boxes: list[Box], pitch: float) -> list[Point]:
    """From side to side, passing between the rows of any slices on the way."""
    side = 1 if target.x > source.x else -1
    lean = max(-6.0, min(6.0, (target.y - source.y) / pitch))
    stops = [(source.x + side * source.width / 2, source.y)]
    between = [box.x for box in boxes if source.x < box.x < target.x]
    if between:
        # Only arcs from one source share a lane, so each can be followed back.
        room = pitch - NODE_HEIGHT
        lane = source.y - NODE_HEIGHT / 2 - room * (1 - 0.7 ** len(set(between)))
        reach = source.width / 2
        stops += [(min(between) - reach, lane), (max(between) + reach, lane)]
    stops.append((target.x - side * target.width / 2, target.y - (4 if between else lean)))
    points = stops[:1]
    for x, y in stops[1:]:
        from_x, from_y = points[-1]
        pull = (x - from_x) * 0.4
        points += [(from_x + pull, from_y), (x - pull, y), (x, y)]
    return points
