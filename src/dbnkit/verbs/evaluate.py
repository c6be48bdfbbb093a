"""How well a network predicts new data."""

from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
import polars as pl

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Unseen
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.workers import Workers
from dbnkit.verbs.steps import step_frame

if TYPE_CHECKING:
    from dbnkit.language.evaluation import TextEvaluation


@attrs.frozen(eq=False)
class Evaluation:
    """The fit of everything observed. `impossible` names the sequences of probability zero."""

    log_likelihood: float
    perplexity: float
    """Of a step: the exponential of minus the log-likelihood per step."""
    impossible: tuple[str, ...]
    log_probs: Floats = attrs.field(repr=False)
    """Each step's, given the past, in the order of `data`."""
    data: Dataset = attrs.field(repr=False)

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A row for each step, in the order of the input."""
        return step_frame(self.data, [pl.Series("log_prob", self.log_probs)])


def evaluate(
    network: Network,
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
    network.require_parameters()
    if network.models_text:
        from dbnkit.language.evaluation import evaluate_text

        return evaluate_text(network, data, workers)
    from dbnkit.inference.queries import step_log_probs

    dataset = conform(data, network.variables, network.table_layout, unseen=unseen)
    log_probs = step_log_probs(network, dataset, beam=beam, workers=workers)
    impossible = np.flatnonzero(np.isneginf(np.add.reduceat(log_probs, dataset.offsets[:-1])))
    with np.errstate(over="ignore"):
        perplexity = float(np.exp(-log_probs.mean()))
    names = tuple(map(dataset.sequence_name, impossible))
    return Evaluation(float(log_probs.sum()), perplexity, names, log_probs, dataset)
