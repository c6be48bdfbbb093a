"""Where a search counts, and where the bootstrap's samples are drawn."""

import attrs

from dbnkit.data.sharding import dealt_out
from dbnkit.data.shards import Data, Shards, byte_count
from dbnkit.learning.options import Options
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers, is_cluster

SMALL_BYTES = 250_000_000
"""In less data, one machine counts a family in about the time that it takes to ask a cluster."""


def placed(data: Data, options: Options) -> tuple[Data, Options]:
    """The data to count, and the options with the workers that are left to this machine."""
    if not is_cluster(options.workers):
        return data, options
    return dealt_out(data, options.workers), attrs.evolve(options, workers=None)


def placed_for_samples(data: Data, options: Options) -> tuple[Data, Workers]:
    """The data to resample, and who takes whole samples. Large data's are counted on shards."""
    workers = data.parts.workers if isinstance(data, Shards) else options.workers
    if byte_count(data) < SMALL_BYTES:
        return data.fetched() if isinstance(data, Shards) else data, workers
    data = dealt_out(data, workers)
    return data, 1 if isinstance(data, Shards) else workers


def note_small_search(data: Data) -> None:
    if (
        isinstance(data, Shards)
        and is_cluster(data.parts.workers)
        and byte_count(data) < SMALL_BYTES
    ):
        tell(
            "Every count is a request to the cluster. With data of this size, a search "
            "is quicker on one machine."
        )
