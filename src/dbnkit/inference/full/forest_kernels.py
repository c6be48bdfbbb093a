"""Sums and scores for many steps at once. A table of values has a row of steps for each node."""

import math
from typing import NamedTuple

from dbnkit.inference.backward import NEGLIGIBLE
from dbnkit.inference.densities import densities
from dbnkit.inference.lanes import WIDTH, store
from dbnkit.inference.layout import LOWEST, Findings
from dbnkit.inference.simd import exp_of_negative, log_of_total
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

TILE = 64


class Sums(NamedTuple):
    """Nodes, each after those that it multiplies: their rows and their arcs."""

    rows: Array
    summed: Array
    first: Array
    cell: Array
    left: Array
    right: Array
    labels: Array


@lean_kernel
def score_gaussians(points: Floats, rows: Floats, keys: Array, tile: Floats, out: Floats) -> None:
    """The log densities under some packed rows. `tile` has a row for each dimension plus one."""
    dimensions = len(tile) - 1
    for start in range(0, len(points), TILE):
        count, gaps = min(TILE, len(points) - start), False
        for step in range(count):
            point = points[start + step]
            for dimension in range(len(point)):
                tile[dimension, step] = point[dimension]
                gaps |= point[dimension] != point[dimension]
        for index in range(len(keys)):
            row, found, scores = rows[keys[index]], tile[dimensions], out[index, start:]
            for step in range(0, count, WIDTH):
                store(found, step, densities(row, dimensions, tile, step, gaps))
            for step in range(count):
                scores[step] = found[step]


@lean_kernel
def add_up(
    sums: Sums, weights: Floats, values: Floats, shares: Floats, totals: Floats, best: bool
) -> None:
    """Give each node its value, and each arc its share of it: all or none, if only the `best`."""
    steps = range(values.shape[1])
    for node in range(len(sums.rows)):
        value, start, stop = values[sums.rows[node]], sums.first[node], sums.first[node + 1]
        adds = stop - start > 1 and (sums.summed[node] or not best)
        for step in steps:
            value[step], totals[step] = LOWEST if adds else -math.inf, 0.0
        for arc in range(start, stop):
            weight, share = weights[sums.cell[arc]], shares[arc]
            left, right = values[sums.left[arc]], values[sums.right[arc]]
            for step in steps:
                share[step] = weight + left[step] + right[step]
                value[step] = max(value[step], share[step])
        for arc in range(start, stop):
            share = shares[arc]
            for step in steps:
                if adds:
                    share[step] = exp_of_negative(share[step] - value[step])
                else:
                    share[step] = (share[step] == value[step]) & (totals[step] == 0)
                totals[step] += share[step]
        if adds:
            for step in steps:
                value[step] += log_of_total(totals[step])
                totals[step] = 1 / max(totals[step], 1.0)
            for arc in range(start, stop):
                share = shares[arc]
                for step in steps:
                    share[step] *= totals[step]


@lean_kernel
def share_out(
    sums: Sums, posteriors: Floats, shares: Floats, findings: Findings, origin: int
) -> None:
    """Pass each node's posterior on to its arcs, and to the nodes that they multiply."""
    steps = range(posteriors.shape[1])
    for node in range(len(sums.rows) - 1, -1, -1):
        posterior = posteriors[sums.rows[node]]
        for arc in range(sums.first[node], sums.first[node + 1]):
            share, left, right = (
                shares[arc],
                posteriors[sums.left[arc]],
                posteriors[sums.right[arc]],
            )
            for step in steps:
                left[step] += posterior[step] * share[step]
            for step in steps if sums.right[arc] else range(0):
                right[step] += posterior[step] * share[step]
            if len(findings.counts):
                count = 0.0
                for step in steps:
                    count += posterior[step] * share[step]
                findings.counts[sums.cell[arc]] += count
            label = sums.labels[arc]
            for step in steps if label >= 0 and len(findings.marginals) else range(0):
                findings.marginals[origin + step, label] += posterior[step] * share[step]
            for step in steps if label >= 0 and len(findings.path) else range(0):
                if posterior[step] * share[step] > 0:
                    findings.path[origin + step, findings.owners[label]] = label


@lean_kernel
def report(
    sums: Sums, posteriors: Floats, shares: Floats, contexts: Array, findings: Findings, origin: int
) -> None:
    """Pass a look-up's posteriors on to the labels of its arcs in each step's context."""
    for step in range(len(contexts)):
        for node in range(len(posteriors)):
            which = node * (len(sums.rows) // len(posteriors)) + contexts[step]
            for arc in range(sums.first[which], sums.first[which + 1]):
                flow, label = posteriors[node, step] * shares[arc, 0], sums.labels[arc]
                if len(findings.marginals):
                    findings.marginals[origin + step, label] += flow
                elif len(findings.path) and flow > 0:
                    findings.path[origin + step, findings.owners[label]] = label


@lean_kernel
def by_step(values: Floats, rows: Array, scale: float, out: Floats) -> None:
    """Some of the rows as columns."""
    for start in range(0, len(out), TILE):
        part = out[start : start + TILE]
        for column in range(len(rows)):
            row = values[rows[column], start:]
            for step in range(len(part)):
                part[step, column] = scale * row[step]


@lean_kernel
def add_by_node(columns: Floats, rows: Array, out: Floats) -> None:
    """The reverse of `by_step`."""
    for start in range(0, len(columns), TILE):
        part = columns[start : start + TILE]
        for column in range(len(rows)):
            row = out[rows[column], start:]
            for step in range(len(part)):
                row[step] += part[step, column]


@lean_kernel
def list_uses(posteriors: Floats, keys: Array, listed: Array, weights: Floats) -> int:
    """The steps and keys of the scores whose posterior matters, and those posteriors."""
    used = 0
    for start in range(0, posteriors.shape[1], TILE):
        for row in range(len(keys)):
            part = posteriors[row, start : start + TILE]
            for step in range(len(part)):
                listed[0, used], listed[1, used] = start + step, keys[row]
                weights[used] = part[step]
                used += part[step] > NEGLIGIBLE
    return used
