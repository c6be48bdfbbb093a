"""The training schedule: from a flat start to the network that a description asks for.

Each round labels the frames by their best paths, and fits the distributions to those labels.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import listing
from dbnkit.runtime.progress import stage, tell
from dbnkit.speech import adaptation, estimation
from dbnkit.speech.acoustic_model import AcousticModel, Mixtures, Observations, Stream, projected
from dbnkit.speech.description import PHONE_STATE, TRANSITION, Description
from dbnkit.speech.features import band_selections, delta_projections
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.material import Material
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.starts import first_labels, is_speech
from dbnkit.speech.structure import folds, learn_tying, worthwhile
from dbnkit.speech.tying import Tying
from dbnkit.structure.node import Node, as_nodes

EARLY_COMPONENTS = (1, 1, 2, 2, 4)
LATE_COMPONENTS = (4, 8, 8)
ADAPTATION_ROUNDS = 2
ALONE_EVERY = 3


# All that a round leaves for the next. The rest follows from these and the material.
_PROGRESS = ("rounds", "projections", "transforms", "tyings", "mixtures", "families")


class Snapshot(Protocol):
    """Where training keeps its progress. `job` is a checksum of all that decides the result."""

    def read(self, job: str) -> Mapping[str, Any] | None: ...

    def write(self, job: str, progress: Mapping[str, Any]) -> None: ...


@attrs.define(slots=False)
class Trainer:
    """The state of training. It begins with one sound for each phone state, and no hidden chain."""

    material: Material
    front_end: FrontEnd
    description: Description
    seed: int
    rounds: int = attrs.field(default=0, init=False)
    projections: dict[str, Array] = attrs.field(init=False)
    transforms: dict[str, Array] = attrs.field(factory=dict, init=False)
    """Each talker's linear map, for the observed variables that have been adapted."""
    observations: dict[str, Array] = attrs.field(init=False)
    tyings: dict[str, Tying] = attrs.field(init=False)
    mixtures: dict[str, Mixtures] = attrs.field(factory=dict, init=False)
    """The latest of each observed variable, from which the next ones grow."""
    families: Mapping[str, Sequence[Node]] = attrs.field(init=False)
    labels: Dataset = attrs.field(init=False)

    def run(self, snapshot: Snapshot | None) -> tuple[AcousticModel, AcousticModel | None]:
        """The model for anyone, and the one for adapted speakers if there is to be one."""
        rounds: list[Callable[[], None]] = [
            self._start,
            *(partial(self._realign, components) for components in EARLY_COMPONENTS),
            self._add_structure,
            *(partial(self._realign, components) for components in LATE_COMPONENTS),
            self._adapt,
        ]
        if snapshot and (progress := snapshot.read(self._job)):
            self._restore(progress)
        with stage("Training", total=len(rounds) + 1) as advance:
            advance(self.rounds)
            for take in rounds[self.rounds :]:
                take()
                self.rounds += 1
                if snapshot:
                    snapshot.write(self._job, self._progress())
                advance(1)
            second = self._model(self.observations, self.labels) if self.transforms else None
            self.observations.clear()
            return self._model_for_anyone(), second

    @cached_property
    def cepstra(self) -> list[Array]:
        return self.front_end.cepstra(self.material.clips)

    @cached_property
    def _talkers(self) -> list[Integers]:
        return adaptation.steps_of_talkers(self.material.clips)

    @cached_property
    def _job(self) -> str:
        checksum = hashlib.sha256(repr((self.description, self.seed)).encode())
        for clip, words in zip(self.material.clips, self.material.transcripts, strict=True):
            utterance = clip.utterance
            checksum.update(repr((utterance.speaker, utterance.context, words)).encode())
            checksum.update(clip.energies.tobytes())
        return checksum.hexdigest()

    def _progress(self) -> dict[str, Any]:
        variables = [(v.name, v.labels, v.static) for v in self.labels.variables.values()]
        labels = variables, self.labels.columns, self.labels.offsets
        return {"labels": labels} | {name: getattr(self, name) for name in _PROGRESS}

    def _restore(self, progress: Mapping[str, Any]) -> None:
        for name in _PROGRESS:
            setattr(self, name, progress[name])
        listed, columns, offsets = progress["labels"]
        variables = {name: Variable(name, labels, static=static) for name, labels, static in listed}
        self.labels = Dataset(variables, columns, offsets)
        self.observations = self._observed(self.cepstra)
        for name, maps in self.transforms.items():
            adaptation.apply(maps, self.observations[name], self._talkers)

    def _start(self) -> None:
        deltas = delta_projections(self.front_end.bands)
        self.projections = dict(zip(self.description.observed, deltas, strict=True))
        self.observations = self._observed(self.cepstra)
        roots = len(self.material.phones) * STATES_PER_PHONE
        self.tyings = dict.fromkeys(self.projections, Tying(roots))
        self.families = {TRANSITION: as_nodes(PHONE_STATE)}
        model = self.material.flat_start(self.observations, self.projections, self.seed)
        self.labels = self.material.aligned(model, self.observations)

    def _realign(self, components: int) -> None:
        model = self._model(self.observations, self.labels, components)
        self.labels = self.material.aligned(model, self.observations)

    def _add_structure(self) -> None:
        description = self.description
        self._label_other_variables()
        parents = {name: [n.name for n in o.parents] for name, o in description.observed.items()}
        if description.learn_parents:
            columns = [each.name for each in self.material.columns]
            parents = {name: list(dict.fromkeys(own + columns)) for name, own in parents.items()}
        self._tie(parents)
        if description.projection:
            self._project()
        self._adapt()
        if description.projection or description.adaptation:
            self._tie(parents)
        if description.learn_parents:
            costs = {name: self._code_length(name) for name in description.hidden}
            self._tie({name: worthwhile(tying, costs) for name, tying in self.tyings.items()})
            for name, tying in self.tyings.items():
                tell(f"The parents of '{name}' are {listing([*PHONE_STATE, *tying.gains], 99)}.")
        self.families = self._families_in_use()
        if description.projection or any(tying.splits for tying in self.tyings.values()):
            self.mixtures.clear()

    def _label_other_variables(self) -> None:
        for variable in self.material.columns:
            codes = self.material.known.columns[variable.name]
            commonest = np.bincount(codes[codes >= 0]).argmax()
            self.labels = self.labels.with_column(variable, np.where(codes >= 0, codes, commonest))
        for name, hidden in self.description.hidden.items():
            children = (c for c in self.observations if Node(name) in self.description.families[c])
            frames = self.observations[next(children, next(iter(self.observations)))]
            self.labels = self.labels.with_column(
                Variable(name, hidden.labels, static=hidden.static),
                first_labels(hidden, self.labels, frames, self.material.clips),
            )

    def _tie(self, parents: Mapping[str, Sequence[str]]) -> None:
        fold = folds(self.material.clips)
        for name, frames in self.observations.items():
            self.tyings[name] = learn_tying(self.labels, frames, parents[name], fold)

    def _project(self) -> None:
        selections = band_selections(self.front_end.bands)
        for (name, tying), selection in zip(self.tyings.items(), selections, strict=True):
            sounds = estimation.sounds_of(self.labels, tying)
            size = self.projections[name].shape[1]
            self.projections[name] = estimation.projection(self.cepstra, selection, sounds, size)
        self.observations = self._observed(self.cepstra)

    def _adapt(self) -> None:
        """Move each speaker towards the sounds, and the sounds towards the moved speakers."""
        if not (self.description.adaptation and self._talkers):
            return
        speech, workers = is_speech(self.labels), self.material.workers
        for name, tying in self.tyings.items():
            sounds = estimation.sounds_of(self.labels, tying)
            for _ in range(ADAPTATION_ROUNDS):
                outline = estimation.gaussians(
                    self.observations.pop(name), sounds, tying.size
                ).outline
                frames = self.observations[name] = projected(self.cepstra, self.projections[name])
                maps = adaptation.transforms(
                    frames, sounds, speech, self._talkers, outline, workers
                )
                adaptation.apply(maps, frames, self._talkers)
            self.transforms[name] = maps

    def _code_length(self, name: str) -> float:
        """What a hidden variable's labels cost to state, in nats."""
        parents = self.description.families[name]
        cases = Cases(self.labels, name, parents, first=1)
        table = estimation.chain(self.labels, name, parents)
        return -float(table.log_prob(cases.values, cases.parents).sum())

    def _families_in_use(self) -> dict[str, Sequence[Node]]:
        """The phone transition, and the variables that it or a sound depends on."""
        known = dict(self.description.families)
        known |= {each.name: () for each in self.material.columns}
        waiting = [TRANSITION, *(name for tying in self.tyings.values() for name in tying.gains)]
        families: dict[str, Sequence[Node]] = {}
        while waiting:
            if (name := waiting.pop()) in known and name not in families:
                families[name] = known[name]
                waiting += [node.name for node in known[name]]
        return families

    def _model_for_anyone(self) -> AcousticModel:
        """A model of unadapted clips, some of them normalised without their speaker."""
        clips = self.material.clips
        mixed = list(self.cepstra)
        mixed[::ALONE_EVERY] = self.front_end.cepstra(clips[::ALONE_EVERY], alone=True)
        return self._model(self._observed(mixed), self.labels)

    def _observed(self, cepstra: Sequence[Array]) -> dict[str, Array]:
        return {name: projected(cepstra, each) for name, each in self.projections.items()}

    def _model(
        self, observations: Observations, labels: Dataset, components: int | None = None
    ) -> AcousticModel:
        streams = {}
        for name, tying in self.tyings.items():
            most = self.description.observed[name].components
            self.mixtures[name] = estimation.mixtures(
                observations[name],
                estimation.sounds_of(labels, tying),
                is_speech(labels),
                self.mixtures.get(name, tying.size),
                min(components or most, most),
                self.material.workers,
            )
            streams[name] = Stream(self.projections[name], tying, self.mixtures[name])
        chains = {name: estimation.chain(labels, name, p) for name, p in self.families.items()}
        return AcousticModel(self.material.phones, streams, chains)
