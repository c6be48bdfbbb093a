"""Passes in logs over all the nodes of a chain of layers."""

import math
from typing import NamedTuple

from dbnkit.inference.layout import BEST, LOWEST, Findings, Settings, Stretch
from dbnkit.inference.simd import exp_of_negative, largest, lean_helper, log_of_total
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

# The columns of `layers`. KEPT is where its arcs' shares are in a step's memory, and after them
# each node's total or, for a best path, where the rank of its best arc starts.
SOURCES, TARGETS, FIRST_ARC, LAST_ARC, FIRST_RANK, LAST_RANK, KEPT, LINKED, LABELLED = range(9)


class Chain(NamedTuple):
    """Layers whose arcs are listed by rank: every node's first arc, then every second arc, ...

    Nodes with more arcs come first, so each rank is a loop over the first so many nodes. A step's
    memory starts with room for the widest layer, which holds the posterior of a closed step.
    """

    phases: Array
    """For each phase: its first layer, the one after its last, and where its final weights are."""
    layers: Array
    ranks: Array
    source: Array
    column: Array
    cell: Array
    labels: Array
    final: Floats


@lean_kernel
def forward(
    chain: Chain,
    weights: Floats,
    stretch: Stretch,
    settings: Settings,
    memory: Floats,
    work: Floats,
    findings: Findings,
) -> None:
    """`work[0]` holds the state before the stretch, and then the state after it.

    What the way back does not need goes to the last row of `memory`, which stays in the cache.
    """
    now, after, spare = work[0], work[1], memory[len(memory) - 1]
    for step in range(len(stretch.positions)):
        phase = chain.phases[min(stretch.positions[step], len(chain.phases) - 1)]
        kept, evidence = memory[step % len(memory)], stretch.evidence[stretch.lines[step]]
        if stretch.positions[step] == 0:
            now[0] = 0.0
        for index in range(phase[0], phase[1]):
            layer = chain.layers[index]
            ranks, values = (
                chain.ranks[layer[FIRST_RANK] : layer[LAST_RANK]],
                after[: layer[TARGETS]],
            )
            by_node = kept[layer[KEPT] + layer[LAST_ARC] - layer[FIRST_ARC] :]
            if len(ranks) == 1:
                _scores(chain, layer, weights, now, evidence, values)
            elif settings.mode == BEST:
                _scores(chain, layer, weights, now, evidence, spare[layer[KEPT] :])
                _choose(ranks, spare[layer[KEPT] :], by_node, values)
            else:
                _scores(chain, layer, weights, now, evidence, kept[layer[KEPT] :])
                _add_up(ranks, kept[layer[KEPT] :], by_node, values)
            now, after = after, now
        state = now[: chain.layers[phase[1] - 1, TARGETS]]
        best = findings.shifts[stretch.origin + step] = largest(state)
        for node in range(len(state)):
            state[node] -= max(best, LOWEST)
        if stretch.ends[step] or settings.closes_each_step:
            final = (
                chain.final[phase[2] :] if stretch.ends[step] and settings.uses_final else now[:0]
            )
            mass = _close(state, final, kept[: len(state)], settings.mode)
            findings.masses[stretch.origin + step] = mass
    for node in range(len(now)):
        work[0, node] = now[node]


@lean_helper
def _scores(
    chain: Chain, layer: Array, weights: Floats, now: Floats, evidence: Floats, scores: Floats
) -> None:
    arcs = slice(layer[FIRST_ARC], layer[LAST_ARC])
    source, column, weight = chain.source[arcs], chain.column[arcs], weights[arcs]
    for arc in range(len(source)):
        scores[arc] = now[source[arc]] + weight[arc]
    for arc in range(len(source) if layer[LINKED] else 0):
        scores[arc] += evidence[column[arc]]


@lean_helper
def _choose(ranks: Array, arcs: Floats, winners: Floats, values: Floats) -> None:
    start = len(values)
    for node in range(len(values)):
        values[node], winners[node] = arcs[node], 0.0
    for count in ranks[1:]:
        scores, first, start = arcs[start : start + count], float(start), start + count
        for node in range(len(scores)):
            winners[node] = first if scores[node] > values[node] else winners[node]
            values[node] = max(values[node], scores[node])


@lean_helper
def _add_up(ranks: Array, kept: Floats, totals: Floats, values: Floats) -> None:
    """The arcs' scores become their shares of the totals."""
    start = len(values)
    for node in range(len(values)):
        values[node] = kept[node]
    for count in ranks[1:]:
        scores, start = kept[start : start + count], start + count
        for node in range(len(scores)):
            values[node] = max(values[node], scores[node])
    start = 0
    for node in range(len(values)):
        values[node], totals[node] = max(values[node], LOWEST), 0.0
    for count in ranks:
        scores, start = kept[start : start + count], start + count
        for node in range(len(scores)):
            scores[node] = exp_of_negative(scores[node] - values[node])
            totals[node] += scores[node]
    for node in range(len(values)):
        values[node] += log_of_total(totals[node])


@lean_helper
def _close(state: Floats, final: Floats, posterior: Floats, mode: int) -> float:
    """The state's log weight. Leaves its posterior or, for a best path, each node's log weight."""
    for node in range(len(state)):
        posterior[node] = state[node] + (final[node] if len(final) else 0.0)
    best, total = largest(posterior), 0.0
    if mode == BEST:
        return best
    for node in range(len(state)):
        posterior[node] = exp_of_negative(posterior[node] - max(best, LOWEST))
    for node in range(len(state)):
        total += posterior[node]
    for node in range(len(state)):
        posterior[node] /= max(total, 1.0)
    return best + math.log(total)


@lean_kernel
def backward(
    chain: Chain,
    stretch: Stretch,
    settings: Settings,
    memory: Floats,
    work: Floats,
    findings: Findings,
    flows: Floats,
    posteriors: Floats,
) -> None:
    """Add to each arc's `flows` and to the evidence's `posteriors`, unless they are empty.

    `work[0]` holds the posterior of the state after the stretch, and then of the state before it.
    """
    now, before = work[0], work[1]
    for step in range(len(stretch.positions) - 1, -1, -1):
        phase, kept = (
            chain.phases[min(stretch.positions[step], len(chain.phases) - 1)],
            memory[step],
        )
        if stretch.ends[step] or settings.closes_each_step:
            for node in range(chain.layers[phase[1] - 1, TARGETS]):
                now[node] = kept[node]
        for index in range(phase[1] - 1, phase[0] - 1, -1):
            layer = chain.layers[index]
            arcs = slice(layer[FIRST_ARC], layer[LAST_ARC])
            flow, source = _flow(chain, layer, kept[layer[KEPT] :], now), chain.source[arcs]
            for node in range(layer[SOURCES]):
                before[node] = 0.0
            for arc in range(len(source)):
                before[source[arc]] += flow[arc]
            total, column = flows[arcs], chain.column[arcs]
            for arc in range(len(total)):
                total[arc] += flow[arc]
            if layer[LINKED] and len(posteriors):
                posterior = posteriors[stretch.lines[step]]
                for arc in range(len(source)):
                    posterior[column[arc]] += flow[arc]
            for which in range(layer[LABELLED] if len(findings.marginals) else 0):
                marginals, labels = (
                    findings.marginals[stretch.origin + step],
                    chain.labels[which, arcs],
                )
                for arc in range(len(source)):
                    marginals[labels[arc]] += flow[arc]
            now, before = before, now
    for node in range(len(now)):
        work[0, node] = now[node]


@lean_helper
def _flow(chain: Chain, layer: Array, kept: Floats, posterior: Floats) -> Floats:
    """Each arc's posterior."""
    ranks, start = chain.ranks[layer[FIRST_RANK] : layer[LAST_RANK]], 0
    if len(ranks) == 1:
        return posterior
    totals = kept[layer[LAST_ARC] - layer[FIRST_ARC] :]
    for node in range(layer[TARGETS]):
        posterior[node] /= max(totals[node], 1.0)
    for count in ranks:
        shares, start = kept[start : start + count], start + count
        for node in range(len(shares)):
            shares[node] *= posterior[node]
    return kept


@lean_kernel
def trace(
    chain: Chain,
    stretch: Stretch,
    memory: Floats,
    node: int,
    findings: Findings,
    flows: Floats,
    posteriors: Floats,
) -> int:
    """As `backward`, along the best path: from its node after the stretch to that before it."""
    for step in range(len(stretch.positions) - 1, -1, -1):
        phase, kept = (
            chain.phases[min(stretch.positions[step], len(chain.phases) - 1)],
            memory[step],
        )
        if stretch.ends[step]:
            node, best = -1, -math.inf
            for other in range(chain.layers[phase[1] - 1, TARGETS]):
                if kept[other] > best:
                    node, best = other, kept[other]
        for index in range(phase[1] - 1, phase[0] - 1 if node >= 0 else phase[1], -1):
            layer = chain.layers[index]
            arc = layer[FIRST_ARC] + node
            if layer[LAST_RANK] - layer[FIRST_RANK] > 1:
                arc += int(kept[layer[KEPT] + layer[LAST_ARC] - layer[FIRST_ARC] + node])
            if len(flows):
                flows[arc] += 1
            if layer[LINKED] and len(posteriors):
                posteriors[stretch.lines[step], chain.column[arc]] += 1
            for which in range(layer[LABELLED] if len(findings.path) else 0):
                label = chain.labels[which, arc]
                findings.path[stretch.origin + step, findings.owners[label]] = label
            node = chain.source[arc] + 0
    return node
