"""The options of structure learning."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from dbnkit.counting.columns import has_words
from dbnkit.counting.sharded import columns_of
from dbnkit.data.shards import Data
from dbnkit.data.variable import WORD
from dbnkit.distributions.base import Distribution
from dbnkit.runtime.errors import DbnkitError, check_whole
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.limits import MAX_LAG
from dbnkit.runtime.workers import Workers
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.registry import make_score
from dbnkit.structure.candidates import Candidates
from dbnkit.structure.constraints import ANY, Constraints, as_arcs
from dbnkit.structure.knowledge import Knowledge
from dbnkit.structure.node import Arc, Node, as_nodes, longest_lag

TEXT_LAGS = 4
# The default is the longest of these lags that leaves this share of the transitions to learn from.
LAGS_AND_SHARES = ((3, 0.85), (2, 0.5))


@attrs.frozen(kw_only=True)
class Options:
    """`learn_structure` says what each means."""

    score: str = "auto"
    search: str = "auto"
    lags: int | None = None
    max_parents: int | None = None
    require: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    forbid: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    knowledge: Knowledge | None = None
    ess: float | None = None
    score_settings: Mapping[str, Any] = attrs.field(factory=dict)
    search_settings: Mapping[str, Any] = attrs.field(factory=dict)
    hidden: Mapping[str, int] = attrs.field(factory=dict)
    hidden_static: Mapping[str, int] = attrs.field(factory=dict)
    inputs: Mapping[str, Distribution] = attrs.field(factory=dict, repr=False)
    seed: int = 0
    # A snapshot belongs to the options that are shown, so these may differ when it is resumed.
    workers: Workers = attrs.field(default=None, repr=False)
    time_limit: float | None = attrs.field(default=None, repr=False)
    snapshot: PathLike | None = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        for name in ("lags", "max_parents", "seed"):
            if (number := getattr(self, name)) is not None:
                check_whole(**{name: number})
        if self.lags is not None and self.lags > MAX_LAG:
            raise DbnkitError(f"The lags may be at most {MAX_LAG}, not {self.lags}.")
        if self.time_limit is not None and not self.time_limit >= 0:
            raise DbnkitError(f"The time limit is a number of seconds, not {self.time_limit}.")

    def lags_for(self, data: Data) -> int:
        """How far back the search looks."""
        parents = as_nodes(parent for parent, _ in self.require)
        asked = max(longest_lag(parents), self.knowledge.lags if self.knowledge else 0)
        lags = max(asked, _default_lags(data, self.seed)) if self.lags is None else self.lags
        if lags and not has_words(data) and lags >= (longest := data.lengths.max()):
            advice = "Lower the lags."
            if longest == 1:
                advice = "Name the column that holds the sequence (--sequence) or time (--time)."
            raise DbnkitError(f"No sequence is long enough to look {lags} back. {advice}")
        return lags

    def scorer(self, data: Data, lags: int, first: int, stop: int | None = None) -> FamilyScore:
        """The chosen score, on the steps at these positions."""
        summaries = [name for name, given in self.inputs.items() if not given.parents]
        columns = columns_of(
            data, lags, first, stop, inputs=self.inputs, summaries=summaries, workers=self.workers
        )
        settings = dict(self.score_settings) | ({} if self.ess is None else {"ess": self.ess})
        return make_score(self.score, columns, self.seed, **settings)

    def constraints(self, candidates: Candidates) -> Constraints:
        """The knowledge and the single options, together."""
        # A hidden variable can carry its own past, and each further lag multiplies the states.
        distant = [
            (str(Node(name, lag)), ANY)
            for name in self.hidden
            for lag in range(2, candidates.lags + 1)
        ]
        forbid = (*self.forbid, *distant)
        if not self.knowledge:
            return Constraints(require=self.require, forbid=forbid, max_parents=self.max_parents)
        # The knowledge can name the reason why a required arc is forbidden.
        require = self.knowledge.require + self.require
        known = attrs.evolve(self.knowledge, require=require).constraints(candidates)
        limits = [each for each in (self.max_parents, known.max_parents) if each is not None]
        return attrs.evolve(
            known, forbid=(*known.forbid, *forbid), max_parents=min(limits, default=None)
        )


def _default_lags(data: Data, seed: int) -> int:
    if has_words(data):
        from dbnkit.scores.backoff import useful_lags

        return useful_lags(data, WORD, TEXT_LAGS, seed)
    transitions = data.step_count - data.sequence_count
    if not transitions or all(variable.static for variable in data.variables.values()):
        return 0
    for lags, share in LAGS_AND_SHARES:
        if np.maximum(data.lengths - lags, 0).sum() >= share * transitions:
            return lags
    return 1
