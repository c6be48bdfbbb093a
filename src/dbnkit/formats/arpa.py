"""ARPA back-off n-gram files. Their logs are base 10, and -99 stands for probability zero."""

from pathlib import Path

import numpy as np
import polars as pl

from dbnkit.data.layout import Layout
from dbnkit.data.read import DataSource
from dbnkit.data.variable import SENTENCE_START, START, UNSEEN, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.formats.arpa_parser import LOG_ZERO, parse_arpa
from dbnkit.language.nearest import PerplexityCost, as_ngram, nearest_ngram, perplexity_cost
from dbnkit.language.word_model import Given
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, replacing, writable_file
from dbnkit.runtime.progress import tell


def read_arpa(path: PathLike) -> Network:
    """The language model in an ARPA file. Without `<unk>`, unknown words are impossible."""
    vocabulary, levels = parse_arpa(path)
    return Network({WORD: as_ngram(levels, vocabulary)}, layout=Layout(text="text"))


def write_arpa(
    network: Network,
    path: PathLike,
    given: Given | None = None,
    *,
    order: int | None = None,
    data: DataSource | None = None,
) -> PerplexityCost | None:
    """Write a plain n-gram exactly, and any other model as its `nearest_ngram`.

    What the latter costs is measured on `data`, or else on sentences drawn from the model.
    """
    writable_file(path)
    ngram, cost = nearest_ngram(network, given, order), None
    if ngram[WORD] is not network[WORD] or data is not None:
        cost = perplexity_cost(network, ngram, given, data)
        tell(str(cost))
    word = ngram[WORD]
    assert isinstance(word, Backoff)
    _write(word, Path(path))
    return cost


def _write(word: Backoff, path: Path) -> None:
    spellings = _spellings(word, path)
    sections = _sections(word)
    with replacing(path) as draft, draft.open("wb") as file:
        counts = [f"ngram {order}={len(rows)}\n" for order, rows in enumerate(sections, 1)]
        file.write(f"\\data\\\n{''.join(counts)}".encode())
        for order, rows in enumerate(sections, 1):
            file.write(f"\n\\{order}-grams:\n".encode())
            words = [pl.lit(spellings).gather(pl.col(name) - START) for name in _places(order)]
            numbers = ["log_prob", *["backoff"] * (order < len(sections))]
            lines = rows.select(numbers[0], pl.concat_str(words, separator=" "), *numbers[1:])
            lines.write_csv(
                file, include_header=False, separator="\t", quote_style="never", float_precision=8
            )
        file.write(b"\n\\end\\\n")


def _spellings(word: Backoff, path: Path) -> pl.Series:
    """The words in the order of their codes, from START on."""
    words = pl.Series(WORD, list(map(str, word.states)))
    if len(unfit := words.filter(words.str.contains(r"^$|[ \t\r\n]|^<s>$"))):
        raise DbnkitError(f"Cannot write {path}: ARPA has no way to spell the word {unfit[0]!r}.")
    return pl.Series(WORD, [SENTENCE_START] * -START).append(words)


def _sections(word: Backoff) -> list[pl.DataFrame]:
    """Each order's rows, sorted. As KenLM demands, every context is itself listed."""
    levels = word.ngrams()
    sections: list[pl.DataFrame] = []
    for order in range(len(levels), 0, -1):
        places, level = _places(order), levels[order - 1]
        in_time = [*range(order - 2, -1, -1), order - 1]
        rows = _frame(level.grams[:, in_time], log_prob=np.minimum(_logs(level.probabilities), 0))
        needed = [_frame(np.r_[START, : len(word.states)][:, None])] if order == 1 else []
        if sections:
            longer = levels[order]
            weights = _frame(longer.contexts[:, ::-1], backoff=_logs(longer.weights))
            rows = rows.join(weights.filter(pl.col("backoff") != 0), places, "full", coalesce=True)
            needed.append(sections[0].select(places))
        for keys in needed:
            rows = rows.join(keys.unique(), places, "full", coalesce=True)
        sections.insert(0, _completed(word, rows.sort(places), places))
    # KenLM has no unigram models, but it takes a bigram model without bigrams.
    return sections if len(sections) > 1 else [*sections, sections[0].clear().with_columns(w1=0)]


def _completed(word: Backoff, rows: pl.DataFrame, places: list[str]) -> pl.DataFrame:
    """The rows, with what backing off gives in the place of each absent number."""
    absent = (rows["log_prob"].is_null() & (rows[places[-1]] != START)).arg_true()
    *earlier, values = rows[absent].select(places).to_numpy().T
    unknown = [np.full(len(values), UNSEEN)] * (len(word.parents) - len(earlier))
    found = _logs(np.exp(word.log_prob(values, [*earlier[::-1], *unknown])))
    return rows.with_columns(
        rows["log_prob"].scatter(absent, np.minimum(found, 0)).fill_null(LOG_ZERO),
        backoff=pl.col("backoff").fill_null(0) if "backoff" in rows.columns else pl.lit(0.0),
    )


def _places(order: int) -> list[str]:
    return [f"w{place}" for place in range(order)]


def _frame(words: Array, **numbers: Floats) -> pl.DataFrame:
    columns = dict(zip(_places(words.shape[1]), words.T.astype(np.int32, order="C"), strict=True))
    return pl.DataFrame(columns | numbers)


def _logs(amounts: Floats) -> Floats:
    return np.asarray(np.log10(amounts.clip(min=10.0**LOG_ZERO)))
