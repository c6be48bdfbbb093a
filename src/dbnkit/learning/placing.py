"""Where a search counts: on shards if it can, and otherwise on this machine."""

import attrs

from dbnkit.data.sharding import dealt_out
from dbnkit.data.shards import Data, Shards, byte_count, gap_names, gathered
from dbnkit.learning.options import Options
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers, at_home, is_cluster, kept_home

SMALL_BYTES = 250_000_000
"""In less data, one machine counts a family in about the time that it takes to ask a cluster."""


def placed(data: Data, options: Options) -> tuple[Data, Options]:
    """The data to count, and the options with the workers that are left to this machine."""
    workers = options.workers
    if not (isinstance(data, Shards) or is_cluster(workers)):
        return data, options
    if (job := _local_job(data, options)) is None:
        data = dealt_out(data, workers)
    elif isinstance(data, Shards):
        data = gathered(data, job)
    else:
        workers = kept_home(workers, job)
    return data, attrs.evolve(options, workers=at_home(workers))


def placed_for_samples(data: Data, options: Options) -> tuple[Data, Workers]:
    """The data to resample, and who takes whole samples. Large data's are counted on shards."""
    workers = data.parts.workers if isinstance(data, Shards) else options.workers
    if job := _local_job(data, options):
        return gathered(data, job), workers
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


def _local_job(data: Data, options: Options) -> str | None:
    """What, if anything, makes a search or a score need all the data on one machine."""
    if data.layout.shape == "sentences":
        return "Choosing or scoring the arcs of a language model"
    if options.hidden or options.hidden_static:
        return "A search with hidden variables"
    if gap_names(data):
        return "Choosing or scoring arcs from data with empty cells"
    return None
