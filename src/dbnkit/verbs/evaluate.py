"""How well a network predicts new data."""

from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Unseen
from dbnkit.data.sharding import conform_data
from dbnkit.data.shards import (
    Data,
    first_sequences,
    identifiers,
    parts_of,
    sequence_names,
    workers_within,
)
from dbnkit.formats.models import as_network
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.spread import Spread
from dbnkit.runtime.workers import Workers
from dbnkit.verbs.steps import step_frame

if TYPE_CHECKING:
    from dbnkit.language.evaluation import TextEvaluation


class _Scored(NamedTuple):
    """A part of the data: each step's log probability, their sum, and the impossible sequences."""

    log_probs: Floats
    total: float
    impossible: Integers


@attrs.frozen(eq=False)
class Evaluation:
    """The fit of everything observed. `impossible` names the sequences of probability zero."""

    log_likelihood: float
    perplexity: float
    """Of a step: the exponential of minus the log-likelihood per step."""
    impossible: tuple[str, ...]
    data: Data = attrs.field(repr=False)
    _parts: Spread[_Scored] = attrs.field(repr=False)

    @cached_property
    def log_probs(self) -> Floats:
        """Each step's, given the past, in the order of `data`."""
        return np.concatenate(list(self._parts.map(attrgetter("log_probs"))))

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A row for each step, in the order of the input."""
        return step_frame(identifiers(self.data), [pl.Series("log_prob", self.log_probs)])


def evaluate(
    network: Network | PathLike,
    data: DataSource,
    *,
    unseen: Unseen = "error",
    beam: float | None = None,
    workers: Workers = None,
) -> "Evaluation | TextEvaluation":
    """The log-likelihood and perplexity of new data; for a text, of its words given their context.

    A label that training never met is an error, or with `unseen="missing"` is summed out. In a
    text, a new word is `<unk>` and a new context value backs off.
    """
    network = as_network(network)
    network.require_parameters()
    if network.models_text:
        from dbnkit.language.evaluation import evaluate_text

        return evaluate_text(network, data, workers)
    dataset = conform_data(data, network.variables, network.table_layout, workers, unseen)
    task = partial(_scored, network, beam, workers_within(dataset, workers))
    parts = parts_of(dataset).keep_each([partial(task, each) for each in first_sequences(dataset)])
    totals, impossible = zip(*parts.map(attrgetter("total", "impossible")), strict=True)
    with np.errstate(over="ignore"):
        perplexity = float(np.exp(-sum(totals) / dataset.step_count))
    names = sequence_names(dataset, np.concatenate(impossible))
    return Evaluation(sum(totals), perplexity, names, dataset, parts)


def _scored(
    network: Network, beam: float | None, workers: Workers, first: int, data: Dataset
) -> _Scored:
    from dbnkit.inference.queries import step_log_probs

    log_probs = step_log_probs(network, data, beam=beam, workers=workers)
    impossible = np.flatnonzero(np.isneginf(np.add.reduceat(log_probs, data.offsets[:-1])))
    return _Scored(log_probs, float(log_probs.sum()), first + impossible)
