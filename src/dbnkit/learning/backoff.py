"""Learning a large family's local structure: which back-off paths, and how to mix them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.shards import Data
from dbnkit.distributions.backoff import Backoff, plain_paths
from dbnkit.distributions.smoothing.discounts import Smoothing
from dbnkit.distributions.smoothing.gate import Gate
from dbnkit.distributions.smoothing.path import BackoffPath
from dbnkit.distributions.smoothing.proposals import all_paths, own_past
from dbnkit.distributions.smoothing.rehearsal import LEAST_GATED, Rehearsal
from dbnkit.distributions.smoothing.weights import (
    fixed_weights,
    mean_log,
    refitted_weights,
    thinned,
)
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers
from dbnkit.scores.backoff import LEAST_GAIN, BackoffScore
from dbnkit.structure.history import HeldOutRecord
from dbnkit.structure.node import Node, as_nodes, longest_lag

LEAST_PATH_GAIN = 0.0003
"""Nats a case that a path must be worth, to pay for its memory and time."""
STANDARD_ERRORS = 3.0
"""By how much a model must beat a simpler one that has the same parents."""
MOST_TUNED_MIXED = 100_000
"""From so many held-out cases on, a gate makes more of Kneser-Ney paths than of tuned ones."""
HIGHEST_PLAIN_ORDER = 5


class _Choice(NamedTuple):
    paths: list[BackoffPath]
    smoothing: Smoothing
    tunings: tuple[Floats, ...]
    gate: Gate | None
    chances: Array
    """Of each held-out case."""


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
        paths, smoothing, tunings, gate, chances = _chosen(score, parents, paths, workers)
        blank = Backoff(
            parents=parents, paths=paths, smoothing=smoothing, tunings=tunings, static=static
        )
        perplexity = _perplexity(chances[rehearsal.checking])
        return blank.counted(cases, gate, workers), _record(score, parents, perplexity)


def _chosen(
    score: BackoffScore, parents: Sequence[Node], paths: list[BackoffPath], workers: Workers
) -> _Choice:
    """The best mixture of these paths or, where they do as well, the tuned or the plain n-gram."""
    plain, tuned = score.rehearsal, score.rehearsal.smoothed_by("tuned")
    tried = [tuned] if plain.held_count < LEAST_GATED else [plain]
    if LEAST_GATED <= plain.held_count < MOST_TUNED_MIXED:
        tried.append(tuned)
    mixtures = [_mixture(rehearsal, paths, workers) for rehearsal in tried]
    mixture = max(mixtures, key=lambda each: mean_log(each.chances))
    ngram = own_past(plain.child, len(parents))
    if set(parents) != set(ngram.parents):
        return mixture
    best = _Choice([ngram], plain.smoothing, (), None, plain.plain(len(parents)).chances)
    single = _Choice([ngram], "tuned", tuned.tunings([ngram]), None, tuned.chances([ngram])[-1])
    # On a few cases the plain n-gram is the erratic one, and no gate can flatter a mixture.
    errors = 0 if plain.held_count < LEAST_GATED else STANDARD_ERRORS
    for richer in (single, mixture):
        if score.is_clear(np.log(richer.chances / best.chances) - LEAST_GAIN, errors):
            best = richer
    return best


def _mixture(rehearsal: Rehearsal, paths: list[BackoffPath], workers: Workers) -> _Choice:
    gate, tunings = rehearsal.gate(paths, workers), rehearsal.tunings(paths)
    return _Choice(paths, rehearsal.smoothing, tunings, gate, rehearsal.gated(paths, gate))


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
