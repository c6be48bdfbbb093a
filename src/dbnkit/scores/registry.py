"""The scores, by name."""

from typing import TYPE_CHECKING, Any

from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.registry import check_settings, registered, setting_names

if TYPE_CHECKING:
    from dbnkit.counting.columns import Columns
    from dbnkit.scores.base import FamilyScore

SCORES = {
    "auto": "dbnkit.scores.auto:Auto",
    "bic": "dbnkit.scores.bic:Bic",
    "aic": "dbnkit.scores.aic:Aic",
    "mdl": "dbnkit.scores.mdl:Mdl",
    "mdl-local": "dbnkit.scores.mdl_local:MdlLocal",
    "k2": "dbnkit.scores.k2:K2",
    "bse": "dbnkit.scores.k2:K2",
    "bde": "dbnkit.scores.bde:Bde",
    "mml": "dbnkit.scores.mml:Mml",
    "bge": "dbnkit.scores.bge:Bge",
    "bcge": "dbnkit.scores.bcge:Bcge",
    "perplexity": "dbnkit.scores.perplexity:Perplexity",
    "modified-perplexity": "dbnkit.scores.perplexity:ModifiedPerplexity",
}


def make_score(name: str, columns: "Columns", seed: int = 0, /, **settings: Any) -> "FamilyScore":
    """The score of this name, if it suits the variables. It gets the `seed` if it takes one."""
    kind = registered("score", name, SCORES)
    check_settings(f"the score '{name}'", kind, settings)
    continuous = columns.candidates.continuous
    for sort, suits in (("continuous", kind.continuous), ("discrete", kind.discrete)):
        candidates = () if suits else columns.candidates.names
        if names := [n for n in candidates if (n in continuous) == (sort == "continuous")]:
            raise DbnkitError(
                f"The score '{name}' cannot score {sort} variables, such as {listing(names)}. "
                "Use 'auto', 'bic' or 'bcge', or say which columns are discrete or continuous."
            )
    if "seed" in setting_names(kind):
        settings.setdefault("seed", seed)
    score: FamilyScore = kind(columns, **settings)
    return score
