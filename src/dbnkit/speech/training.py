"""The training schedule: from a flat start to the network that a description asks for.

Each round labels the frames by their best paths, and fits the distributions to those labels.
"""

from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.progress import stage, tell
from dbnkit.runtime.workers import Workers, pooled
from dbnkit.speech import estimation
from dbnkit.speech.acoustic_model import AcousticModel, Stream, projected
from dbnkit.speech.adaptation import adapted
from dbnkit.speech.clips import Clip, by_speaker, usual_rate
from dbnkit.speech.corpus import Corpus, Failure, nothing_usable
from dbnkit.speech.description import PHONE_STATE, TRANSITION, Description
from dbnkit.speech.features import FRAME_SHIFT, band_selections, delta_projections
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.material import Material, Observations
from dbnkit.speech.noise import with_noise
from dbnkit.speech.phones import ANY_SPEECH, SILENCE, STATES_PER_PHONE
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.starts import first_labels, is_speech
from dbnkit.speech.structure import folds, learn_tying, worthwhile
from dbnkit.speech.transcripts import Transcribed, Transcript, transcribed
from dbnkit.speech.tying import Tying
from dbnkit.structure.node import Node, as_nodes

LONGEST_SECONDS = 120
MOST_COLUMN_VALUES = 100
EARLY_COMPONENTS = (1, 2, 4)
LATE_COMPONENTS = (4,)
ADAPTATION_ROUNDS = 2


def train_recogniser(
    corpus: Corpus, lexicon: Lexicon, description: Description, seed: int, workers: Workers
) -> Recogniser:
    with pooled(workers) as pool:
        with stage("Reading the audio"):
            rate = usual_rate(corpus.utterances)
            usable = _trainable(transcribed(corpus, lexicon, rate, pool))
        clips, transcripts = usable.clips, usable.transcripts
        if (decibels := description.added_noise) is not None:
            rng = np.random.default_rng(seed)
            clips = clips + [with_noise(clip, rate, decibels, rng) for clip in clips]
            transcripts = transcripts * 2
        material = Material(
            clips, transcripts, _phones(transcripts), _columns(clips, description), pool
        )
        front_end = FrontEnd.suited_to(clips, rate, len(description.observed))
        with stage("Training", total=len(EARLY_COMPONENTS) + len(LATE_COMPONENTS) + 3) as advance:
            model, second = _Trainer(material, front_end, description).run(seed, advance)
    entries = (word.entry for words in usable.transcripts for word in words if word.entry)
    return Recogniser(
        front_end=front_end,
        lexicon=lexicon,
        model=model,
        adapted=second,
        columns=tuple(each.name for each in material.columns if each.name in model.chains),
        words=tuple(sorted({part for entry in entries for part in entry.split()})),
        unknown_words=usable.unknown_words,
        failures=tuple(usable.failures),
    )


def _trainable(found: Transcribed) -> Transcribed:
    kept = Transcribed([], [], list(found.failures), found.unknown_words)
    for clip, words in zip(found.clips, found.transcripts, strict=True):
        if clip.frames * FRAME_SHIFT > LONGEST_SECONDS:
            cause = (
                f"It is over the {LONGEST_SECONDS} s limit for training. Cut it by start and end."
            )
            kept.failures.append(Failure(clip.utterance.id, cause))
        else:
            kept.clips.append(clip)
            kept.transcripts.append(words)
    if not kept.clips:
        raise nothing_usable(kept.failures, "training")
    if np.mean([not word.entry for words in kept.transcripts for word in words]) > 0.5:
        raise DbnkitError(
            f"The lexicon lacks most of the transcripts' words ({listing(kept.unknown_words)}). "
            "Give a lexicon of their language."
        )
    return kept


def _phones(transcripts: Sequence[Transcript]) -> tuple[str, ...]:
    words = {word for transcript in transcripts for word in transcript}
    used = {phone for word in words for each in word.pronunciations for phone in each.phones}
    return (SILENCE, ANY_SPEECH, *sorted(used - {SILENCE, ANY_SPEECH}))


def _columns(clips: Sequence[Clip], description: Description) -> list[Variable]:
    """The manifest's columns that are parents, or that may become so."""
    values: dict[str, set[str]] = {}
    for clip in clips:
        for name, value in clip.utterance.context.items():
            values.setdefault(name, set()).add(value)
    names = description.columns
    for name in names:
        if name not in values:
            raise unknown_name("variable or column", name, [*description.families, *values])
        if len(values[name]) > MOST_COLUMN_VALUES:
            raise DbnkitError(
                f"'{name}' has over {MOST_COLUMN_VALUES} values, too many for a parent."
            )
    if description.learn_parents:
        few = (name for name in values if 1 < len(values[name]) <= MOST_COLUMN_VALUES)
        names += [name for name in few if description.is_free(name) and name not in names]
    return [Variable(name, tuple(sorted(values[name])), static=True) for name in names]


@attrs.define
class _Trainer:
    """The state of training. It begins with one sound for each phone state, and no hidden chain."""

    material: Material
    front_end: FrontEnd
    description: Description
    cepstra: list[Array] = attrs.field(init=False)
    projections: dict[str, Array] = attrs.field(init=False)
    observations: Observations = attrs.field(init=False)
    tyings: dict[str, Tying] = attrs.field(init=False)
    families: Mapping[str, Sequence[Node]] = attrs.field(init=False)
    labels: Dataset = attrs.field(init=False)

    def run(
        self, seed: int, advance: Callable[[float], None]
    ) -> tuple[AcousticModel, AcousticModel | None]:
        self._start(seed)
        advance(1)
        for components in EARLY_COMPONENTS:
            self._realign(components)
            advance(1)
        self._add_structure()
        advance(1)
        for components in LATE_COMPONENTS:
            self._realign(components)
            advance(1)
        second = None
        if self.description.adaptation:
            self._adapt()
            second = self._model(self.observations, self.labels)
        return self._model_for_anyone(), second

    def _start(self, seed: int) -> None:
        self.cepstra = self.front_end.cepstra(self.material.clips)
        deltas = delta_projections(self.front_end.bands)
        self.projections = dict(zip(self.description.observed, deltas, strict=True))
        self.observations = self._observed(self.cepstra)
        roots = len(self.material.phones) * STATES_PER_PHONE
        self.tyings = dict.fromkeys(self.projections, Tying(roots))
        self.families = {TRANSITION: as_nodes(PHONE_STATE)}
        self.labels = self.material.flat_start(self.observations, self.projections, seed)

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
        if description.adaptation:
            self._adapt()
        if description.projection or description.adaptation:
            self._tie(parents)
        if description.learn_parents:
            costs = {name: self._code_length(name) for name in description.hidden}
            self._tie({name: worthwhile(tying, costs) for name, tying in self.tyings.items()})
            for name, tying in self.tyings.items():
                tell(f"The parents of '{name}' are {listing([*PHONE_STATE, *tying.gains], 99)}.")
        self.families = self._families_in_use()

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
        speakers, observations = by_speaker(self.material.clips), dict(self.observations)
        for name, plain in self._observed(self.cepstra).items():
            tying, workers = self.tyings[name], self.material.workers
            sounds = estimation.sounds_of(self.labels, tying)
            for _ in range(ADAPTATION_ROUNDS):
                outline = estimation.gaussians(observations[name], sounds, tying.size).outline
                observations[name] = adapted(plain, sounds, self.labels, speakers, outline, workers)
        self.observations = observations

    def _code_length(self, name: str) -> float:
        """What a hidden variable's labels cost to state, in nats."""
        parents = self.description.families[name]
        cases = Cases(self.labels, name, parents, first=1)
        table = estimation.chain(self.labels, name, parents)
        return -float(table.log_prob(cases.values, cases.parents).sum())

    def _families_in_use(self) -> dict[str, Sequence[Node]]:
        """The phone transition, and the variables that it or a sound depends on."""
        known = {each.name: () for each in self.material.columns} | self.description.families
        waiting = [TRANSITION, *(name for tying in self.tyings.values() for name in tying.gains)]
        families: dict[str, Sequence[Node]] = {}
        while waiting:
            if (name := waiting.pop()) in known and name not in families:
                families[name] = known[name]
                waiting += [node.name for node in known[name]]
        return families

    def _model_for_anyone(self) -> AcousticModel:
        """A model of unadapted clips, normalised both with their speaker's others and alone."""
        clips = self.material.clips
        if len(by_speaker(clips)) == len(clips):
            return self._model(self._observed(self.cepstra), self.labels)
        twice = self.labels.take(np.tile(np.arange(len(clips)), 2))
        both = self.cepstra + self.front_end.cepstra(clips, alone=True)
        return self._model(self._observed(both), twice)

    def _observed(self, cepstra: Sequence[Array]) -> Observations:
        return {name: projected(cepstra, each) for name, each in self.projections.items()}

    def _model(
        self, observations: Observations, labels: Dataset, components: int | None = None
    ) -> AcousticModel:
        streams = {}
        for name, tying in self.tyings.items():
            most = self.description.observed[name].components
            mixtures = estimation.mixtures(
                observations[name],
                estimation.sounds_of(labels, tying),
                is_speech(labels),
                tying.size,
                min(components or most, most),
                self.material.workers,
            )
            streams[name] = Stream(self.projections[name], tying, mixtures)
        chains = {name: estimation.chain(labels, name, p) for name, p in self.families.items()}
        return AcousticModel(self.material.phones, streams, chains)
