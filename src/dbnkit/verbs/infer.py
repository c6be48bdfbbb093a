"""Hidden and missing values, as a table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, get_args

import attrs
import numpy as np
import polars as pl

from dbnkit.data.columns import part_names
from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Unseen
from dbnkit.data.variable import MISSING, Variable
from dbnkit.data.write import label_series
from dbnkit.formats.models import as_network
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError, unknown_name, warn
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.workers import Workers
from dbnkit.verbs.steps import sequence_frame, step_frame

Mode = Literal["filter", "smooth", "viterbi", "forecast"]

MOST_STATE_COLUMNS = 1_000


def infer(
    network: Network | PathLike,
    data: DataSource,
    mode: Mode = "smooth",
    *,
    variables: Iterable[str] | None = None,
    steps: int = 1,
    unseen: Unseen = "error",
    beam: float | None = None,
    workers: Workers = None,
) -> pl.DataFrame:
    """What `filter`, `smooth`, `viterbi` or `forecast` finds, as a table in the input's order.

    A discrete variable `v` has its likeliest label in column `v` and, except by Viterbi, each
    state's probability in `v=label` (past 1,000 states, only the likeliest's, in `P(v)`). A
    continuous one has its mean. A forecast has `steps` rows for each sequence. For a text, each
    sentence has a row, about its unknown context.
    """
    if mode not in get_args(Mode):
        raise unknown_name("mode", mode, get_args(Mode))
    if steps != 1 and mode != "forecast":
        warn(f"--steps counts only in a forecast, and the mode is '{mode}'.")
    network = as_network(network)
    network.require_parameters()
    if network.models_text:
        return _infer_context(network, data, mode, variables, workers)
    from dbnkit.inference import queries

    dataset = conform(data, network.variables, network.table_layout, unseen=unseen)
    if mode == "forecast":
        found = queries.forecast(
            network, dataset, variables, steps=steps, beam=beam, workers=workers
        )
        ahead = pl.Series("ahead", np.tile(np.arange(1, steps + 1), dataset.sequence_count))
        return sequence_frame(dataset, [ahead, *_columns(network, found)], repeats=steps)
    if mode == "viterbi":
        paths = queries.viterbi(network, dataset, variables, beam=beam, workers=workers)
        found = {**paths, **paths.codes}
    else:
        found = getattr(queries, mode)(network, dataset, variables, beam=beam, workers=workers)
    by_step = {name: _by_step(dataset, values) for name, values in found.items()}
    return step_frame(dataset, _columns(network, by_step))


def _infer_context(
    network: Network,
    data: DataSource,
    mode: Mode,
    variables: Iterable[str] | None,
    workers: Workers,
) -> pl.DataFrame:
    from dbnkit.language.context import context_posteriors
    from dbnkit.language.corpus import conform_text, sentence_numbers
    from dbnkit.language.word_model import WordModel

    if mode == "forecast":
        raise DbnkitError("To continue a sentence, use `predict` or `sample`.")
    dataset = conform_text(WordModel(network), data)
    found = context_posteriors(
        network, dataset, variables, smooth=mode != "filter", workers=workers
    )
    if mode == "viterbi":
        found = {name: values.argmax(axis=1) for name, values in found.items()}
    if dataset.sequence_names is None:
        layout = attrs.evolve(dataset.layout, sequence="sentence")
        dataset = attrs.evolve(dataset, layout=layout, sequence_names=sentence_numbers(dataset))
    return sequence_frame(dataset, _columns(network, found))


def _by_step(data: Dataset, values: Array) -> Array:
    return values if len(values) == data.step_count else np.repeat(values, data.lengths, axis=0)


def _columns(network: Network, found: Mapping[str, Array]) -> list[pl.Series]:
    if not found:
        raise DbnkitError(
            "Nothing is hidden or missing in this data. "
            "To infer a column, leave it out with --ignore."
        )
    return [c for name, values in found.items() for c in _spelled(network.variables[name], values)]


def _spelled(variable: Variable, values: Array) -> Iterator[pl.Series]:
    name = variable.name
    if not variable.discrete:
        yield from map(pl.Series, part_names(name, values.shape[1]), values.T)
    elif values.ndim == 1:
        yield label_series(variable, values)
    else:
        values = np.minimum(values, 1)  # Rounding leaves some a hair above.
        best = values.max(axis=1)
        yield label_series(variable, np.where(best > 0, values.argmax(axis=1), MISSING))
        if variable.size > MOST_STATE_COLUMNS:
            yield pl.Series(f"P({name})", best)
        else:
            yield from map(pl.Series, (f"{name}={label}" for label in variable.labels), values.T)
