"""The training schedule: from a flat start to the network that a description asks for.

Each round fits the distributions to the frames' labels, and labels them anew by their best paths.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from operator import methodcaller, or_
from typing import Any, Protocol

import attrs
import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.data.vocabulary import code_counts
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import listing
from dbnkit.runtime.progress import stage, tell
from dbnkit.runtime.workers import Workers
from dbnkit.speech import estimation
from dbnkit.speech.acoustic_model import AcousticModel, Mixtures, Stream
from dbnkit.speech.description import PHONE_STATE, TRANSITION, Description
from dbnkit.speech.features import band_selections, delta_projections
from dbnkit.speech.flat_start import flat_start
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.material import Maps, Material, Materials, Outlook, View, by_clip
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.starts import first_labels
from dbnkit.speech.structure import learn_tying, worthwhile
from dbnkit.speech.tying import Tying
from dbnkit.structure.node import Node, as_nodes

EARLY_COMPONENTS = (1, 1, 2, 2, 4)
LATE_COMPONENTS = (4, 8, 8)
ADAPTATION_ROUNDS = 2

# All that a round leaves for the next, besides the model that labels the frames.
_PROGRESS = ("rounds", "projections", "transforms", "tyings", "mixtures", "families")


class Snapshot(Protocol):
    """Where training keeps its progress. `job` is a checksum of all that decides the result."""

    def read(self, job: str) -> Mapping[str, Any] | None: ...

    def write(self, job: str, progress: Mapping[str, Any]) -> None: ...


@attrs.define(slots=False)
class Trainer:
    """The state of training. It begins with one sound for each phone state, and no hidden chain."""

    corpus: Materials
    outlook: Outlook
    front_end: FrontEnd
    description: Description
    seed: int
    workers: Workers
    """Those of this machine."""
    rounds: int = attrs.field(default=0, init=False)
    projections: dict[str, Array] = attrs.field(init=False)
    transforms: dict[str, Maps] = attrs.field(factory=dict, init=False)
    tyings: dict[str, Tying] = attrs.field(init=False)
    mixtures: dict[str, Mixtures] = attrs.field(factory=dict, init=False)
    """The latest of each observed variable, from which the next ones grow."""
    families: Mapping[str, Sequence[Node]] = attrs.field(init=False)

    def run(self, snapshot: Snapshot | None) -> tuple[AcousticModel, AcousticModel | None]:
        """The model for anyone, and the one for adapted speakers if there is to be one."""
        rounds: list[Callable[[], AcousticModel]] = [
            self._start,
            *(partial(self._model, components) for components in EARLY_COMPONENTS),
            partial(self._structured, LATE_COMPONENTS[0]),
            *(partial(self._model, components) for components in LATE_COMPONENTS[1:]),
        ]
        self._change("normalised", self.front_end)
        if snapshot and (progress := snapshot.read(self._job)):
            for name in _PROGRESS:
                setattr(self, name, progress[name])
            self._observe()
            self._change("aligned", progress["model"])
        with stage("Training", total=len(rounds) + 2) as advance:
            advance(self.rounds)
            for take in rounds[self.rounds :]:
                model = take()
                self.rounds += 1
                if snapshot:
                    progress = {name: getattr(self, name) for name in _PROGRESS}
                    snapshot.write(self._job, {"model": model, **progress})
                self._change("aligned", model)
                advance(1)
            self._adapt()
            second = self._model() if any(self.transforms.values()) else None
            advance(1)
            self._change("for_anyone", self.front_end)
            return self._model(), second

    @cached_property
    def _job(self) -> str:
        clips: list[bytes] = by_clip(self.corpus, Material.checksums)
        settings = repr((self.description, self.seed)).encode()
        return hashlib.sha256(b"".join([settings, *clips])).hexdigest()

    def _change(self, method: str, *arguments: object) -> None:
        """Replace each portion by what this method of `Material` makes of it."""
        self.corpus = self.corpus.keep(methodcaller(method, *arguments))

    def _observe(self) -> None:
        pairs = self.projections.items()
        self._change("viewed", {n: View(each, self.transforms.get(n, {})) for n, each in pairs})

    def _start(self) -> AcousticModel:
        deltas, phones = delta_projections(self.front_end.bands), self.outlook.phones
        self.projections = dict(zip(self.description.observed, deltas, strict=True))
        self.tyings = dict.fromkeys(self.projections, Tying(len(phones) * STATES_PER_PHONE))
        self.families = {TRANSITION: as_nodes(PHONE_STATE)}
        self._observe()
        return flat_start(self.corpus, phones, self.projections, self.seed, self.workers)

    def _structured(self, components: int) -> AcousticModel:
        """A model with the other variables, and with the tyings and maps that they lead to."""
        description = self.description
        self._label_other_variables()
        parents = {name: [n.name for n in o.parents] for name, o in description.observed.items()}
        if description.learn_parents:
            columns = [each.name for each in self.outlook.columns]
            parents = {name: list(dict.fromkeys(own + columns)) for name, own in parents.items()}
        self._tie(parents)
        if description.projection:
            self._project()
        self._adapt()
        if description.projection or description.adaptation:
            self._tie(parents)
        if description.learn_parents:
            costs = {
                name: estimation.code_length(self.corpus, name, hidden.parents)
                for name, hidden in description.hidden.items()
            }
            self._tie({name: worthwhile(tying, costs) for name, tying in self.tyings.items()})
            for name, tying in self.tyings.items():
                tell(f"The parents of '{name}' are {listing([*PHONE_STATE, *tying.gains], 99)}.")
        self.families = self._families_in_use()
        if description.projection or any(tying.splits for tying in self.tyings.values()):
            self.mixtures.clear()
        return self._model(components)

    def _label_other_variables(self) -> None:
        for variable in self.outlook.columns:
            commonest = int(self.corpus.total(partial(_code_counts, variable)).argmax())
            self._change("with_label", variable, partial(_filled, variable, commonest))
        description = self.description
        for name, hidden in description.hidden.items():
            children = (c for c in description.observed if Node(name) in description.families[c])
            codes = first_labels(hidden, self.corpus, next(children, next(iter(self.tyings))))
            self._change("with_label", Variable(name, hidden.labels, static=hidden.static), codes)

    def _tie(self, parents: Mapping[str, Sequence[str]]) -> None:
        self.tyings = {name: learn_tying(self.corpus, name, parents[name]) for name in self.tyings}

    def _project(self) -> None:
        selections = band_selections(self.front_end.bands)
        for (name, tying), selection in zip(self.tyings.items(), selections, strict=True):
            size = self.projections[name].shape[1]
            self.projections[name] = estimation.projection(self.corpus, tying, selection, size)
        self._observe()

    def _adapt(self) -> None:
        """Move each speaker towards the sounds, and the sounds towards the moved speakers."""
        for name, tying in self.tyings.items() if self.description.adaptation else ():
            for _ in range(ADAPTATION_ROUNDS):
                self._change("adapted", name, tying, estimation.outline(self.corpus, name, tying))
            self.transforms[name] = self.corpus.total(methodcaller("maps", name), or_)

    def _families_in_use(self) -> dict[str, Sequence[Node]]:
        """The phone transition, and the variables that it or a sound depends on."""
        known = dict(self.description.families)
        known |= {each.name: () for each in self.outlook.columns}
        waiting = [TRANSITION, *(name for tying in self.tyings.values() for name in tying.gains)]
        families: dict[str, Sequence[Node]] = {}
        while waiting:
            if (name := waiting.pop()) in known and name not in families:
                families[name] = known[name]
                waiting += [node.name for node in known[name]]
        return families

    def _model(self, components: int | None = None) -> AcousticModel:
        corpus, streams = self.corpus, {}
        for name, tying in self.tyings.items():
            most, start = self.description.observed[name].components, self.mixtures.get(name)
            self.mixtures[name] = estimation.mixtures(
                corpus, name, tying, start, min(components or most, most), self.workers
            )
            streams[name] = Stream(self.projections[name], tying, self.mixtures[name])
        chains = {name: estimation.chain(corpus, name, p) for name, p in self.families.items()}
        return AcousticModel(self.outlook.phones, streams, chains)


def _code_counts(column: Variable, material: Material) -> Array:
    return code_counts(material.known().columns[column.name], column.size)


def _filled(column: Variable, code: int, material: Material) -> Array:
    codes = material.known().columns[column.name]
    return np.where(codes >= 0, codes, code)
