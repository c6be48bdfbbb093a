"""How well a language model predicts a text."""

from functools import cached_property

import attrs
import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.variable import WORD
from dbnkit.language.context import text_log_probs
from dbnkit.language.corpus import conform_text
from dbnkit.language.word_model import WordModel
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.workers import Workers


@attrs.frozen(eq=False)
class TextEvaluation:
    """The fit of the words, given their context. Sentence ends and `<unk>` are tokens too.

    Perplexities compare only between models with one vocabulary.
    """

    log_likelihood: float
    perplexity: float
    perplexity_known: float
    """The perplexity of the tokens other than `<unk>`."""
    tokens: int
    unknown: int
    sentences: int
    log_probs: Floats = attrs.field(repr=False)
    """Each step's, in the order of `data`."""
    data: Dataset = attrs.field(repr=False)

    @cached_property
    def sentence_log_probs(self) -> Floats:
        """Each sentence's log probability, in the order of the input."""
        totals = np.add.reduceat(self.log_probs, self.data.offsets[:-1])
        return totals if self.data.rows is None else totals[np.argsort(self.data.rows)]

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A row for each token, in the order of the input. Sentences and positions count from 1."""
        data = self.data
        ranks = (
            np.arange(self.sentences) if data.rows is None else np.argsort(np.argsort(data.rows))
        )
        vocabulary = pl.Series(list(map(str, data.variable(WORD).labels)))
        columns = {
            "sentence": np.repeat(ranks + 1, data.lengths),
            "position": data.positions + 1,
            WORD: vocabulary.gather(data.columns[WORD]),
            "log_prob": self.log_probs,
        }
        return pl.DataFrame(columns).sort("sentence", maintain_order=True)


def evaluate_text(network: Network, data: DataSource, workers: Workers = None) -> TextEvaluation:
    """The perplexity of a text, with unknown context and factors summed out."""
    model = WordModel(network)
    data = conform_text(model, data)
    log_probs = text_log_probs(model, data, workers)
    known = data.columns[WORD] != model.unknown_code
    with np.errstate(over="ignore"):
        return TextEvaluation(
            log_likelihood=float(log_probs.sum()),
            perplexity=float(np.exp(-log_probs.mean())),
            perplexity_known=float(np.exp(-log_probs[known].mean())),
            tokens=data.step_count,
            unknown=data.step_count - int(known.sum()),
            sentences=data.sequence_count,
            log_probs=log_probs,
            data=data,
        )
