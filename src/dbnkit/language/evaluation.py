"""How well a language model predicts a text."""

from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.sharding import prepared
from dbnkit.data.shards import Data, LedIn, gathered, with_lead_in, workers_within
from dbnkit.data.variable import WORD
from dbnkit.distributions.smoothing.cache import WINDOW
from dbnkit.language.context import text_log_probs
from dbnkit.language.corpus import conform_text, sentence_numbers
from dbnkit.language.word_model import WordModel
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.spread import Spread
from dbnkit.runtime.workers import Workers


class _Scored(NamedTuple):
    """A part of a text. The sums are the log-likelihood, that of known words, and their number."""

    log_probs: Floats
    sums: Floats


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
    _text: Data = attrs.field(repr=False)
    _parts: Spread[_Scored] = attrs.field(repr=False)

    @property
    def data(self) -> Dataset:
        return gathered(self._text, "Listing the words")

    @cached_property
    def log_probs(self) -> Floats:
        """Each step's, in the order of `data`."""
        return np.concatenate(list(self._parts.map(attrgetter("log_probs"))))

    @cached_property
    def sentence_log_probs(self) -> Floats:
        """Each sentence's log probability, in the order of the input."""
        totals = np.add.reduceat(self.log_probs, self.data.offsets[:-1])
        return totals[np.argsort(sentence_numbers(self.data))]

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A row for each token, in the order of the input. Sentences and positions count from 1."""
        data = self.data
        vocabulary = pl.Series(list(map(str, data.variable(WORD).labels)))
        columns = {
            "sentence": np.repeat(sentence_numbers(data), data.lengths),
            "position": data.positions + 1,
            WORD: vocabulary.gather(data.columns[WORD]),
            "log_prob": self.log_probs,
        }
        return pl.DataFrame(columns).sort("sentence", maintain_order=True)


def evaluate_text(network: Network, data: DataSource, workers: Workers = None) -> TextEvaluation:
    """The perplexity of a text, with unknown context and factors summed out."""
    model = WordModel(network)
    text = prepared(data, partial(conform_text, model), list(network), workers)
    parts = with_lead_in(text, WINDOW * model.has_cache).keep(
        partial(_scored, model, workers_within(text, workers))
    )
    total, of_known, known = parts.total(attrgetter("sums"))
    with np.errstate(over="ignore"):
        return TextEvaluation(
            log_likelihood=float(total),
            perplexity=float(np.exp(-total / text.step_count)),
            perplexity_known=float(np.exp(-of_known / known)),
            tokens=text.step_count,
            unknown=text.step_count - int(known),
            sentences=text.sequence_count,
            text=text,
            parts=parts,
        )


def _scored(model: WordModel, workers: Workers, part: LedIn) -> _Scored:
    log_probs = text_log_probs(model, part.data, workers)[part.lead :]
    known = part.data.columns[WORD][part.lead :] != model.unknown_code
    sums = log_probs.sum(), log_probs.sum(where=known), np.count_nonzero(known)
    return _Scored(log_probs, np.array(sums))
