"""Learning a structure, and scoring one."""

import math
import warnings
from itertools import starmap
from typing import Any, NamedTuple

import attrs

from dbnkit.counting.columns import has_words
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Unseen
from dbnkit.data.sharding import as_data, conform_data
from dbnkit.data.shards import Data, gap_names
from dbnkit.data.variable import WORD
from dbnkit.distributions.smoothing.cache import CACHE
from dbnkit.learning.options import Options
from dbnkit.learning.placing import note_small_search, placed
from dbnkit.learning.scoring import Scores, score_complete
from dbnkit.learning.slices import Found, Job, find_structure, transition_problem
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning, listing
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers, pooled
from dbnkit.scores.base import FamilyScore
from dbnkit.search.registry import make_search
from dbnkit.structure.candidates import toggled
from dbnkit.structure.equivalence import undecided_arcs
from dbnkit.structure.history import History, SearchRecord
from dbnkit.structure.structure import Structure


class Learned(NamedTuple):
    """A structure, and the score that chose it, whose data has no empty cells."""

    structure: Structure
    score: FamilyScore


def learn_structure(data: DataSource, **options: Any) -> Structure:
    """The best structure found with these `Options`, and the record of its search."""
    chosen = Options(**options)
    dataset, chosen = placed(as_data(data, None, chosen.workers), chosen)
    with pooled(chosen.workers) as pool:
        if pool is not chosen.workers:
            chosen = attrs.evolve(chosen, workers=pool)
        return search_data(dataset, chosen).structure


def search_data(data: Data, options: Options) -> Learned:
    """Search data that has been `placed`."""
    make_search(options.search, **options.search_settings)  # A misspelling fails before any work.
    job = Job(data, options)
    note_small_search(data)
    if options.hidden or options.hidden_static or _has_gaps(data, options):
        from dbnkit.learning.structural_em import completed

        data = completed(data, options, job)
    problem = transition_problem(data, options)
    if options.lags is None and (lags := problem.candidates.lags):
        tell(f"Looking for parents at lags up to {lags}.")
    found = find_structure(problem, options, job, "structure", final=True)
    if not job.finished:
        warnings.warn(
            "The search was stopped early. The structure is the best found so far.",
            DbnkitWarning,
            stacklevel=3,
        )
    history = History(search=_record(found, options, job.finished))
    return Learned(found.structure.with_history(history), problem.score)


def _has_gaps(data: Data, options: Options) -> bool:
    return any(name not in options.inputs for name in gap_names(data))


def _record(found: Found, options: Options, finished: bool) -> SearchRecord:
    structure, problem, run = found
    candidates, rules, score = problem.candidates, problem.rules, problem.score
    own, gain, known = list(starmap(score, enumerate(run.best))), {}, []
    for child, parents in enumerate(run.best):
        for parent in parents:
            arc = candidates.arc(parent, child)
            gain[arc] = own[child] - score(child, toggled(parents, parent))
            if parent in rules.required[child] or (
                parent < problem.size and not rules.allowed[parent, child]
            ):
                known.append(arc)
    total = math.fsum(own)
    if candidates.lags or candidates.inputs:
        looked_further = score.names_parents and candidates.lags > structure.lags
        whole = None if score.columns.first or looked_further else score
        total = score_complete(structure, score.columns.given, options, whole).total
    return SearchRecord(
        score_name=options.score,
        search_name=options.search,
        score=total,
        trace=tuple(run.trace),
        finished=finished,
        undecided=tuple(undecided_arcs(structure, known)),
        gain=gain,
        confidence={candidates.arc(*pair): share for pair, share in run.confidence.items()},
    )


def score(
    model: Structure | Network,
    data: DataSource,
    score: str = "auto",
    *,
    ess: float | None = None,
    seed: int = 0,
    workers: Workers = None,
    **settings: Any,
) -> Scores:
    """The score of a structure, or of a network's, in all and by variable. Higher is better.

    `ess` and any other `settings` are the score's own. Empty cells are drawn from their posterior.
    """
    if isinstance(model, Network):
        structure = model.structure
        unseen: Unseen = {CACHE: "back-off"} if model.models_text else "error"
        dataset = conform_data(data, model.variables, model.table_layout, workers, unseen)
    else:
        structure, dataset = model, as_data(data, None, workers)
    if lacking := [name for name in structure.parents if name not in dataset.variables]:
        raise DbnkitError(
            f"{dataset.source} has no column {listing(lacking)}, and a score needs every variable. "
            "Check the names; to judge a network with hidden variables, evaluate it."
        )
    dataset = dataset.select(structure.parents)
    inputs = {}
    if isinstance(model, Network) and has_words(dataset):
        inputs = {name: model[name] for name in model if name != WORD and not model[name].static}
    options = Options(
        score=score, ess=ess, score_settings=settings, inputs=inputs, seed=seed, workers=workers
    )
    dataset, options = placed(dataset, options)
    if _has_gaps(dataset, options):
        dataset = _completed(structure, dataset, options)
    return score_complete(structure, dataset, options)


def _completed(structure: Structure, data: Data, options: Options) -> Data:
    from dbnkit.learning.families import network_to_fit
    from dbnkit.learning.structural_em import completed, completed_under

    if has_words(data):
        return completed(data, options, Job(data, options))
    tell("Some cells are empty. The score is that of the data with values drawn for them.")
    blank = network_to_fit(structure, Options().scorer(data, structure.lags, 0))
    return completed_under(blank, data, options)
