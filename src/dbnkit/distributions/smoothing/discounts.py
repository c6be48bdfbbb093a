"""Turning counts into interpolated probabilities, by Kneser-Ney, Witten-Bell or tuned rules."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from dbnkit.counting.ngrams import ContextCounts, repeats_of
from dbnkit.data.variable import UNKNOWN_CODE
from dbnkit.distributions.smoothing.trie import Trie
from dbnkit.distributions.smoothing.tuning import Rule
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import lean_kernel

Smoothing = Literal["kneser-ney", "witten-bell", "tuned"]

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
# How many n-grams of a modest text occur once, twice, three and four times.
_USUAL_TIMES = (1_000, 167, 65, 34)
_MOST_STEADIED_CASES = 5_000


class Smoothed(NamedTuple):
    trie: Trie
    fell_back: bool
    """Whether some level had too few rare counts to estimate its discounts."""
    log_likelihood: float | None
    """Of the cases that were counted, unless the trie is one of several that a gate mixes."""


def smooth(
    counts: ContextCounts,
    smoothing: Smoothing,
    cases: int,
    *,
    gated: bool = False,
    rules: Sequence[Rule] = (),
) -> Smoothed:
    """The distribution that these counts of so many cases give. It takes their arrays over.

    A trie that is to be `gated` keeps the amount of evidence of each context. With few cases its
    discounts are steadied, as the gate was fitted on other counts and must still suit it.
    """
    levels, children, labels, entries, listed, amounts = counts
    repeats = repeats_of(counts) if smoothing == "tuned" else np.empty(0, np.float32)
    weights, totals = np.empty(len(labels)), np.empty(len(labels) * gated, dtype=np.float32)
    below, fell_back, log_likelihood = np.full(entries[1], 1 / entries[1]), False, 0.0
    steadiness = max(0, 1 - cases / _MOST_STEADIED_CASES) if gated else 0
    for depth, (first, stop) in enumerate(pairwise(levels)):
        rule = rules[depth] if smoothing == "tuned" else Rule(np.zeros(3))
        if smoothing == "kneser-ney":
            discounts = estimate_discounts(amounts[entries[first] : entries[stop]], steadiness)
            rule = Rule(np.array(discounts or FALLBACK_DISCOUNTS))
            fell_back |= discounts is None
        shorter = levels[depth - 1] if depth else -1
        log_likelihood += _share_out(
            shorter,
            first,
            rule,
            children,
            entries,
            listed,
            amounts,
            repeats,
            weights,
            totals,
            below,
        )
    trie = Trie(
        children=children,
        labels=labels,
        weights=weights,
        counts=totals,
        entries=entries,
        values=listed,
        probabilities=amounts,
    )
    return Smoothed(trie, fell_back, None if gated else log_likelihood)


def estimate_discounts(counts: Array, steadiness: float) -> tuple[float, ...] | None:
    """Chen and Goodman's discounts for counts of 1, 2 and more, if these counts allow them.

    Few counts give erratic discounts, so `steadiness` times those of a usual text are added.
    """
    times = {
        k: int(np.count_nonzero(counts == k)) + steadiness * usual
        for k, usual in enumerate(_USUAL_TIMES, 1)
    }
    if not all(times.values()):
        return None
    scale = times[1] / (times[1] + 2 * times[2])
    discounts = tuple(k - (k + 1) * scale * times[k + 1] / times[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None


@lean_kernel
def _share_out(
    first: int,
    stop: int,
    rule: Rule,
    children: Integers,
    entries: Integers,
    values: Integers,
    amounts: Floats,
    repeats: Array,
    weights: Floats,
    totals: Array,
    below: Floats,
) -> float:
    """Turn the counts in `amounts` into probabilities, for the children of these nodes.

    The root is the child of node -1. A rule without discounts stands for Witten-Bell.
    Unless there are `totals` to fill, gives what the level adds to the cases' log-likelihood: that
    of its counts, less that of the counts that it lent to the level below.
    """
    witten_bell, added = rule.discounts[0] == 0, 0.0
    taken = 0.0, rule.discounts[0], rule.discounts[1], rule.discounts[2]
    for shorter in range(first, stop):
        nodes = range(1)
        if shorter >= 0:
            nodes = range(children[shorter], children[shorter + 1])
            for entry in range(entries[shorter], entries[shorter + 1]):
                below[values[entry]] = amounts[entry]
        for node in nodes:
            total, passed, besides, counted = 0.0, 0.0, rule.strength, 0.0
            for entry in range(entries[node], entries[node + 1]):
                total += amounts[entry]
                passed += taken[int(min(amounts[entry], 3.0))]
                besides += witten_bell & (amounts[entry] > 0)
                counted += rule.repeats * repeats[entry] if len(repeats) else 0.0
            whole = total + counted + besides
            weights[node] = weight = (passed + besides) / whole
            if len(totals):
                totals[node] = total
            for entry in range(entries[node], entries[node + 1]):
                count, lower = amounts[entry], below[values[entry]]
                kept = count - taken[int(min(count, 3.0))]
                kept += rule.repeats * repeats[entry] if len(repeats) else 0.0
                amounts[entry] = (1 - rule.unknown) * (kept / whole + weight * lower)
                amounts[entry] += rule.unknown * (values[entry] == UNKNOWN_CODE)
                if not len(totals):
                    lent = (count if witten_bell else 1.0) * (shorter >= 0)
                    added += count * math.log(amounts[entry]) - lent * math.log(lower)
    return added
