"""Drawing data from a network."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from dbnkit.data.dataset import Dataset
from dbnkit.formats.models import as_network
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.errors import check_whole
from dbnkit.runtime.files import PathLike


def sample(
    network: Network | PathLike,
    n: int,
    *,
    length: ArrayLike | None = None,
    given: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Dataset:
    """Draw `n` rows, sequences or sentences that agree with `given`. `to_frame` spells them out.

    `length` is one for all sequences, or one for each. Sentences, and the sequences of a composed
    network, otherwise end by themselves.
    """
    check_whole(seed=seed)
    network = as_network(network)
    if network.models_text and length is None:
        from dbnkit.language.generation import sample_sentences

        return sample_sentences(network, n, given, seed)
    return sample_dataset(network, n, length=length, given=given, seed=seed)
