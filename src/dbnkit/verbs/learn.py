"""Learning a network or a structure, and scoring one."""

from collections.abc import Iterable
from typing import Any

from dbnkit.data.read import DataSource
from dbnkit.data.sharding import as_data
from dbnkit.formats.knowledge import as_knowledge
from dbnkit.formats.models import as_network
from dbnkit.learning import structure
from dbnkit.learning.scoring import Scores
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.structure.knowledge import Knowledge
from dbnkit.structure.structure import Structure


def learn(
    data: DataSource,
    *,
    derive: Iterable[str] = (),
    knowledge: Knowledge | PathLike | None = None,
    **options: Any,
) -> Network:
    """Learn a network's structure and parameters. A path or a frame is read as independent rows.

    The options are those of `learn_structure`, and `bootstrap`: how many resamples give each arc's
    confidence. For a text, `derive` may name "classes" and "cache", which are further variables
    that the search may give the word as parents.
    """
    dataset = as_data(data, None, options.get("workers"))
    options["knowledge"] = as_knowledge(knowledge)
    if dataset.layout.shape == "sentences":
        from dbnkit.language.learn import learn_language_model

        return learn_language_model(dataset, derive=derive, **options)
    if derive:
        raise DbnkitError("Variables are derived from words. Name the sentences with --text.")
    from dbnkit.learning.learn import learn_network

    return learn_network(dataset, **options)


def learn_structure(
    data: DataSource, *, knowledge: Knowledge | PathLike | None = None, **options: Any
) -> Structure:
    """Learn the arcs, without parameters. The result's `history.search` says how that went.

    `score` and `search` are names, both "auto" by default. `score_settings` and `search_settings`
    hold their settings, and `ess` is that of "bde". `lags` is how many steps back a parent may
    lie. `require` and `forbid` list arcs, as "a -> b" or ("a", "b"); `max_parents` limits every
    family; `knowledge`, a value or a file, says more. `hidden` and `hidden_static` map the names
    of variables that the data lacks to their numbers of states.

    Ctrl-C, or `time_limit` seconds, stops the search with the best structure so far. With a
    `snapshot` file, the same call carries on from there. One `seed` gives one result, whatever
    the `workers`.
    """
    return structure.learn_structure(data, knowledge=as_knowledge(knowledge), **options)


def score(
    model: Structure | Network | PathLike, data: DataSource, score: str = "auto", **settings: Any
) -> Scores:
    """The score of a structure, or of a network's, in all and by variable. Higher is better.

    The `settings` are `seed`, `workers`, and the score's own, such as `ess`.
    """
    if not isinstance(model, Structure):
        model = as_network(model)
    if isinstance(model, Network) and model.models_text:
        from dbnkit.language.corpus import training_text

        data = training_text(model, data, settings.get("workers"))
    return structure.score(model, data, score, **settings)
