import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.formats.models import load, save
from dbnkit.inference.queries import log_likelihood, sequence_log_likelihoods, viterbi
from dbnkit.learning.fit import fit
from dbnkit.network.automaton import Automaton
from dbnkit.network.compose import compose
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.errors import DbnkitError

RUNS = {"p": "A", "q": "B", "r": "A"}


def random_automaton(rng):
    moves = {"p": "pqr", "q": "qr", "r": "pr"}
    rows = {a: dict(zip(to, rng.dirichlet([1] * len(to)), strict=True)) for a, to in moves.items()}
    return Automaton(rows, start={"p": 0.8, "q": 0.2}, final="r", submodels=RUNS)


def path_probability(automaton, path, moves=None):
    """`moves` says after which steps the automaton moves; by default, after all."""
    weight = automaton.start.get(path[0], 0) * automaton.final.get(path[-1], 0)
    for t, (a, b) in enumerate(itertools.pairwise(path)):
        weight *= automaton.transitions[a].get(b, 0) if moves is None or moves[t] else a == b
    return weight


def submodel(rng, name="h", states=(0, 1), done=False):
    size = len(states)
    hidden = Table(
        rng.dirichlet([1] * size, size),
        parents=f"{name}[-1]",
        initial=rng.dirichlet([1] * size),
        states=states,
    )
    tables = {child: Table(rng.dirichlet([1, 1], size), parents=name) for child in ["x", "done"]}
    return Network({name: hidden, "x": tables["x"], **({"done": tables["done"]} if done else {})})


def given_submodels(submodels, names, symbols, moves, restart):
    """P(symbols | which submodel runs when), summed over every value of the hidden variables."""
    networks = [submodels[name] for name in names]
    hidden = [next(iter(network)) for network in networks]
    total = 0
    for values in itertools.product(*(n[h].states for n, h in zip(networks, hidden, strict=True))):
        weight = 1
        for t, network in enumerate(networks):
            table = network[hidden[t]]
            code = table.states.index(values[t])
            carried = t and hidden[t - 1] == hidden[t] and values[t - 1] in table.states
            if restart and t and (names[t - 1] != names[t] if moves is None else moves[t - 1]):
                carried = False
            row = table.cells[table.states.index(values[t - 1])] if carried else table.initial.cells
            weight *= row[code] * network["x"].cells[code, symbols[t]]
            if moves is not None:
                weight *= network["done"].cells[code, moves[t]]
        total += weight
    return total


@settings(max_examples=3)
@given(st.integers(0, 999))
@pytest.mark.filterwarnings("ignore:The network cannot produce")
def test_proposition_1_an_assignment_has_the_probability_of_its_path(seed):
    automaton = random_automaton(np.random.default_rng(seed))
    network = compose(dict.fromkeys("AB", Network({"x": Table([1.0])})), automaton)
    paths = list(itertools.product("pqr", repeat=4))
    data = Dataset.from_arrays({"stage": np.ravel(paths)}, [4] * len(paths))
    expected = [path_probability(automaton, path) for path in paths]
    assert 0 in expected
    assert np.exp(sequence_log_likelihoods(network, data)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("restart", [[], ["h"]])
@pytest.mark.parametrize("done", [False, True])
@pytest.mark.parametrize("second", [{}, {"name": "g", "states": "uvw"}, {"states": (2, 1)}])
def test_proposition_2_the_composite_sums_over_paths_and_submodels(second, done, restart):
    rng = np.random.default_rng(len(second))
    second = second | {"states": tuple(second.get("states", (0, 1)))}
    automaton, symbols = random_automaton(rng), [0, 1, 1, 0]
    submodels = {"A": submodel(rng, done=done), "B": submodel(rng, done=done, **second)}
    restart = restart and sorted({next(iter(network)) for network in submodels.values()})
    endings = [(*moves, 1) for moves in itertools.product([0, 1], repeat=3)] if done else [None]
    expected = sum(
        weight * given_submodels(submodels, [RUNS[s] for s in path], symbols, moves, restart)
        for path, moves in itertools.product(itertools.product("pqr", repeat=4), endings)
        if (weight := path_probability(automaton, path, moves))
    )
    network = compose(submodels, automaton, restart=restart)
    found = log_likelihood(network, Dataset.from_arrays({"x": symbols}))
    assert found == pytest.approx(np.log(expected), abs=1e-9)


def test_each_sequence_follows_its_own_automaton():
    rng = np.random.default_rng(0)
    submodels = {name: submodel(rng, done=True) for name in "AB"}
    line = Automaton({"B": "A"}, start="B", final="A")
    automata = {"loop": random_automaton(rng), "line": line}
    network = compose(submodels, automata | {"line": "B A"}, by="plan")
    symbols = [1, 0, 0, 1, 1]
    data = Dataset.from_arrays({"x": symbols * 2}, [5, 5], static={"plan": list(automata)})
    alone = Dataset.from_arrays({"x": symbols})
    expected = [log_likelihood(compose(submodels, each), alone) for each in automata.values()]
    assert sequence_log_likelihoods(network, data) == pytest.approx(expected)


@pytest.mark.parametrize("suffix", ["dbn", "toml"])
def test_submodels_are_learned_from_transcripts_and_then_decode_without_them(tmp_path, suffix):
    means = {"a": 0.0, "b": 3.0, "c": 6.0}
    truth = {name: Network({"x": Gaussian(mean, 1)}) for name, mean in means.items()}
    transcripts = ["a b c", "c a", "b a c b"] * 30
    drawn = sample_dataset(compose(truth, transcripts), 90, given={"transcript": transcripts})
    blank = compose(dict.fromkeys(means, Network({"x": Gaussian()})), transcripts)
    save(blank, tmp_path / f"blank.{suffix}")
    fitted = fit(load(tmp_path / f"blank.{suffix}"), drawn.select(["transcript", "x"]))
    assert [b.mean.item() for b in fitted["x"].branches] == pytest.approx([0, 3, 6], abs=0.15)
    assert fitted["done"].cells[:, 1] == pytest.approx(0.1, abs=0.03)
    anything = Automaton(dict.fromkeys(means, tuple(means)), start=tuple(means))
    found = viterbi(compose(fitted, anything), drawn.select("x"))["submodel"]
    assert np.mean(found == drawn.variables["submodel"].decode(drawn.columns["submodel"])) > 0.95


@pytest.mark.filterwarnings("ignore:The data leaves")
def test_a_submodel_keeps_one_set_of_parameters_wherever_it_is_used():
    rng = np.random.default_rng(3)
    submodels = {"A": submodel(rng), "B": submodel(rng, "g")}
    network = compose(submodels, random_automaton(rng))
    fitted = fit(network, sample_dataset(network, 30, length=12).select("x"), iterations=4)
    first, entering = (
        next(leaf for leaf in stage.leaves() if leaf.tie)
        for stage in (fitted["h"].initial, fitted["h"])
    )
    assert np.array_equal(first.cells, entering.cells)
    assert not np.array_equal(first.cells[:2], submodels["A"]["h"].initial.cells)
    assert len(fitted["x"].branches) == 2
    assert np.diff(fitted.history.fit.objective).min() > 0


def test_mistakes_are_named():
    heat = {"heat": Network({"x": Gaussian()})}
    with pytest.raises(DbnkitError, match=r"no submodel 'haet'\. Did you mean 'heat'"):
        compose(heat, ["heat haet"])
    with pytest.raises(DbnkitError, match=r"row 'a' sums to 0\.5"):
        Automaton({"a": {"a": 0.5}}, start="a")
    with pytest.raises(DbnkitError, match="No path"):
        Automaton({"a": "a", "b": "b"}, start="a", final="b")
    with pytest.raises(DbnkitError, match="'cool' lacks 'x'"):
        compose(heat | {"cool": Network({"y": Gaussian()})}, ["heat cool"])
