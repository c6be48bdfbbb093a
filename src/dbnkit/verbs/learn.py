"""Learning a network, and fitting one."""

from collections.abc import Iterable
from typing import Any

from dbnkit.data.read import DataSource, as_dataset
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError


def learn(data: DataSource, *, derive: Iterable[str] = (), **options: Any) -> Network:
    """Learn a network's structure and parameters. A path or a frame is read as independent rows.

    The options are those of `learn_structure`. For a text, `derive` may name "classes" and
    "cache": further variables that the search may give the word as parents.
    """
    dataset = as_dataset(data)
    if dataset.layout.shape == "sentences":
        from dbnkit.language.learn import learn_language_model

        return learn_language_model(dataset, derive=derive, **options)
    if derive:
        raise DbnkitError("Variables are derived from words. Name the sentences with --text.")
    from dbnkit.learning.learn import learn_network

    return learn_network(dataset, **options)
