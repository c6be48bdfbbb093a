"""The distribution of the next word."""

import numpy as np

from dbnkit.data.variable import SENTENCE_END, SENTENCE_START, UNSEEN
from dbnkit.language.context import report_unknowns
from dbnkit.language.scorer import Scorer
from dbnkit.language.states import follow
from dbnkit.language.word_model import Given
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, listing, warn
from dbnkit.runtime.progress import tell


def predict(
    network: Network, text: str = "", given: Given | None = None, *, top: int | None = None
) -> dict[str, float]:
    """The probability of each word to follow `text`, the likeliest first; with `top`, that many.

    `text` is a sentence's beginning. Earlier sentences of its group may come before it, each
    ending in `</s>`. Context that is not `given` is summed out.
    """
    if top is not None and top < 1:
        raise DbnkitError(f"Ask for at least one word, not {top}.")
    scorer = Scorer(network, given)
    words = [word.decode(errors="replace") for word in text.encode(errors="replace").split()]
    state = beginning = scorer.start()
    for word in words:
        if word != SENTENCE_START:
            # For so few words, the tables that `score` builds would not pay.
            _, [state] = follow(scorer.model, [state], [scorer.model.code_of(word)])
        elif state is not beginning:
            raise DbnkitError(f"'{SENTENCE_START}' may only begin a sentence. Remove it.")
        if word == SENTENCE_END:
            state = beginning = scorer.start(after=state)
    _report(scorer, words, given)
    probabilities = scorer.distribution(state)
    likeliest = np.argsort(-probabilities, kind="stable")[:top]
    return {scorer.vocabulary[code]: float(probabilities[code]) for code in likeliest}


def _report(scorer: Scorer, words: list[str], given: Given | None) -> None:
    model = scorer.model
    context = model.encode_context(given)
    for name in (name for name, code in context.items() if code == UNSEEN):
        warn(
            f"Training never met this value of '{name}', so it says nothing about the word. "
            f"The model knows {listing(model.network.variables[name].labels)}."
        )
    report_unknowns(model, [name for name in model.contexts if name not in context], model.factors)
    if unknown := [word for word in words if word not in model.codes and word != SENTENCE_START]:
        tell(f"Read as <unk>, since the vocabulary lacks them: {listing(dict.fromkeys(unknown))}.")
