import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dbnkit
from dbnkit.experiments import factored, searches
from dbnkit.experiments.languages import NETWORKS, language

LANGUAGE = Path(__file__).parents[2] / "examples" / "language.toml"


def verdict(results, words):
    (claim,) = [claim for claim in results.claims if words in claim.text]
    return claim.confirmed


def test_the_languages_are_fifteen_different_networks_of_two_to_four_variables():
    networks = [language(number, np.random.default_rng(0)) for number in NETWORKS]
    assert len({frozenset(network.arcs) for network in networks}) == 15
    assert {len(network.variables) for network in networks} == {2, 3, 4}


def test_metrics_writes_its_tables_plots_and_verdict(run):
    result = run("reproduce", "metrics", "--quick", "-o", "out", "--json")
    claims = {claim["text"]: claim["confirmed"] for claim in json.loads(result.stdout)["claims"]}
    assert claims["Equivalent networks tie under `mdl`."]
    assert claims["Equivalent networks differ under `bse`."]

    page = Path("out/verdict.md").read_text()
    assert page.count("**Not confirmed**") == list(claims.values()).count(False)
    assert Path("out/sentences.png").read_bytes().startswith(b"\x89PNG")
    rows = pl.read_csv("out/sentences.csv")
    assert (rows["directed"] <= rows["kept"]).all()
    assert rows.filter(score="auto", sentences=5000)["shd"].mean() < 0.5


def test_constraints_keep_the_word_from_being_a_parent_of_its_context(tmp_path):
    tables = dbnkit.reproduce("constraints", tmp_path, quick=True).tables
    from_word = tables["sentences"].filter(pl.col("arcs").str.contains("word ->"))
    assert from_word["constrained"].unique().to_list() == [False]
    assert tables["bigrams"].filter(score="auto")["shd"].sum() == 0


def test_one_chain_is_its_own_flat_model(tmp_path):
    results = dbnkit.reproduce("factored", tmp_path, quick=True)
    assert verdict(results, "With one chain")
    assert results.summary.filter(chains=3, steps=100)["likelihood_ratio"].item() < 1


def test_the_corpus_trials_stand_beside_the_default(tmp_path):
    corpus = dbnkit.to_frame(dbnkit.sample(dbnkit.load(LANGUAGE), 1500))
    results = dbnkit.reproduce("corpus", tmp_path, quick=True, data=corpus, text="text")
    parents = dict(results.summary.select("model", "parents of the word").rows())
    perplexity = dict(results.summary.select("model", "perplexity").rows())
    assert parents["bigram"] == "word[-1]"
    assert parents["trial 3"].count(",") >= 1
    assert perplexity["default"] < 0.9 * perplexity["bigram"]


@pytest.mark.parametrize("name", ["corpus", "digits"])
def test_an_experiment_on_real_data_asks_for_it(run, name):
    result = run("reproduce", name, "-o", "out")
    assert result.exit_code == 2
    assert "--data" in result.stderr


@pytest.mark.parametrize(("swarm", "confirmed"), [(5, True), (20, False)])
def test_a_verdict_follows_the_measurements(swarm, confirmed):
    runs = {"variables": 3, "search": ["ga", "pso"], "optimal": [True, confirmed]}
    rows = pl.DataFrame(runs | {"iterations": [10, swarm], "structures": [5, swarm]})
    assert [claim.confirmed for claim in searches._claims(rows)] == [confirmed] * 3


def test_the_flat_model_has_caught_up_only_once_it_stays_close():
    rows = pl.DataFrame({"steps": [10, 100, 1000], "likelihood_ratio": [1.0, 0.9, 0.995]})
    assert factored._steps_to_catch_up(rows) == 1000
    assert factored._steps_to_catch_up(rows[:2]) == np.inf
