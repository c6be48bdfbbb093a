"""Learning a large family's local structure: which back-off paths, and how to mix them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.shards import Data
from dbnkit.distributions.backoff import Backoff, plain_paths
from dbnkit.distributions.smoothing.gate import Gate
from dbnkit.distributions.smoothing.path import BackoffPath
from dbnkit.distributions.smoothing.proposals import all_paths, own_past
from dbnkit.distributions.smoothing.rehearsal import Rehearsal
from dbnkit.distributions.smoothing.weights import (
    fixed_weights,
    mean_log,
    refitted_weights,
    thinned,
)
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers
from dbnkit.scores.backoff import BackoffScore
from dbnkit.structure.history import HeldOutRecord
from dbnkit.structure.node import Node, as_nodes, longest_lag

LEAST_PATH_GAIN = 0.0003
"""Nats a case that a path must be worth, to pay for its memory and time."""
MIXING_STANDARD_ERRORS = 3.0
"""By how much a mixture must beat the plain n-gram that has the same parents."""
HIGHEST_PLAIN_ORDER = 5


def learn_backoff(
    data: Data,
    child: str,
    parents: Sequence[Node],
    seed: int = 0,
    workers: Workers = None,
    score: BackoffScore | None = None,
) -> tuple[Backoff, HeldOutRecord | None]:
    """The child's fitted distribution, and how it did on held-out cases if there were enough.

    `score` is that of a search on the same data, whose counts are then used again.
    """
    parents = as_nodes(parents)
    score = score or BackoffScore(data, child, seed, workers)
    rehearsal, cases = score.rehearsal, Cases(data, child, parents)
    static = data.variable(child).static
    if rehearsal.too_small:
        paths = list(plain_paths(parents, rehearsal.has_cache))
        blank = Backoff(parents=parents, paths=paths, static=static)
        return blank.counted(cases, rehearsal.gate(paths) if paths[1:] else None, workers), None
    with stage(f"Choosing the back-off paths of '{child}'"):
        roles = score.roles(parents)
        candidates = all_paths(roles)
        rehearsal.prepare(candidates, workers)
        # The n-gram serves contexts that training never met, and the others those it met in part.
        needed = [BackoffPath(roles.lead), *_own_paths(rehearsal, candidates, roles.contexts)]
        paths = _pruned(rehearsal, candidates, needed)
    with stage(f"Fitting the distribution of '{child}'"):
        paths, gate, chances = _mixed_or_plain(score, parents, paths)
        blank = Backoff(parents=parents, paths=paths, static=static)
        perplexity = _perplexity(chances[rehearsal.checking])
        return blank.counted(cases, gate, workers), _record(score, parents, perplexity)


def _mixed_or_plain(
    score: BackoffScore, parents: Sequence[Node], paths: list[BackoffPath]
) -> tuple[list[BackoffPath], Gate | None, Array]:
    """The paths to keep, their gate, and the probability that they give each held-out case."""
    rehearsal = score.rehearsal
    gate, ngram = rehearsal.gate(paths), own_past(rehearsal.child, len(parents))
    mixed = rehearsal.gated(paths, gate)
    if set(parents) == set(ngram.parents):
        plain = rehearsal.plain(len(parents)).chances
        if not score.is_clear(np.log(mixed / plain), MIXING_STANDARD_ERRORS):
            return [ngram], None, plain
    return paths, gate, mixed


def _own_paths(
    rehearsal: Rehearsal, candidates: list[BackoffPath], contexts: Sequence[Node]
) -> Iterator[BackoffPath]:
    """For each context, the path that tells most when all the other contexts have new values."""
    for context in contexts if len(contexts) > 1 else ():
        others = set(contexts) - {context}
        paths = [path for path in candidates if others.isdisjoint(path.parents)]
        weights = fixed_weights(rehearsal.chances(paths, rehearsal.sample))
        levels = ((path, nodes) for path in paths for nodes in rehearsal.levels(path))
        shares: defaultdict[BackoffPath, float] = defaultdict(float)
        for (path, nodes), weight in zip(levels, weights, strict=True):
            if context in nodes:
                shares[path] += weight
        yield max(shares, key=shares.__getitem__)


def _pruned(
    rehearsal: Rehearsal, candidates: list[BackoffPath], needed: list[BackoffPath]
) -> list[BackoffPath]:
    """Drop the path that is missed least, until each is missed, `needed` or a parent's last."""
    chances = thinned(rehearsal.chances(candidates, np.flatnonzero(~rehearsal.checking)))
    owners = np.array([at for at, path in enumerate(candidates) for _ in rehearsal.levels(path)])
    weights = fixed_weights(chances)
    kept, settled = set(range(len(candidates))), set(map(candidates.index, needed))
    while spare := [path for path in kept - settled if _is_spare(path, kept, candidates)]:
        lightest = min(spare, key=lambda path: (weights[owners == path].sum(), path))
        rest = owners != lightest
        others = chances[rest]
        refitted = refitted_weights(others, weights[rest])
        if mean_log(weights @ chances) - mean_log(refitted @ others) > LEAST_PATH_GAIN:
            settled.add(lightest)
        else:
            kept.remove(lightest)
            chances, owners, weights = others, owners[rest], refitted
    return [candidates[path] for path in sorted(kept)]


def _is_spare(path: int, kept: set[int], candidates: list[BackoffPath]) -> bool:
    elsewhere = {node for other in kept - {path} for node in candidates[other].parents}
    return elsewhere.issuperset(candidates[path].parents)


def _record(score: BackoffScore, parents: Sequence[Node], perplexity: float) -> HeldOutRecord:
    """The model's perplexity beside the plain n-gram's, and without each parent.

    What a parent is worth is measured with fixed weights, as training a gate for each is slow.
    """
    rehearsal = score.rehearsal
    order, plain = _best_plain(rehearsal, max(HIGHEST_PLAIN_ORDER, longest_lag(parents) + 1))
    without = {}
    for parent in parents:
        loss = score.held_out(parents) - score.held_out(set(parents) - {parent})
        without[str(parent)] = perplexity * math.exp(loss / rehearsal.held_count)
    return HeldOutRecord(
        perplexity=perplexity, plain_perplexity=plain, plain_order=order, without=without
    )


def _best_plain(rehearsal: Rehearsal, highest: int) -> tuple[int, float]:
    """The order and perplexity of the best plain n-gram."""
    static = rehearsal.data.variable(rehearsal.child).static
    best = 0, math.inf
    for order in range(1, 2 if static else highest + 1):
        perplexity = _perplexity(rehearsal.plain(order - 1).chances[rehearsal.checking])
        if perplexity >= best[1]:
            break
        best = order, perplexity
    return best


def _perplexity(chances: Array) -> float:
    return math.exp(-mean_log(chances))
