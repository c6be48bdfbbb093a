"""Re-ranking a recogniser's n-best lists with a language model."""

import math

import attrs
import numpy as np
import polars as pl

from dbnkit.data.table import TableSource
from dbnkit.language.nbest import ACOUSTIC, ID, TEXT, NBest, read_nbest
from dbnkit.language.word_error import WordError
from dbnkit.language.word_model import WordModel
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers

DEFAULT_WEIGHT = 10.0

# Recognisers scale their scores in every way, so the weights that are tried span six decades.
_WEIGHTS = np.append(0, np.logspace(-3, 3, 61))
_PENALTIES_PER_WEIGHT = np.linspace(-8, 8, 33)


@attrs.frozen(eq=False)
class Rescoring:
    """Hypotheses ranked by `acoustic + weight * language - penalty * words`.

    The word errors are None where the lists have no references.
    """

    weight: float
    penalty: float
    ranked: pl.DataFrame = attrs.field(repr=False)
    """Every hypothesis: `id`, `text`, `acoustic`, `language`, `score` and `rank`, from 1."""
    word_error: WordError | None
    first_pass_error: WordError | None
    """That of each list's first hypothesis."""
    oracle_error: WordError | None
    """The least that any choice from the lists could give."""
    development_error: WordError | None

    @property
    def best(self) -> pl.DataFrame:
        """Each utterance's best hypothesis."""
        return self.ranked.filter(pl.col("rank") == 1).drop("rank")


def rescore(
    network: Network,
    nbest: TableSource,
    *,
    development: TableSource | None = None,
    weight: float | None = None,
    penalty: float | None = None,
    workers: Workers = None,
) -> Rescoring:
    """Re-rank n-best lists: a row for each hypothesis, with `id`, `text` and `acoustic`.

    `acoustic` is a natural log-likelihood. A `reference` column gives word errors, and others give
    context. The language model's `weight` and the `penalty` for each word, where not given, are
    those with the fewest errors on the `development` lists.
    """
    if not all(math.isfinite(each or 0) for each in (weight, penalty)) or (weight or 0) < 0:
        raise DbnkitError("The weight and the penalty must be finite, and the weight not negative.")
    model = WordModel(network)
    lists, development_error = read_nbest(model, nbest, workers), None
    if development is not None:
        tuning = read_nbest(model, development, workers)
        weight, penalty = _tune(tuning, weight, penalty)
        development_error = tuning.error(tuning.best(tuning.scores(weight, penalty)))
    elif weight is None:
        tell(
            f"The language model's weight is {DEFAULT_WEIGHT:g}; a development list would tune it."
        )
    weight, penalty = DEFAULT_WEIGHT if weight is None else weight, penalty or 0.0

    scores = lists.scores(weight, penalty)
    order = np.lexsort((-scores, lists.utterances))
    ranked = lists.table.select(
        ID, TEXT, pl.Series(ACOUSTIC, lists.acoustic), language=lists.language, score=scores
    )[order].with_columns(rank=np.arange(len(order)) - lists.starts[lists.utterances] + 1)
    return Rescoring(
        weight,
        penalty,
        ranked,
        word_error=lists.error(lists.best(scores)),
        first_pass_error=lists.error(lists.starts),
        oracle_error=None if lists.edits is None else lists.error(lists.best(-lists.errors)),
        development_error=development_error,
    )


def _tune(lists: NBest, weight: float | None, penalty: float | None) -> tuple[float, float]:
    """The pair with the fewest errors; among equals, the one whose neighbours do best."""
    weights = _WEIGHTS[:, None] if weight is None else np.array([[weight]])
    penalties = np.where(weights > 0, weights, 1) * _PENALTIES_PER_WEIGHT
    weights, penalties = np.broadcast_arrays(weights, penalties if penalty is None else penalty)
    errors = np.array(
        [
            lists.errors[lists.best(lists.scores(*pair))].sum()
            for pair in zip(weights.flat, penalties.flat, strict=True)
        ]
    ).reshape(weights.shape)
    distances = np.abs(np.log1p(weights) - math.log1p(DEFAULT_WEIGHT)) + np.abs(penalties)
    best = np.lexsort((distances.ravel(), _neighbourhood_sums(errors).ravel(), errors.ravel()))[0]
    return float(weights.flat[best]), float(penalties.flat[best])


def _neighbourhood_sums(grid: Floats) -> Floats:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(grid, 2, mode="edge"), (5, 5))
    return np.asarray(windows.sum(axis=(2, 3)))
