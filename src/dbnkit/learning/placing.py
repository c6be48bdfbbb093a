"""Where a search counts: on shards if it can, and otherwise on this machine."""

import attrs

from dbnkit.data.sharding import dealt_out
from dbnkit.data.shards import Data, Shards, gathered
from dbnkit.learning.gibbs import find_gaps
from dbnkit.learning.options import Options
from dbnkit.runtime.workers import at_home, is_cluster, kept_home


def placed(data: Data, options: Options) -> tuple[Data, Options]:
    """The data to count, and the options with the workers that are left to this machine."""
    workers = options.workers
    if not (isinstance(data, Shards) or is_cluster(workers)):
        return data, options
    if (job := local_job(data, options)) is None:
        data = dealt_out(data, workers)
    elif isinstance(data, Shards):
        data = gathered(data, job)
    else:
        workers = kept_home(workers, job)
    return data, attrs.evolve(options, workers=at_home(workers))


def local_job(data: Data, options: Options) -> str | None:
    """What, if anything, makes a search or a score need all the data on one machine."""
    if data.layout.shape == "sentences":
        return "Choosing or scoring the arcs of a language model"
    if options.hidden or options.hidden_static:
        return "A search with hidden variables"
    if data.gaps if isinstance(data, Shards) else find_gaps(data):
        return "Choosing or scoring arcs from data with empty cells"
    return None
