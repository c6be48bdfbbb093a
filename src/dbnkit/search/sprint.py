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
MOVES_PER_NODE = 4


def sprint(problem: Problem, run: Run) -> bool:
    """Make the moves that a `Walk` would, and say whether the top is reached.

    It starts only from no arcs, and stops where a family outgrows the score's tabulated terms.
    """
    score, rules = problem.score.of_tables(), problem.rules
    plain = problem.log_odds is None and not (run.trace or any(run.best) or problem.out_of_time)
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
        min(rules.max_parents, MOST_NODES),
        problem.tolerance,
    )
    if not (len(totals) and totals[0] > -np.inf):  # No gain can be measured from minus infinity.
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
    pseudo_counts: Floats,
    penalties: Floats,
    places: Integers,
    n_log_n: Floats,
    allowed: Mask,
    max_parents: int,
    tolerance: float,
) -> tuple[Integers, Floats, Integers, Floats, bool]:
    """The parents' lists, each family's `neighbouring_scores`, the trace's two columns, and whether
    no move gains any more."""
    size, width = allowed.shape
    scores, gains = np.empty((size, width)), np.empty((size, width))
    arcs, lists = np.zeros((size, width), np.bool_), np.zeros((size, width + 1), np.int64)
    bounds, stale = np.empty((size, 2)), np.zeros(size, np.bool_)
    moves = MOVES_PER_NODE * width
    counts, totals = np.empty(moves, np.int64), np.empty(moves)
    members, terms = np.empty(width + 1, np.int64), np.empty((2, 3, width))
    for child in range(size):
        bounds[child, 0], bounds[child, 1], stale[child] = np.inf, np.inf, True
    scored = 0
    for step in range(moves):
        totals[step] = 0
        for child in range(size):
            if stale[child]:
                count = lists[child, -1]
                for index in range(count):
                    members[index] = lists[child, index]
                members[count] = child
                family, place = members[: count + 1], places[child]
                formula = pseudo_counts[place], penalties[place]
                if not _look_up(family, sizes, len(bit_totals), formula, terms):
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
def _look_up(
    family: Integers, sizes: Integers, sums: int, formula: tuple[Floats, Floats], terms: Floats
) -> bool:
    """Fill in the `terms` of the family's neighbours, unless they lie beyond the tables, or the
    family has too many cells to `tally` that many `sums` in each."""
    pseudo_counts, penalties = formula
    count, own = len(family) - 1, 1
    for index in range(count):
        own *= sizes[family[index]]
    if count + 1 >= len(penalties) or own * sizes[family[-1]] * sums > MAX_ENTRIES:
        return False
    for node in range(len(sizes)):
        more = own * sizes[node] - 1
        if more >= len(pseudo_counts):
            return False
        terms[0, 2, node], terms[1, 2, node] = pseudo_counts[more], penalties[count + 1, more]
    child = family[-1]
    terms[0, 1, child], terms[1, 1, child] = pseudo_counts[own - 1], penalties[count, own - 1]
    for parent in family[:-1]:
        fewer = own // sizes[parent] - 1
        terms[0, 0, parent], terms[1, 0, parent] = pseudo_counts[fewer], penalties[count - 1, fewer]
    return True
