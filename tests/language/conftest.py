"""A small artificial corpus, and a model of every kind for it."""

import attrs
import numpy as np
import polars as pl
import pytest

from dbnkit.data.cases import Cases
from dbnkit.data.layout import Layout
from dbnkit.data.read import read
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior
from dbnkit.distributions.input import Input
from dbnkit.distributions.smoothing.cache import cache_column
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.distributions.tree import Tree
from dbnkit.formats.arpa import read_arpa, write_arpa
from dbnkit.language.learn import learn_language_model
from dbnkit.network.network import Network

WORDS = {"pets": ["cat", "dog", "fish"], "cars": ["van", "road", "fuel"]}
KINDS = ["unigram", "trigram", "witten-bell", "arpa", "context", "rich", "tagged", "table", "hmm"]
KINDS += ["tree", "switching"]


def make_calls(count, seed):
    rng = np.random.default_rng(seed)
    rows = []
    for call in range(count):
        topic = ["pets", "cars"][call % 2]
        nouns = [*WORDS[topic] * 3, *[rng.choice(WORDS[topic])] * 6, "cat", "van"]
        for _ in range(8):
            act = rng.choice(["ask", "tell"])
            words = ["is" if rng.random() < (0.8 if act == "ask" else 0.1) else "so"]
            for _ in range(rng.integers(3)):
                words += [rng.choice(["the", "a"]), rng.choice(nouns)]
            rows.append((f"c{call}", topic, str(act), " ".join(words)))
    return pl.DataFrame(rows, schema=["call", "topic", "act", "text"], orient="row")


@pytest.fixture(scope="session")
def calls():
    """Makes conversations whose topic lasts, and whose act changes from sentence to sentence."""
    return make_calls


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    data = read(make_calls(40, seed=0), text="text", group="call")
    vocabulary, words = data.variable("word").labels, data.columns["word"]
    size, rng = len(vocabulary), np.random.default_rng(1)
    nouns = np.isin(vocabulary, WORDS["pets"] + WORDS["cars"])

    kind = Deterministic(np.where(nouns, 2, np.arange(size) != 1), parents=["word"])
    tag = SparseTable(
        entries=[(word, value) for word in range(size) for value in (2 + nouns[word], 4)],
        probabilities=[0.7, 0.3] * size,
        parents=["word"],
        states=["<unk>", "</s>", "small", "noun", "other"],
    )
    cache = Input(states=vocabulary)
    data = data.with_column(kind.variable("kind"), kind.sample([words], len(words), rng))
    data = data.with_column(tag.variable("tag"), tag.sample([words], len(words), rng))
    data = data.with_column(cache.variable("cache"), cache_column(data))
    acts, topics = data.variable("act").labels, data.variable("topic").labels
    context = {
        "topic": Table([0.4, 0.6], states=topics, static=True),
        "act": Table([[0.3, 0.7], [0.6, 0.4]], parents=["topic"], states=acts, static=True),
    }

    def counted(*paths, **options):
        parents = dict.fromkeys(node for path in paths for node in path)
        blank = Backoff(parents=parents, paths=paths, **options)
        return blank.estimate(Cases(data, "word", blank.parents), Prior(), workers=1)

    def rows(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    trigram = ["word[-1]", "word[-2]"]
    topical = [trigram, ["word[-1]", "topic"], ["word[-1]", "act"]]
    first_word = Table(rows(2, size), parents=["act"], states=vocabulary)
    distributions = {
        "unigram": {"word": counted([])},
        "trigram": {"word": counted(trigram)},
        "witten-bell": {"word": counted(trigram, smoothing="witten-bell")},
        "context": context | {"word": counted(*topical)},
        "rich": context
        | {"kind": kind, "cache": cache}
        | {"word": counted(*topical, ["kind[-1]", "kind[-2]"], ["cache"])},
        "tagged": context
        | {"tag": tag, "word": counted(["tag[-1]", "topic", "word[-1]"], ["tag[-1]", "tag[-2]"])},
        "table": context
        | {
            "word": Table(
                rows(size, 2, size),
                parents=["word[-1]", "topic"],
                states=vocabulary,
                initial=first_word,
            )
        },
        "switching": context
        | {
            "word": Switching(
                {
                    "cars": Table(rows(size, size), parents=["word[-1]"], states=vocabulary),
                    "pets": Table(rows(size), states=vocabulary),
                },
                by="topic",
                initial=first_word,
            )
        },
        "hmm": context
        | {
            "tag": Table(
                rows(5, 2, 5), parents=["tag[-1]", "topic"], states=tag.states, initial=rows(5)
            ),
            "word": Table(rows(5, size), parents=["tag"], states=vocabulary),
        },
    }
    networks = {
        name: Network(each, layout=Layout(text="text", group="call"))
        for name, each in distributions.items()
    }
    for name, network in networks.items():
        networks[name] = attrs.evolve(
            network, per_group=("topic",) * ("topic" in network.variables)
        )
    path = tmp_path_factory.mktemp("models") / "trigram.arpa"
    write_arpa(networks["trigram"], path)
    tree = learn_language_model(data.select(["word", *context]), score="mdl-local", workers=1)
    assert isinstance(tree["word"], Tree)
    return networks | {"arpa": read_arpa(path), "tree": tree}


@pytest.fixture(params=KINDS)
def model(request, models):
    return models[request.param]
