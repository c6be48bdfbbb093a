"""Structural EM: searching data whose missing cells and hidden variables are drawn, in rounds."""

from collections.abc import Iterable
from functools import partial

import attrs
import numpy as np

from dbnkit.counting.columns import has_words
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, changed, gap_names, workers_within
from dbnkit.data.variable import Variable, as_states, code_type
from dbnkit.learning.families import ESS, SHRINKAGE, network_to_fit
from dbnkit.learning.fit import fit
from dbnkit.learning.gibbs import Filled, filled_at_random, redrawn
from dbnkit.learning.options import Options
from dbnkit.learning.slices import Job, find_structure, transition_problem
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers
from dbnkit.search.problem import Problem, ancestors
from dbnkit.structure.candidates import toggled
from dbnkit.structure.structure import Structure

LEAST_ROUNDS, MOST_ROUNDS = 5, 12
SWEEPS = 3
EM_ITERATIONS = 30


def completed(data: Data, options: Options, job: Job) -> Data:
    """The data with a column for each hidden variable, and no empty cell.

    The values are one draw from their posterior, under a network that was learned along with them.
    """
    rng = np.random.default_rng(options.seed)
    if has_words(data):
        return _with_completed_context(data, options, job, rng)
    return _learned_along(filled_at_random(data, gap_names(data), rng), options, job, rng)


def _learned_along(filled: Data, options: Options, job: Job, rng: np.random.Generator) -> Data:
    hidden = _hidden_variables(filled, options)
    if hidden:
        filled = _first_draw(filled, hidden, options)
    quick = attrs.evolve(options, search="auto", search_settings={"patience": 1})
    seen: list[Structure] = []
    with stage("Learning with missing values", MOST_ROUNDS) as advance:
        while len(seen) < MOST_ROUNDS:
            found = find_structure(transition_problem(filled, quick), quick, job, f"{len(seen)}")
            blank = network_to_fit(found.structure, found.problem.score)
            filled = _next_draw(blank, filled, hidden, options, rng)
            advance(1)
            settled = len(seen) + 1 >= LEAST_ROUNDS and found.structure.arcs == seen[-1].arcs
            if settled or not job.finished:
                break
            seen.append(found.structure)
    return filled


def completed_under(blank: Network, data: Data, options: Options) -> Data:
    """The data with its empty cells drawn under a given structure."""
    rng = np.random.default_rng(options.seed)
    filled = filled_at_random(data, gap_names(data), rng)
    for _ in range(MOST_ROUNDS):
        filled = _next_draw(blank, filled, [], options, rng)
    return filled


def without(data: Data, names: Iterable[str]) -> Data:
    dropped = set(names)
    return data.select(name for name in data.variables if name not in dropped)


def _with_completed_context(
    data: Data, options: Options, job: Job, rng: np.random.Generator
) -> Data:
    """The words say little of an empty cell for what it costs to ask, so the context decides."""
    if options.hidden or options.hidden_static:
        raise DbnkitError(
            "Hidden variables cannot be searched for in a text. Write the network in a .toml file "
            "and fit it."
        )
    incomplete = [name for name in gap_names(data) if data.variables[name].static]
    filled = filled_at_random(data, incomplete, rng)
    if not incomplete:
        return filled
    plain = Options(seed=options.seed, workers=options.workers)
    return changed(_learned_along(changed(filled, _context), plain, job, rng), _with_words)


def _context(text: Dataset) -> Dataset:
    context = text.select(name for name, each in text.variables.items() if each.static)
    return attrs.evolve(context, layout=attrs.evolve(text.layout, text=None, sequence="sentence"))


def _with_words(context: Dataset) -> Dataset:
    assert isinstance(context, Filled)
    text = context.original
    columns = {**text.columns, **context.columns}
    return attrs.evolve(context, variables=text.variables, columns=columns, layout=text.layout)


def _hidden_variables(data: Data, options: Options) -> list[Variable]:
    hidden = []
    for static, declared in ((False, options.hidden), (True, options.hidden_static)):
        for name, states in declared.items():
            if name in data.variables or (static and name in options.hidden):
                raise DbnkitError(
                    f"There is a variable '{name}' already. Give the hidden one another name."
                )
            hidden.append(Variable(name, as_states(states), static=static))
    return hidden


def _first_draw(data: Data, hidden: list[Variable], options: Options) -> Data:
    """Draw from a network in which the hidden variables explain all that they may."""
    padded = changed(data, partial(_padded, hidden))
    start = _hidden_causes(transition_problem(padded, options), len(data.variables))
    states = {variable.name: variable.labels for variable in hidden}
    network = fit(start, data, states=states, ess=ESS, seed=options.seed, workers=options.workers)
    return _with_hidden(network, data, options.seed, options.workers)


def _padded(hidden: list[Variable], data: Dataset) -> Dataset:
    for variable in hidden:
        codes = np.arange(data.sequence_count if variable.static else data.step_count)
        data = data.with_column(variable, (codes % variable.size).astype(code_type(variable.size)))
    return data


def _hidden_causes(problem: Problem, observed: int) -> Structure:
    """The start, with each hidden variable the parent of its next value and of every column."""
    candidates, graph = problem.candidates, list(problem.start)
    for node, variable in enumerate(candidates.variable_of):
        children = range(observed) if node < problem.size else [variable]
        for child in children if variable >= observed else ():
            acyclic = node >= problem.size or child not in ancestors(graph, node)
            larger = toggled(graph[child], node)
            if acyclic and node in larger and problem.rules.admits(child, larger):
                graph[child] = larger
    return Structure(candidates.families(tuple(graph)), static=candidates.static)


def _next_draw(
    blank: Network, filled: Data, hidden: list[Variable], options: Options, rng: np.random.Generator
) -> Data:
    network = fit(blank, filled, ess=ESS, shrinkage=SHRINKAGE, workers=options.workers)
    if hidden:
        observed = without(filled, (variable.name for variable in hidden))
        # EM cannot refit trees and back-off paths, so they stay as the last draw has made them.
        counted = [name for name in network if network[name].backs_off]
        em = partial(fit, freeze=counted, ess=ESS, iterations=EM_ITERATIONS)
        network = em(network, observed, workers=options.workers)
        filled = _with_hidden(network, observed, int(rng.integers(2**31)), options.workers)
    return redrawn(network, filled, SWEEPS, rng)


def _with_hidden(network: Network, observed: Data, seed: int, workers: Workers) -> Data:
    return changed(observed, partial(_with_drawn, network, seed, workers_within(observed, workers)))


def _with_drawn(network: Network, seed: int, workers: Workers, observed: Dataset) -> Dataset:
    from dbnkit.inference.queries import complete_part

    assert isinstance(observed, Filled)
    drawn = complete_part(network, observed, observed.first_step, seed, beam=None, workers=workers)
    for name in network:
        if name not in observed.variables:
            observed = observed.with_column(drawn.variables[name], drawn.columns[name])
    return observed
