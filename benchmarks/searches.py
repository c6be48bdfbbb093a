"""The searches pc and exact, and the score mdl-local."""

import dbnkit
from benchmarks import generated_corpus
from benchmarks.dynamic_networks import generate_rows
from benchmarks.harness import Figures, timed
from benchmarks.standard_networks import Case
from dbnkit.structure.equivalence import cpdag

TESTED = [("child", 20_000), ("insurance", 20_000), ("alarm", 20_000), ("hailfinder", 20_000)]
TESTED += [("win95pts", 20_000), ("hepar2", 20_000), ("alarm", 2_000)]
WORDS = 1_000_000


def run():
    yield Figures(
        "pc beside bnlearn's pc.stable",
        "Both test at the level 0.01, on one core: with the G test, or for the Gaussian network "
        "with partial correlations. A cell has the CPU seconds, and the structural Hamming "
        "distance from the true equivalence class.",
        [_tested(case) for case in (*(Case.sampled(*each) for each in TESTED), _gaussian())],
    )
    yield Figures(
        "exact",
        "BIC on one core. A cell has the CPU seconds, the score less the true network's, and the "
        "structural Hamming distance.",
        [_proven(Case.sampled(*each)) for each in (("sachs", 5_000), ("child", 2_000))],
    )
    data = dbnkit.read(generated_corpus.generate(WORDS), text="text")
    yield Figures(
        "Description length with a large vocabulary",
        f"Hill climbing with two lags, on {WORDS:,} generated words of "
        f"{data.variables['word'].size:,} types. The true parents of the word are the previous "
        "word and the language; nothing is forced.",
        [_word_parents(data, score) for score in ("bic", "bde", "mdl", "mdl-local")],
    )


def _tested(case):
    own, peer = case.own("pc", repeats=2), case.bnlearn("pc.stable(data, alpha = 0.01)")
    true = cpdag(getattr(case.network, "structure", case.network))

    def cell(seconds, pattern):
        return f"{seconds:.3g}; {len({frozenset(arc) for arc in true ^ pattern})}"

    row = {"Case": case.name, "pc": cell(own.seconds, cpdag(case.structure(own)))}
    if peer is None:
        return row
    ratio = peer.seconds / own.seconds
    return row | {"pc.stable": cell(peer.seconds, set(peer.arcs)), "pc.stable / pc": ratio}


def _gaussian(variables=60, rows=5_000):
    data, arcs = generate_rows("gaussian", 1, variables=variables, rows=rows)
    return Case(f"{variables} Gaussians, {rows:,} rows", dbnkit.Structure.from_arcs(arcs), data)


def _proven(case):
    results = {search: case.own(search) for search in ("exact", "auto")}
    cells = {name: f"{each.seconds:.3g}; {case.judged(each)}" for name, each in results.items()}
    return {"Case": case.name, "Variables": len(case.data.variables)} | cells


def _word_parents(data, score):
    timing = timed(
        lambda: dbnkit.learn_structure(data, score=score, search="hc", lags=2, workers=1)
    )
    parents = ", ".join(map(str, timing.result.parents["word"])) or "none"
    return {"Score": score, "Parents of the word": parents, "CPU seconds": timing.cpu}
