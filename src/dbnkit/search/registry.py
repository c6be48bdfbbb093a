"""The searches, by name."""

from functools import partial
from typing import TYPE_CHECKING, Any

from dbnkit.runtime.registry import check_settings, registered

if TYPE_CHECKING:
    from dbnkit.search.base import Search

SEARCHES = {
    "auto": "dbnkit.search.auto:search",
    "hc": "dbnkit.search.hc:search",
    "tabu": "dbnkit.search.tabu:search",
    "k2": "dbnkit.search.k2:search",
    "greedy": "dbnkit.search.greedy:search",
    "ga": "dbnkit.search.ga:search",
    "pso": "dbnkit.search.pso:search",
    "metropolis": "dbnkit.search.metropolis:search",
    "exact": "dbnkit.search.exact:search",
    "pc": "dbnkit.search.pc:search",
    "ic": "dbnkit.search.ic:search",
}


def make_search(name: str, /, **settings: Any) -> "Search":
    search = registered("search", name, SEARCHES)
    check_settings(f"the search '{name}'", search, settings)
    return partial(search, **settings)
