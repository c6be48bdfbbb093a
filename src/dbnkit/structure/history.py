"""The record of how a structure or network was learned, saved with it for summaries and reports."""

from collections.abc import Mapping
from typing import NamedTuple

import attrs

from dbnkit.structure.node import Arc


class Checkpoint(NamedTuple):
    """A search's best score so far."""

    iteration: int
    structures_scored: int
    best_score: float


@attrs.frozen(kw_only=True)
class SearchRecord:
    """What a structure search did. `finished` is false if it was stopped early."""

    score_name: str
    search_name: str
    score: float
    trace: tuple[Checkpoint, ...] = ()
    finished: bool = True
    undecided: tuple[Arc, ...] = ()
    """Arcs whose direction the data cannot decide."""
    gain: Mapping[Arc, float] = attrs.field(factory=dict)
    """How far the score falls without each arc, in nats."""
    confidence: Mapping[Arc, float] = attrs.field(factory=dict)
    """Each arc's share of bootstrap samples, or its posterior probability."""


@attrs.frozen(kw_only=True)
class FitRecord:
    """What fitting did. Reaching the iteration cap is not convergence."""

    log_likelihood: tuple[float, ...]
    converged: bool
    skipped: tuple[str, ...] = ()
    """Sequences left out because the network cannot produce them."""
    objective: tuple[float, ...] = ()
    """The log-likelihood plus the log prior, which EM never lowers."""
    hidden: tuple[str, ...] = ()
    """The variables that the data lacked."""


@attrs.frozen(kw_only=True)
class HeldOutRecord:
    """Perplexities of the word on training data that was held out while learning."""

    perplexity: float
    plain_perplexity: float
    plain_order: int
    without: Mapping[str, float]
    """The perplexity without each parent."""


@attrs.frozen(kw_only=True)
class History:
    search: SearchRecord | None = None
    fit: FitRecord | None = None
    held_out: HeldOutRecord | None = None
    notes: tuple[str, ...] = ()
