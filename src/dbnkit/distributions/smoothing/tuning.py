"""Fitting a path's discounts and strengths to held-out cases.

A tuning is a flat array: a number for `<unk>`, and then five for each level. Each has a standard
normal prior, and zeros smooth much as Kneser-Ney does on a usual text.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats

PER_LEVEL = 5

# The log odds of a level's three discounts as shares of 1, 2 and 3; the log of its strength; and
# the log odds of its repeats.
_CENTRES = np.array([1.2, 0.4, 0.1, 0.0, -1.5])
_ROOT_CENTRES = np.array([0.0, -0.5, -0.7, 0.0, -1.5])
_SPREADS = np.diag([0.7, 0.5, 0.5, 2.0, 2.0])
_SPREADS[:3, 0] = 0.7  # The first number moves all three discounts.
_LIMITS = np.array([1.0, 2.0, 3.0, 1.0, 1.0])
_STRENGTH = 3
_UNKNOWN_CENTRE, _UNKNOWN_SPREAD = -2.0, 1.5
# Counts without the held-out text meet more unknown words than all of it would. Half the share has
# most of the gain, and takes less from the known words.
_UNKNOWN_TRUST = 0.5
# A short text repeats its own phrases more than new text will, so longer contexts give up more.
_CAUTION, _MOST_CAUTIOUS_CASES = 0.7, 5_000
_MOST_ROUNDS, _MOST_HALVINGS, _SETTLED_NATS = 40, 8, 0.02


class Rule(NamedTuple):
    """How one level shares out its counts."""

    discounts: Floats
    """What counts of 1, 2 and more give up."""
    strength: float = 0.0
    """A count that every context passes down besides."""
    repeats: float = 0.0
    """How much a case counts that Kneser-Ney would not count, as a longer context has it twice."""
    unknown: float = 0.0
    """The share of the whole that goes to `<unk>` first."""


class Evidence(NamedTuple):
    """What the counts of a path say of some held-out cases, which lie along the last axis."""

    own: Floats
    """By level: the count of the case's value, and its repeats."""
    context: Floats
    """By level: the context's counts of 1, 2 and more; its total count; and its repeats."""
    even: Floats
    """The value's chance in an even spread."""
    unknown: Floats
    """Whether the value is `<unk>`."""


def rules_of(tuning: Floats, *, has_unknown: bool) -> list[Rule]:
    """Each level's rule, from the one without parents."""
    settings = _settings(tuning)[0]
    rules = [Rule(level[:_STRENGTH], *level[_STRENGTH:].tolist()) for level in settings]
    unknown = _UNKNOWN_TRUST * _unknown_share(tuning) * has_unknown
    return [rules[0]._replace(unknown=unknown), *rules[1:]]


def untuned(levels: int) -> Floats:
    return np.zeros(1 + PER_LEVEL * levels)


def tune(folds: Sequence[Evidence], *, has_unknown: bool) -> Floats:
    """The most probable tuning, by Fisher scoring."""
    evidence = Evidence(*(np.concatenate(parts, axis=-1) for parts in zip(*folds, strict=True)))
    tuning = untuned(len(evidence.own))
    fit, slopes = _fit(tuning, evidence, has_unknown)
    for _ in range(_MOST_ROUNDS):
        information = slopes @ slopes.T + np.eye(len(tuning))
        step = np.linalg.solve(information, slopes.sum(axis=1) - tuning)
        step /= max(1, np.abs(step).max())
        for _ in range(_MOST_HALVINGS):
            tried, slopes = _fit(tuning + step, evidence, has_unknown)
            if tried > fit:
                break
            step /= 2
        else:
            break
        tuning, gain, fit = tuning + step, tried - fit, tried
        if gain < _SETTLED_NATS:
            break
    caution = _CAUTION * max(0, 1 - len(evidence.even) / _MOST_CAUTIOUS_CASES)
    tuning[1 + 2 * PER_LEVEL :: PER_LEVEL] += caution
    return tuning


def _unknown_share(tuning: Floats) -> float:
    return float(1 / (1 + np.exp(-_UNKNOWN_CENTRE - _UNKNOWN_SPREAD * tuning[0])))


def _settings(tuning: Floats) -> tuple[Floats, Floats]:
    """Each level's five settings, and how fast they move with their logs or log odds."""
    free = tuning[1:].reshape(-1, PER_LEVEL) @ _SPREADS.T
    free[0] += _ROOT_CENTRES
    free[1:] += _CENTRES
    odds = np.exp(free)
    settings, rates = _LIMITS * odds / (1 + odds), _LIMITS * odds / (1 + odds) ** 2
    settings[:, _STRENGTH] = rates[:, _STRENGTH] = odds[:, _STRENGTH]
    return settings, rates


def _fit(tuning: Floats, evidence: Evidence, has_unknown: bool) -> tuple[float, Floats]:
    """The log posterior, and the slope of each case's log probability along each number."""
    slopes, chances = np.empty((len(tuning), len(evidence.even))), evidence.even
    levels = zip(*_settings(tuning), evidence.own, evidence.context, strict=True)
    for depth, (settings, rates, (count, repeats), context) in enumerate(levels):
        discounts, (strength, share) = settings[:_STRENGTH], settings[_STRENGTH:]
        kinds, (total, all_repeats) = context[:_STRENGTH], context[_STRENGTH:]
        is_kind = np.minimum(count, 3) == np.arange(1, 4)[:, None]
        whole, passed = total + share * all_repeats + strength, discounts @ kinds + strength
        below = chances
        chances = (count - discounts @ is_kind + share * repeats + passed * below) / whole
        moves = [*(kinds * below - is_kind), below - chances, repeats - all_repeats * chances]
        first = 1 + PER_LEVEL * depth
        slopes[first : first + PER_LEVEL] = (_SPREADS.T * rates) @ moves / whole
        if depth:
            slopes[:first] *= passed / whole
        else:
            unknown = _unknown_share(tuning) * has_unknown
            slopes[0] = (evidence.unknown - chances) * (unknown * (1 - unknown) * _UNKNOWN_SPREAD)
            slopes[1 : 1 + PER_LEVEL] *= 1 - unknown
            chances = (1 - unknown) * chances + unknown * evidence.unknown
    return float(np.log(chances).sum() - tuning @ tuning / 2), slopes / chances
