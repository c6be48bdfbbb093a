"""Learning the artificial languages back, and counting the arcs as the thesis does."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.experiments.frame import Setup
from dbnkit.experiments.languages import NETWORKS, WORDS, language
from dbnkit.learning.structure import learn_structure
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.progress import listening, silent, stage
from dbnkit.structure.equivalence import compare
from dbnkit.structure.knowledge import Knowledge

THESIS_SCORES = ("mdl", "bse", "perplexity", "modified-perplexity")
SENTENCES = (10, 50, 100, 500, 1000, 5000, 10_000, 50_000, 100_000)
COUNTS = ("true", "learned", "kept", "directed")


class Trial(NamedTuple):
    """One corpus. A network's tables are the same in all its trials."""

    network: int
    sentences: int
    trial: int
    words: int = WORDS

    def draw(self, seed: int) -> tuple[Network, Dataset]:
        """The language, and a corpus whose columns are shuffled, lest their order decide ties."""
        truth = language(self.network, np.random.default_rng([seed, self.network]), self.words)
        rng = np.random.default_rng([seed, *self])
        data = sample_dataset(truth, self.sentences, seed=int(rng.integers(2**31)))
        return truth, data.select(rng.permutation(list(truth)).tolist())


def grid(setup: Setup, trials: int) -> list[Trial]:
    """Every network at every size of corpus."""
    if setup.quick:
        return [Trial(*each) for each in product((1, 2, 12), (10, 100, 5000), range(2))]
    return [Trial(*each) for each in product(NETWORKS, SENTENCES, range(trials))]


def recovered(
    trials: Sequence[Trial], setup: Setup, knowledge: Knowledge | None = None
) -> pl.DataFrame:
    """A row for each trial and score. The search is exact, as the thesis made sure its GA was."""
    rows = []
    with stage("Learning artificial languages", len(trials)) as advance:
        for trial in trials:
            truth, data = trial.draw(setup.seed)
            found = arc_counts(truth, data, "exact", knowledge=knowledge, seed=trial.trial)
            rows += [trial._asdict() | row for row in found]
            advance(1)
    return pl.DataFrame(rows)


def arc_counts(
    truth: Network, data: Dataset, search: str, **options: Any
) -> Iterator[dict[str, Any]]:
    """How each of the thesis's scores does with this search, and how the defaults do."""
    for score, its_search in (*product(THESIS_SCORES, [search]), ("auto", "auto")):
        with listening(silent):
            found = learn_structure(data, score=score, search=its_search, workers=1, **options)
        comparison = compare(truth, found)
        yield {
            "score": score,
            "true": len(truth.arcs),
            "learned": len(found.arcs),
            "kept": len(comparison.kept) + len(comparison.reversed),
            "directed": len(comparison.kept),
            "shd": comparison.shd,
            "arcs": ", ".join(f"{parent} -> {child}" for parent, child in found.arcs),
        }
