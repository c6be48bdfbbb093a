"""A network compiled for a dataset, to be run many times with changing parameters."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING, code_type
from dbnkit.distributions.base import Distribution, Tabular
from dbnkit.inference.batches import context_of
from dbnkit.inference.blocks import blocks_of
from dbnkit.inference.factors import Factor, factors_of, independent_parts, soft_factor, summable
from dbnkit.inference.lattice import Segments
from dbnkit.inference.layout import BEST, DRAW, SUM, Findings, Settings
from dbnkit.inference.observed import Coverage, observed_log_probs, observed_weights
from dbnkit.inference.part import Part
from dbnkit.inference.passes import Goal, Result
from dbnkit.inference.plan import Request
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers, pooled, worker_count


class Expectation(NamedTuple):
    """The E step: each sequence's log-likelihood, and statistics by variable and stage."""

    log_likelihoods: Floats
    statistics: Mapping[str, list[Floats]]


class Answer(NamedTuple):
    """An array for each variable that was asked for, and the log probability of each sequence."""

    values: dict[str, Array]
    log_probs: Floats


class _Outcome(NamedTuple):
    log_probs: Floats
    """For each step if each step is closed, else for each sequence."""
    values: dict[str, Array]
    statistics: dict[tuple[str, int], Floats]


def settings_of(beam: float | None, max_active: int | None, scale: float) -> Settings:
    if beam is not None and not beam > 0:
        raise DbnkitError(f"The beam is a width in nats, above zero; {beam} is not.")
    if max_active is not None and (beam is None or max_active < 1):
        raise DbnkitError("`max_active` is a number of states, at least 1, and needs a beam.")
    if not 0 < scale < math.inf:
        raise DbnkitError(f"The scale of the evidence must be above zero, not {scale}.")
    width = math.inf if beam is None else float(beam)
    return Settings(SUM, width, int(max_active or MAX_STATES), float(scale), False, True, 0)


class Engine:
    """Answers queries about `data`, which must be conformed to the network's variables.

    Each query takes a network of the same structure, and runs without compiling again unless a
    probability of zero has become positive. `variables` are those that queries report. Best paths
    sum out the variables in `summed`, such as mixture components; for None, all that they can of
    those that are not reported. A `beam` drops the states that lie more than so many nats below
    the best, and `max_active` all but about so many. `scale` multiplies the log-likelihood of the
    observations given the state. With `single`, a beam search scores Gaussians in single precision,
    which suits observations that lie within a few hundred deviations of zero.
    """

    def __init__(
        self,
        network: Network,
        data: Dataset,
        *,
        variables: Iterable[str] | None = (),
        summed: Iterable[str] | None = (),
        beam: float | None = None,
        max_active: int | None = None,
        scale: float = 1.0,
        single: bool = False,
        first_step: int = 0,
    ) -> None:
        self._first_step = first_step
        network.require_parameters()
        self._settings = settings_of(beam, max_active, scale)._replace(single=single and bool(beam))
        self._coverage = Coverage(network, data)
        self._summed = None if summed is None else frozenset(checked_names(network, summed))
        if variables is None:
            variables = (name for name in network if name not in (self._summed or ()))
            variables = filter(self._coverage.has_gaps, variables)
        self.variables = checked_names(network, variables)
        if both := (self._summed or frozenset()).intersection(self.variables):
            raise DbnkitError(f"'{min(both)}' is summed out, so it has no value to report.")
        self._blocks = blocks_of(network, self._coverage.has_gaps)
        for block in self._blocks:
            data = block.with_column(network, data)
        if self._blocks:
            self._coverage = Coverage(self._joined(network), data)
        self._coverage.check_continuous_parents()
        self.data = self._coverage.data
        self._context_of = cache(partial(context_of, self.data))
        self._compiled: dict[bool, list[Part]] = {}
        self._scored: tuple[list[Distribution], Floats] | None = None

    def log_likelihoods(self, network: Network, workers: Workers = None) -> Floats:
        """Each sequence's log-likelihood."""
        return self._run(self._joined(network), self._settings, Goal(), workers).log_probs

    def step_log_probs(self, network: Network, workers: Workers = None) -> Floats:
        """Each step's log probability given those before it."""
        settings = self._settings._replace(closes_each_step=True)
        return self._run(self._joined(network), settings, Goal(), workers).log_probs

    def expect(self, network: Network, hard: bool = False, workers: Workers = None) -> Expectation:
        """The expected statistics of the incomplete families or, if `hard`, the best paths'."""
        settings = self._settings._replace(mode=BEST if hard else SUM)
        joined = self._joined(network)
        found = self._run(joined, settings, Goal(statistics=True), workers)
        statistics = {
            name: [
                found.statistics.get((name, index), np.zeros(each.distribution.statistics_size))
                for index, each in enumerate(joined[name].stages())
            ]
            for name in self._coverage.incomplete
        }
        for block in self._blocks:
            statistics |= block.statistics(network, statistics.pop(block.name))
        return Expectation(found.log_probs, statistics)

    def filter(self, network: Network, workers: Workers = None) -> Answer:
        """Posteriors given the steps so far, and each step's log probability."""
        settings = self._settings._replace(closes_each_step=True, uses_final=False)
        return self._answer(network, settings, Goal(marginals=True), workers)

    def smooth(self, network: Network, workers: Workers = None) -> Answer:
        """Posteriors given whole sequences."""
        return self._answer(network, self._settings, Goal(marginals=True), workers)

    def viterbi(self, network: Network, workers: Workers = None) -> Answer:
        """The codes on each sequence's best path."""
        return self._answer(network, self._settings._replace(mode=BEST), Goal(path=True), workers)

    def draw(self, network: Network, seed: int = 0, workers: Workers = None) -> Answer:
        """The codes on a path that is drawn from each sequence's posterior."""
        settings = self._settings._replace(mode=DRAW, seed=seed)
        return self._answer(network, settings, Goal(path=True), workers)

    def segments(
        self, network: Network, *, boundary: str, label: str, width: float, workers: Workers = None
    ) -> list[Segments]:
        """For each sequence, the stretches between steps at which `boundary` has its second state.

        They are those on paths within `width` nats of the best; the best is kept for each last step
        and state of `label`. Scores leave out the families that do not bear on these variables.
        """
        parts = self._parts(self._joined(network))
        own = [part for part in parts if boundary in part.labels]
        if not own:
            raise DbnkitError(f"'{boundary}' must be hidden, and among the engine's variables.")
        settings = self._settings._replace(mode=BEST)
        return own[0].segments(self.data, settings, (boundary, label), width, workers)

    def _joined(self, network: Network) -> Network:
        """The network as the passes see it, with one variable for each block."""
        for block in self._blocks:
            network = block.joined(network)
        return network

    def _parts(self, network: Network, *, filtering: bool = False) -> list[Part]:
        """The compiled graphs, with this network's parameters."""
        parts = self._compiled.get(filtering)
        if parts is None or not all(_still_fits(f, network) for p in parts for f in p.factors):
            parts = self._compiled[filtering] = list(self._compile(network, filtering))
        else:
            for part in parts:
                part.graph.load(network)
        return parts

    def _compile(self, network: Network, filtering: bool) -> Iterator[Part]:
        unknown = self._coverage.unknown
        factors = [
            factor
            for name in self._coverage.incomplete
            for factor in factors_of(network, name, unknown)
        ]
        factors += [soft_factor(network, name) for name in self.data.soft if name in unknown]
        owners = {name: block.name for block in self._blocks for name in block.members}
        wanted = dict.fromkeys(owners.get(name, name) for name in self.variables)
        summed = self._summed
        request = Request(
            variables=network.variables,
            partial=unknown.intersection(self.data.columns),
            final=network.final.keys(),
            wanted=list(filter(self._coverage.has_gaps, wanted)),
            summed=summable(network, factors) - wanted.keys() if summed is None else summed,
            filtering=filtering,
            longest=int(self.data.lengths.max()),
        )
        pruned = self._settings.beam < math.inf
        for group in independent_parts(factors):
            yield Part(network, group, request, self._context_of, pruned=pruned)

    def _answer(self, network: Network, settings: Settings, goal: Goal, workers: Workers) -> Answer:
        joined = self._joined(network)
        log_probs, found, _ = self._run(joined, settings, goal, workers)
        for name in found if settings.closes_each_step else ():
            if joined[name].static and not joined.variables[name].discrete:
                found[name] = _lasting_means(joined, self.data, name, found[name])
        for block in self._blocks:
            found |= block.values(network, found)
        data, values = self.data, {}
        dead = np.isneginf(log_probs)
        lengths = 1 if settings.closes_each_step else data.lengths
        for name in self.variables:
            variable = network.variables[name]
            known = data.columns.get(name)
            if known is not None and variable.static:
                known = np.repeat(known, data.lengths, axis=0)
            array = _with_known(
                found.get(name), known, variable.size if variable.discrete else 0, goal
            )
            if dead.any() and variable.discrete:
                array[np.repeat(dead, lengths)] = MISSING if goal.path else 0
            elif dead.any() and known is not None:
                array[np.repeat(dead, lengths)] = known[np.repeat(dead, lengths)]
            once = variable.static and not settings.closes_each_step
            values[name] = array[data.offsets[:-1]] if once else array
        return Answer(values, log_probs)

    def _run(
        self,
        network: Network,
        settings: Settings,
        goal: Goal,
        workers: Workers,
        kept: Mask | None = None,
    ) -> _Outcome:
        worker_count(workers)
        data, by_step = self.data, settings.closes_each_step
        parts = self._parts(network, filtering=by_step and goal.marginals)
        outcome = _Outcome(np.zeros(data.step_count if by_step else data.sequence_count), {}, {})
        counted = np.zeros(len(outcome.log_probs), dtype=bool)
        with pooled(workers) as pool, stage("Inferring", len(parts) * data.step_count) as advance:
            outcome.log_probs[:] = self._observed(network, settings, pool)
            for index, part in enumerate(parts):
                seed = int(np.random.SeedSequence([settings.seed, index]).generate_state(1)[0])
                own = settings._replace(seed=(seed << 30) + self._first_step)
                batches = part.batches(data, kept)
                if goal.marginals:
                    batches, posteriors = part.with_room(batches, data.step_count)
                    outcome.values.update(posteriors)
                for batch, result in part.run(data, batches, own, goal, pool):
                    where, logs = _log_probs(result.findings, data, batch.steps, by_step)
                    outcome.log_probs[where] += logs
                    counted[where] |= logs > -math.inf
                    _collect(outcome, part, result, batch.steps, data.step_count)
                    advance(batch.size)
        dead = np.isneginf(outcome.log_probs)
        if by_step and dead.any():
            deaths = np.concatenate([[0], np.cumsum(dead)])
            outcome.log_probs[
                deaths[1:] > np.repeat(deaths[data.offsets[:-1]], data.lengths)
            ] = -np.inf
        if goal.statistics and (dead & counted).any():
            # One part has counted sequences that another rules out.
            again = self._run(network, settings, goal, workers, kept=~dead)
            return again._replace(log_probs=outcome.log_probs)
        return outcome

    def _observed(self, network: Network, settings: Settings, workers: Workers) -> Floats | float:
        """The log probability of all that involves no unknown variable."""
        incomplete = set(self._coverage.incomplete)
        names = [name for name in network if name not in incomplete]
        data, unknown = self.data, self._coverage.unknown
        if not names and unknown.issuperset([*data.soft, *network.final]):
            return 0.0
        distributions = [network[name] for name in names]
        if self._scored is None or self._scored[0] != distributions:
            self._scored = distributions, observed_log_probs(network, data, names, workers)
        logs = self._scored[1] + observed_weights(network, data, unknown, settings.uses_final)
        return logs if settings.closes_each_step else np.add.reduceat(logs, data.offsets[:-1])


def checked_names(network: Network, names: Iterable[str]) -> Sequence[str]:
    listed = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(network.variable(name).name for name in listed))


def _still_fits(factor: Factor, network: Network) -> bool:
    """Whether the arcs that were found for a factor also serve its new parameters."""
    for old, new in zip(factor.leaves, factor.leaves_in(network), strict=True):
        if old is new:
            continue
        if type(old) is not type(new) or not 0 < old.statistics_size == new.statistics_size:
            return False
        if (
            isinstance(old, Tabular)
            and isinstance(new, Tabular)
            and new.cells[old.cells == 0].any()
        ):
            return False
    return True


def _log_probs(
    findings: Findings, data: Dataset, steps: slice, by_step: bool
) -> tuple[slice, Floats]:
    """A batch's log probabilities, by step or by sequence, after where they belong."""
    shifts, masses = findings.shifts, findings.masses
    first, last = np.searchsorted(data.offsets, [steps.start, steps.stop])
    offsets = data.offsets[first : last + 1] - steps.start
    if not by_step:
        return slice(first, last), np.add.reduceat(shifts, offsets[:-1]) + masses[offsets[1:] - 1]
    before = np.roll(np.where(masses > -math.inf, masses, 0), 1)
    before[offsets[:-1]] = 0
    return steps, shifts + masses - before


def _collect(outcome: _Outcome, part: Part, result: Result, steps: slice, total: int) -> None:
    findings, statistics = result.findings, dict(result.moments)
    if len(findings.counts):
        tabular = part.graph.weights.statistics(findings.counts).items()
        statistics |= {(factor.name, factor.stage): counts for factor, counts in tabular}
    for key, values in statistics.items():
        outcome.statistics[key] = outcome.statistics.get(key, 0) + values
    for name, array in part.values(result).items():
        if len(array) == total:
            outcome.values[name] = array
            continue
        if name not in outcome.values:
            outcome.values[name] = np.empty((total, *array.shape[1:]), dtype=array.dtype)
        outcome.values[name][steps] = array  # NumPy skips what was written in place.


def _lasting_means(network: Network, data: Dataset, name: str, means: Floats) -> Floats:
    """A static variable's filtered means, which the passes find at first steps only.

    They last unless a discrete parent is unknown, as later steps may then change them.
    """
    lasting = np.repeat(means[data.offsets[:-1]], data.lengths, axis=0)
    for node in network[name].parents:
        if network.variables[node.name].discrete:
            unknown = data.aligned(node) == MISSING if node.name in data.columns else True
            lasting[unknown & (data.positions > 0)] = np.nan
    return lasting


def _with_known(found: Array | None, known: Array | None, states: int, goal: Goal) -> Array:
    """What was inferred of a variable, completed by what the data gives."""
    if known is None or (states and found is not None):
        assert found is not None
        return found
    if not states:
        return known.copy() if found is None else np.where(np.isnan(known), found, known)
    if goal.path:
        return known.astype(code_type(states))
    return np.asarray(known[:, None] == np.arange(states), dtype=np.float64)
