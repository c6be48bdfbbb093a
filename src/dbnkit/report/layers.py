"""The picture of a network without time: layers from causes down to effects (Sugiyama's method)."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean

import numpy as np
from scipy.optimize import isotonic_regression

from dbnkit.report.scene import NODE_HEIGHT, Box, Curve, Point, Scene, node_width
from dbnkit.structure.node import Arc
from dbnkit.structure.structure import Structure, topological_order

LAYER_PITCH = 74.0
GAP = 14.0
SWEEPS = 24
LONERS_PER_LAYER = 8

Stop = str | tuple[Arc, int]
"""A variable, or the place where a long arc passes a layer."""


def layer_scene(structure: Structure) -> Scene:
    depth = _depths(structure)
    routes: dict[Arc, list[Stop]] = {
        (a, b): [a, *(((a, b), level) for level in range(depth[a] + 1, depth[b])), b]
        for a, b in structure.arcs
    }
    layers: list[list[Stop]] = [[] for _ in range(max(depth.values()) + 1)]
    for stop in dict.fromkeys([*(stop for route in routes.values() for stop in route), *depth]):
        layers[depth[stop] if isinstance(stop, str) else stop[1]].append(stop)
    x = _positions(layers, routes)
    boxes = [Box(name, x[name], depth[name] * LAYER_PITCH, node_width(name)) for name in depth]
    curves = [Curve(arc, _curve(route, x, depth[arc[0]])) for arc, route in routes.items()]
    return Scene(boxes, curves, [])


def _depths(structure: Structure) -> dict[str, int]:
    """Each variable's layer: below its parents, and no further above its children than need be."""
    order = topological_order(structure.parents)
    children = defaultdict(list)
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = max((depth[node.name] + 1 for node in structure.parents[name]), default=0)
        for node in structure.parents[name]:
            children[node.name].append(name)
    for name in reversed(order):
        if children[name] and len(children[name]) >= len(structure.parents[name]):
            depth[name] = min(depth[child] for child in children[name]) - 1
    loners = [name for name in order if not children[name] and not structure.parents[name]]
    below = max(depth.values()) + 1 if structure.arcs else 0
    return depth | {name: below + index // LONERS_PER_LAYER for index, name in enumerate(loners)}


def _positions(layers: list[list[Stop]], routes: Mapping[Arc, list[Stop]]) -> dict[Stop, float]:
    """Sweep down and up, moving each stop towards its neighbours; at first they may swap places."""
    above, below = defaultdict(list), defaultdict(list)
    for route in routes.values():
        for upper, lower in pairwise(route):
            above[lower].append(upper)
            below[upper].append(lower)
    x: dict[Stop, float] = {}
    for layer in layers:
        x |= _packed(layer, dict.fromkeys(layer, 0.0))
    for sweep in range(SWEEPS):
        side = below if sweep % 2 else above
        for layer in layers[::-1] if sweep % 2 else layers:
            wanted = {}
            for stop in layer:
                pulls = (side[stop] if sweep < SWEEPS // 2 else []) or above[stop] + below[stop]
                wanted[stop] = fmean(x[other] for other in pulls or [stop])
            layer.sort(key=wanted.__getitem__)
            x |= _packed(layer, wanted)
    return x


def _packed(layer: list[Stop], wanted: Mapping[Stop, float]) -> dict[Stop, float]:
    """The positions nearest to those wanted at which nothing overlaps."""
    room = np.array([GAP + (node_width(stop) if isinstance(stop, str) else 0) for stop in layer])
    tight = np.cumsum(room) - room / 2
    slack = isotonic_regression([wanted[stop] for stop in layer] - tight).x
    return dict(zip(layer, (tight + slack).tolist(), strict=True))


def _curve(route: list[Stop], x: Mapping[Stop, float], first_layer: int) -> list[Point]:
    def port(stop: Stop, other: Stop) -> float:
        room = node_width(stop) / 2 - 12 if isinstance(stop, str) else 0
        return x[stop] + room * float(np.tanh((x[other] - x[stop]) / 150))

    points: list[Point] = []
    for level, (upper, lower) in enumerate(pairwise(route), first_layer):
        top, bottom = (
            level * LAYER_PITCH + NODE_HEIGHT / 2,
            (level + 1) * LAYER_PITCH - NODE_HEIGHT / 2,
        )
        start, end, middle = port(upper, lower), port(lower, upper), (top + bottom) / 2
        points += [points[-1], (start, top), (start, top)] if points else [(start, top)]
        points += [(start, middle), (end, middle - 6), (end, bottom)]
    return points
