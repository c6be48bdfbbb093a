"""The plain n-gram that comes nearest to a richer language model."""

from collections.abc import Collection, Iterator, Sequence

import attrs
import numpy as np

from dbnkit.counting.rows import distinct_rows
from dbnkit.data.cases import Cases
from dbnkit.data.read import DataSource
from dbnkit.data.variable import START, UNSEEN, WORD, Label
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior, Tabular
from dbnkit.distributions.smoothing.listing import Ngrams, list_ngrams
from dbnkit.distributions.smoothing.path import FittedPath
from dbnkit.language.corpus import conform_text
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.generation import sample_sentences
from dbnkit.language.histories import history_log_probs
from dbnkit.language.word_model import Given, WordModel, earlier_words, is_plain_ngram
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.structure.node import Node, longest_lag

_LONGEST = 6  # KenLM, as it is usually built, reads no more.
_LONGEST_DRAWN = 3
_MOST_ENUMERATED = 5_000_000
_SENTENCES_TO_COUNT = 100_000
_SENTENCES_TO_COMPARE = 2_000
_PARAMETERS_PER_SENTENCE = 20
_WORDLIKE_SHARE = 0.1


@attrs.frozen
class PerplexityCost:
    """The perplexities of a model and of its nearest n-gram, on the text that `source` names."""

    model: float
    ngram: float
    source: str

    def __str__(self) -> str:
        return (
            f"Perplexity on {self.source}: {self.model:.2f} for the model, {self.ngram:.2f} for "
            f"the n-gram ({self.ngram / self.model - 1:+.1%})."
        )


def as_ngram(levels: Sequence[Ngrams], vocabulary: Sequence[Label]) -> Backoff:
    return Backoff.from_ngrams(levels, parents=earlier_words(len(levels) - 1), states=vocabulary)


def nearest_ngram(
    network: Network, given: Given | None = None, order: int | None = None
) -> Network:
    """A plain n-gram for the `given` context, by default as long as the model's own.

    The n-grams that training met get the model's probabilities, and each history's other words
    share what is left as the shorter history has it. A small table lists every n-gram. For a model
    with neither, such as an HMM, the n-grams of sentences drawn from it are counted.
    """
    model = WordModel(network)
    _require_seen(model, given)
    if order is not None and order < 1:
        raise DbnkitError(f"An n-gram's order is at least 1, not {order}.")
    if is_plain_ngram(network) and (order is None or order > longest_lag(model.memory)):
        word = network[WORD]
    elif grams := _ngrams_to_list(model, given, order or _LONGEST):
        word = _listed(model, grams, given)
    else:
        text = sample_sentences(network, _SENTENCES_TO_COUNT, given)
        parents = earlier_words((order or max(3, longest_lag(model.memory) + 1)) - 1)
        word = Backoff(parents=parents).estimate(Cases(text, WORD, parents), Prior())
    return Network({WORD: word}, layout=network.table_layout)


def perplexity_cost(
    network: Network, ngram: Network, given: Given | None = None, data: DataSource | None = None
) -> PerplexityCost:
    """Compare a model with its n-gram, on `data` or else on sentences drawn from the model.

    The model is told the `given` context, and no other.
    """
    model = WordModel(network)
    if data is None:
        text = sample_sentences(network, _SENTENCES_TO_COMPARE, given, seed=1)
        source = f"{text.sequence_count:,} sentences drawn from the model"
        text = attrs.evolve(text, groups=np.arange(text.sequence_count))
    else:
        text = conform_text(model, data)
        source = text.source
    text = told = text.select([WORD])
    for name, code in model.encode_context(given).items():
        told = told.with_column(network.variables[name], np.full(told.sequence_count, code))
    perplexities = evaluate_text(network, told).perplexity, evaluate_text(ngram, text).perplexity
    return PerplexityCost(*perplexities, source)


def _require_seen(model: WordModel, given: Given | None) -> None:
    for name, code in model.encode_context(given).items():
        if code == UNSEEN:
            labels = map(str, model.network.variables[name].labels)
            raise unknown_name("value", str((given or {})[name]), labels, f"'{name}'")


def _ngrams_to_list(model: WordModel, given: Given | None, order: int) -> list[Integers]:
    """For each order, rows of a word and then the earlier ones. Empty if they must be counted."""
    word, size = model.network[WORD], model.size(WORD)
    if isinstance(word, Backoff) and word.initial is None:
        found = [rows for rows in _met_in_training(model, word) if rows.shape[1] <= order]
        if any(node.lag and node.name != WORD for node in model.memory):
            longest = min(order, longest_lag(model.memory) + 1, _LONGEST_DRAWN)
            count = min(word.parameter_count // _PARAMETERS_PER_SENTENCE, _SENTENCES_TO_COUNT)
            found += _drawn(model, given, longest, max(count, _SENTENCES_TO_COMPARE))
    else:
        longest = max(longest_lag(model.memory), next(word.stages()).first) + 1
        if model.factors or longest > order or (size + 1) ** longest > _MOST_ENUMERATED:
            return []
        found = [_every_ngram(size, model.end_code, length) for length in range(1, longest + 1)]
    found.append(np.arange(size, dtype=np.int32)[:, None])

    levels: list[Integers] = []
    for length in range(max(rows.shape[1] for rows in found), 0, -1):
        parts = [rows for rows in found if rows.shape[1] == length]
        if levels:  # A listed n-gram's history and its tail must be listed too.
            parts += [levels[0][:, :-1], levels[0][levels[0][:, 1] != START, 1:]]
        levels.insert(0, distinct_rows(np.concatenate(parts))[0])
    return levels


def _met_in_training(model: WordModel, word: Backoff) -> Iterator[Integers]:
    """The n-grams of the path that looks at the most words in a row.

    Where a lemma has taken a word's place on a path, the lemma's commonest word stands for it.
    """
    usual = _usual_words(model)
    paths = [each for each in word.components if isinstance(each, FittedPath)]
    reaches = {path: _places(path.parents, usual) for path in paths if not len(path.classes)}
    if not reaches:
        return
    path = max(reaches, key=lambda path: (len(reaches[path]), path.parameter_count))
    levels, places = list_ngrams(path.trie, len(path.parents)), reaches[path]
    for count in range(1, len(places) + 1):
        grams = levels[max(places[:count]) + 1].grams
        earlier = [usual[path.parents[place].name][grams[:, place]] for place in places[:count]]
        rows = np.column_stack([grams[:, -1], *earlier])
        yield rows[(rows[:, :-1] >= 0).all(axis=1) & (rows[:, -1] != UNSEEN)]


def _usual_words(model: WordModel) -> dict[str, Integers]:
    """For the word, and each factor with nearly as many values: every value's commonest word."""
    words = np.arange(model.size(WORD), dtype=np.int32)
    usual = {WORD: words}
    for name in model.factors:
        factor = model.network[name]
        fine = model.size(name) >= _WORDLIKE_SHARE * len(words)
        if fine and isinstance(factor, Tabular) and factor.parents == (Node(WORD),):
            owners, values, _ = factor.outcomes([words], len(words))
            usual[name] = np.full(model.size(name), UNSEEN, dtype=np.int32)
            # Words come from the commonest, but for the unknown word, which is the last resort.
            order = np.lexsort((-owners, owners != model.unknown_code))
            usual[name][values[order]] = owners[order]
    return {name: np.r_[codes, START:0].astype(np.int32) for name, codes in usual.items()}


def _drawn(model: WordModel, given: Given | None, order: int, count: int) -> Iterator[Integers]:
    """N-grams of drawn sentences. Classes and factors make likely many that training never met."""
    text = sample_sentences(model.network, count, given)
    rows = np.column_stack([text.aligned(Node(WORD, lag)) for lag in range(order)]).astype(np.int32)
    for length in range(2, order + 1):
        yield rows[rows[:, length - 2] != START, :length]


def _places(parents: Sequence[Node], names: Collection[str]) -> list[int]:
    """Where on a path one of `names` tells the last word, the one before, and so on."""
    places: list[int] = []
    while found := [node for name in names if (node := Node(name, len(places) + 1)) in parents]:
        places.append(parents.index(found[0]))
    return places


def _every_ngram(size: int, end: int, length: int) -> Integers:
    rows = np.indices((size,) * length, dtype=np.int32).reshape(length, -1).T
    if length > 1:
        rows[rows[:, -1] == end, -1] = START
    return rows[(rows[:, 1:] != end).all(axis=1)]  # type: ignore[no-any-return]


def _listed(model: WordModel, grams: list[Integers], given: Given | None) -> Backoff:
    states, levels = model.network.variable(WORD).labels, list[Ngrams]()
    for rows in grams:
        words, histories = rows[:, 0], rows[:, 1:]
        probabilities = np.exp(history_log_probs(model.network, histories, words, given))
        contexts, context_of_row = distinct_rows(histories)
        weights: Floats = np.ones(1)
        if levels:
            shorter = np.exp(as_ngram(levels, states).log_prob(words, list(histories.T[:-1])))
            left, room = (1 - np.bincount(context_of_row, p) for p in (probabilities, shorter))
            weights = np.divide(left.clip(0), room, out=np.zeros(len(room)), where=room > 1e-12)
        levels.append(Ngrams(contexts, weights, np.roll(rows, -1, axis=1), probabilities))
    return as_ngram(levels, states)
