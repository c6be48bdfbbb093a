"""Hill climbing on a small table in one compiled loop, as Python would outweigh the counting."""

import numpy as np

from dbnkit.counting.evidence import N_LOG_N, neighbouring_scores
from dbnkit.counting.kernels import tally
from dbnkit.counting.packed import MAX_ENTRIES
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel
from dbnkit.search.base import Run
from dbnkit.search.moves import best_move, flip
from dbnkit.search.problem import Problem, fill_gains
from dbnkit.structure.history import Checkpoint

# Within these bounds a sprint is over before anyone could want to interrupt it.
MOST_NODES, MOST_WORDS = 256, 2**16
MOST_MOVES = 4 * MOST_NODES


def sprint(problem: Problem, run: Run) -> bool:
    """Make the moves that a `Walk` would, and say whether the top is reached.

    It takes a run from no arcs as far as the score's terms are tabulated, and else leaves it.
    """
    score, rules = problem.score.of_tables(), problem.rules
    plain = problem.log_odds is None and not (run.trace or any(run.best))
    if not (score and plain and len(problem.candidates.nodes) <= MOST_NODES):
        return False
    if not (tabulated := score.tabulated(MOST_WORDS)):
        return False
    packed, terms = tabulated
    lists, scores, counts, totals, at_top = _climb(
        packed.codes,
        packed.bits,
        packed.sizes,
        packed.slots,
        packed.totals,
        packed.blocks,
        *terms,
        N_LOG_N,
        rules.allowed,
        rules.max_parents,
        problem.tolerance,
    )
    if not len(counts):
        return False
    run.best = tuple([tuple(row[: row[-1]]) for row in lists.tolist()])
    steps = zip(range(len(counts)), counts.tolist(), totals.tolist(), strict=True)
    run.trace = list(map(Checkpoint._make, steps))
    problem.structures_scored = run.trace[-1].structures_scored
    if at_top:
        for child, parents in enumerate(run.best):
            problem.score.remember(child, parents, scores[child].item)
    return at_top


@kernel
def _climb(
    codes: Array,
    bits: Array,
    sizes: Integers,
    slots: Integers,
    bit_totals: Integers,
    blocks: Integers,
    table: Floats,
    places: Integers,
    n_log_n: Floats,
    allowed: Mask,
    max_parents: int,
    tolerance: float,
) -> tuple[Integers, Floats, Integers, Floats, bool]:
    """The parents' lists, each family's `neighbouring_scores`, and the trace's two columns."""
    size, width = allowed.shape
    scores, gains = np.empty((size, width)), np.empty((size, width))
    arcs, lists = np.zeros((size, width), np.bool_), np.zeros((size, width + 1), np.int64)
    bounds, stale = np.empty((size, 2)), np.zeros(size, np.bool_)
    counts, totals = np.empty(MOST_MOVES, np.int64), np.empty(MOST_MOVES)
    members, terms = np.empty(width + 1, np.int64), np.empty((2, 3, width))
    for child in range(size):
        bounds[child, 0], bounds[child, 1], stale[child] = np.inf, np.inf, True
    scored = 0
    for step in range(MOST_MOVES):
        totals[step] = 0
        for child in range(size):
            if stale[child]:
                count = lists[child, -1]
                for index in range(count):
                    members[index] = lists[child, index]
                members[count] = child
                family = members[: count + 1]
                if not _look_up(family, sizes, len(bit_totals), table[places[child]], terms):
                    return lists, scores, counts[:step], totals[:step], False
                cells = tally(codes, bits, family, sizes, bit_totals, blocks)
                found = neighbouring_scores(cells, family, sizes, slots, terms, n_log_n)
                wanted = allowed[child] if count < max_parents else arcs[child]
                scored += fill_gains(found, found[child], wanted, gains[child])
                for node in range(width):
                    scores[child, node] = found[node]
                stale[child] = False
            totals[step] += scores[child, child]
        counts[step] = scored
        gain, child, parent, reverse = best_move(gains, arcs, lists, bounds, tolerance)
        if not gain > tolerance:
            return lists, scores, counts[: step + 1], totals[: step + 1], True
        for _ in range(1 + reverse):
            flip(child, parent, arcs, lists, bounds)
            stale[child], child, parent = True, parent, child
    return lists, scores, counts, totals, False


@kernel
def _look_up(family: Integers, sizes: Integers, width: int, table: Floats, terms: Floats) -> bool:
    """Fill in the `terms` of the family's neighbours, unless they lie beyond the table."""
    count, own = len(family) - 1, 1
    for index in range(count):
        own *= sizes[family[index]]
    if count + 1 >= table.shape[1] or own * sizes[family[-1]] * width > MAX_ENTRIES:
        return False
    for node in range(len(sizes)):
        if own * sizes[node] > table.shape[2]:
            return False
        for kind in range(2):
            terms[kind, 0, node] = table[kind, max(count - 1, 0), max(own // sizes[node], 1) - 1]
            terms[kind, 1, node] = table[kind, count, own - 1]
            terms[kind, 2, node] = table[kind, count + 1, own * sizes[node] - 1]
    return True
