"""Learning a whole network: its structure, and then its parameters."""

import math
from functools import partial
from typing import Any

import attrs
import numpy as np

from dbnkit.data.read import DataSource
from dbnkit.data.sharding import as_data
from dbnkit.data.shards import Data, gap_names
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.input import Input
from dbnkit.learning.backoff import learn_backoff
from dbnkit.learning.families import ESS, SHRINKAGE, network_to_fit
from dbnkit.learning.fit import fit
from dbnkit.learning.gibbs import redrawn, repeated
from dbnkit.learning.options import Options
from dbnkit.learning.placing import placed
from dbnkit.learning.structural_em import SWEEPS, without
from dbnkit.learning.structure import Learned, search_data
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import pooled
from dbnkit.scores.auto import Auto
from dbnkit.structure.history import HeldOutRecord

MOST_EXACT_STATES = 256
"""Combinations of the empty cells that one step passes on, past which EM draws them instead."""
DRAWS, DRAWN_STEPS = 8, 200_000


def learn_network(data: DataSource, *, bootstrap: int = 0, **options: Any) -> Network:
    """Learn a structure, as `learn_structure` does with these options, and fit it.

    `bootstrap` resamples the data that many times, for a confidence in each arc. The `inputs`
    option gives the distributions of variables derived from the word, which stay in the network
    only if the word takes them as parents.
    """
    given = as_data(data, None, options.get("workers"))
    dataset, chosen = placed(given, Options(**options))
    with pooled(chosen.workers) as pool:
        chosen = attrs.evolve(chosen, workers=pool)
        network = _fitted(search_data(dataset, chosen), dataset, chosen)
    return _with_confidence(network, given, bootstrap, options) if bootstrap else network


def _fitted(learned: Learned, data: Data, options: Options) -> Network:
    """Large families are fitted first, and stand aside as inputs while the others are."""
    blank, filled = network_to_fit(*learned), learned.score.columns.given
    ready, held_out = _large_families(blank, learned, data, options)
    taken = {node.name for family in blank.structure.parents.values() for node in family}
    ready |= {name: given for name, given in options.inputs.items() if name in taken}
    small = {
        name: blank[name] for name in blank if name not in ready and name not in options.inputs
    }
    history, distributions = blank.history, ready
    if small:
        needed = {
            node.name for each in small.values() for s in each.stages() for node in s[0].parents
        }
        given = {
            name: Input(states=filled.variables[name].labels, static=filled.variables[name].static)
            for name in blank
            if name in needed - small.keys()
        }
        rest = _fit_small(attrs.evolve(blank, distributions=small | given), data, filled, options)
        history, distributions = rest.history, {**rest.distributions, **ready}
    notes = [
        n for name, each in ready.items() if isinstance(each, Backoff) for n in each.notes(name)
    ]
    history = attrs.evolve(
        history,
        fit=None if ready else history.fit,
        held_out=held_out,
        notes=(*history.notes, *notes),
    )
    ordered = {name: distributions[name] for name in blank if name in distributions}
    return Network(ordered, layout=data.layout, history=history)


def _large_families(
    blank: Network, learned: Learned, data: Data, options: Options
) -> tuple[dict[str, Distribution], HeldOutRecord | None]:
    """The back-off distributions, and how the word's did on held-out data."""
    score, filled = learned.score, learned.score.columns.given
    fitted: dict[str, Distribution] = {}
    held_out = None
    for name, each in blank.distributions.items():
        if isinstance(each, Backoff):
            members = [name, *(node.name for node in each.parents)]
            # Backing off needs no drawn values, except those of a hidden variable.
            source = data if data.variables.keys() >= set(members) else filled
            counted = None
            if isinstance(score, Auto) and source is filled:
                counted = score.held_out(score.candidates.number(name))
            fitted[name], record = learn_backoff(
                source,
                name,
                each.parents,
                options.seed,
                options.workers,
                counted,
            )
            held_out = record if name == score.candidates.word else held_out
    return fitted, held_out


def _fit_small(blank: Network, data: Data, filled: Data, options: Options) -> Network:
    smoothed = partial(fit, ess=options.ess or ESS, shrinkage=SHRINKAGE, workers=options.workers)
    hidden = [name for name in blank if name not in data.variables]
    data, filled = data.select(n for n in blank if n not in hidden), filled.select(blank)
    network, gaps = smoothed(blank, filled), gap_names(data)
    if gaps and not _suits_exact_em(network, gaps):
        if not hidden:
            return _fit_to_draws(network, filled, options)
        data = without(filled, hidden)
    if not (gaps or hidden):
        return network
    try:
        return smoothed(network, data)
    except DbnkitError:  # Within one step, too, the empty cells can be too entangled.
        return _fit_to_draws(network, filled, options)


def _suits_exact_em(network: Network, gaps: list[str]) -> bool:
    reach: dict[str, int] = {}
    for family in network.structure.parents.values():
        for name, lag in family:
            if name in gaps and not network.variables[name].discrete:
                return False
            if name in gaps:
                reach[name] = max(reach.get(name, 0), lag)
    states = math.prod(network.variables[name].size ** lag for name, lag in reach.items())
    return states <= MOST_EXACT_STATES


def _fit_to_draws(network: Network, filled: Data, options: Options) -> Network:
    """Monte Carlo EM, on copies of the data that each draw their own values for the empty cells."""
    copies = min(DRAWS, 1 + DRAWN_STEPS // filled.step_count)
    filled = repeated(filled, copies)
    rng, ess = np.random.default_rng(options.seed), copies * (options.ess or ESS)
    for _ in range(2):
        filled = redrawn(network, filled, SWEEPS, rng)
        network = fit(
            network, filled, ess=ess, shrinkage=copies * SHRINKAGE, workers=options.workers
        )
    note = "The parameters were fitted to values drawn for what is hidden or missing."
    return attrs.evolve(network, history=attrs.evolve(network.history, fit=None, notes=(note,)))


def _with_confidence(
    network: Network, data: Data, samples: int, options: dict[str, Any]
) -> Network:
    from dbnkit.learning.bootstrap import arc_confidence

    confidence = arc_confidence(data, samples, **options | {"snapshot": None})
    assert network.history.search is not None
    search = attrs.evolve(network.history.search, confidence=confidence)
    return attrs.evolve(network, history=attrs.evolve(network.history, search=search))
