"""Training a recogniser: which recordings, phones and columns it is trained on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError, check_whole, listing, unknown_name
from dbnkit.runtime.progress import stage
from dbnkit.runtime.spread import Spread, spread
from dbnkit.runtime.workers import Workers, at_home, is_cluster, pooled
from dbnkit.speech.clips import by_speaker, usual_rate
from dbnkit.speech.composition import word_variable
from dbnkit.speech.copies import Take, with_copies
from dbnkit.speech.corpus import Corpus, Failure, nothing_usable
from dbnkit.speech.description import Description
from dbnkit.speech.features import FRAME_SHIFT
from dbnkit.speech.front_end import FrontEnd, speaker_moments
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.material import Material, Materials, Outlook, in_order
from dbnkit.speech.phones import ANY_SPEECH, SILENCE
from dbnkit.speech.portions import portions, reachable
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.schedule import Snapshot, Trainer
from dbnkit.speech.structure import folds
from dbnkit.speech.transcripts import Transcribed, transcribed, unknown_words
from dbnkit.speech.tying import members_of
from dbnkit.speech.word_graph import PAUSE

LONGEST_SECONDS = 120
MOST_COLUMN_VALUES = 100


class _Order(NamedTuple):
    """The takes that a portion is to make of its recordings, and their places in the whole."""

    takes: Sequence[Take]
    numbers: Integers
    first_frames: Integers
    folds: Integers


def train_recogniser(
    corpus: Corpus,
    lexicon: Lexicon,
    description: Description,
    seed: int,
    workers: Workers,
    snapshot: Snapshot | None = None,
) -> Recogniser:
    check_whole(seed=seed)
    unknown = unknown_words(corpus.utterances, lexicon)
    utterances = reachable(corpus.utterances, workers)
    with pooled(at_home(workers)) as pool:
        with stage("Reading the audio"):
            # A cluster's workers take some portions each, and threads share the whole as one.
            work, within = spread([list(utterances)], 1), pool
            if is_cluster(workers):
                work, within = spread(portions(utterances, whole_speakers=True), workers), 1
            rate = usual_rate(utterances)
            heard = work.keep(partial(transcribed, lexicon=lexicon, rate=rate, workers=within))
            surveys = list(heard.map(_survey))
        takes, failures = _trainable(corpus, surveys, unknown)
        takes = with_copies(takes, description, seed)
        outlook, bands = _outlook(takes, description), len(description.observed)
        materials = _materials(heard, surveys, takes, partial(_material, outlook, rate, within))
        moments = in_order(materials, partial(_speaker_moments, rate, bands))
        front_end = FrontEnd.suited_to(moments, rate, bands)
        trainer = Trainer(materials, outlook, front_end, description, seed, pool)
        model, second = trainer.run(snapshot)
    entries = (word.entry for take in takes for word in take.words if word.entry)
    return Recogniser(
        front_end=front_end,
        lexicon=lexicon,
        model=model,
        adapted=second,
        columns=tuple(each.name for each in outlook.columns if each.name in model.chains),
        words=tuple(sorted({part for entry in entries for part in entry.split()})),
        unknown_words=unknown,
        failures=tuple(failures),
    )


def _survey(found: Transcribed) -> dict[str, Take | Failure]:
    outcomes: dict[str, Take | Failure] = {each.id: each for each in found.failures}
    cause = f"It is over the {LONGEST_SECONDS} s limit for training. Cut it by start and end."
    for clip, words in zip(found.clips, found.transcripts, strict=True):
        key, fits = clip.utterance.id, clip.frames * FRAME_SHIFT <= LONGEST_SECONDS
        outcomes[key] = Take(clip.utterance, words, clip.frames) if fits else Failure(key, cause)
    return outcomes


def _trainable(
    corpus: Corpus, surveys: Sequence[dict[str, Take | Failure]], unknown: Sequence[str]
) -> tuple[list[Take], list[Failure]]:
    outcomes = {key: outcome for survey in surveys for key, outcome in survey.items()}
    ordered = [*corpus.failures, *(outcomes[each.id] for each in corpus.utterances)]
    takes = [each for each in ordered if isinstance(each, Take)]
    failures = [each for each in ordered if isinstance(each, Failure)]
    if not takes:
        raise nothing_usable(failures, "training")
    if np.mean([not word.entry for take in takes for word in take.words]) > 0.5:
        raise DbnkitError(
            f"The lexicon lacks most of the transcripts' words ({listing(unknown)}). "
            "Give a lexicon of their language."
        )
    return takes, failures


def _materials(
    heard: Spread[Transcribed],
    surveys: Sequence[dict[str, Take | Failure]],
    takes: Sequence[Take],
    make: Callable[[_Order, Transcribed], Material],
) -> Materials:
    """Each take, made where its recording lies. A portion without any is dropped."""
    portion_of = {key: portion for portion, survey in enumerate(surveys) for key in survey}
    homes = np.array([portion_of[take.utterance.id] for take in takes])
    first_frames = np.cumsum([0, *(take.frames for take in takes)])
    fold = folds([take.utterance for take in takes])
    tasks = {
        portion: partial(make, _Order([takes[n] for n in own], own, first_frames[own], fold[own]))
        for portion, own in enumerate(members_of(homes, len(surveys)))
        if len(own)
    }
    return heard.only(tasks).keep_each(list(tasks.values()))


def _material(
    outlook: Outlook, rate: int, workers: Workers, order: _Order, found: Transcribed
) -> Material:
    recordings = {clip.utterance.id: clip for clip in found.clips}
    return Material(
        outlook=outlook,
        clips=[take.clip(recordings[take.utterance.id], rate) for take in order.takes],
        transcripts=[take.words for take in order.takes],
        numbers=order.numbers,
        first_frames=order.first_frames,
        folds=order.folds,
        workers=workers,
    )


def _speaker_moments(rate: int, bands: int, material: Material) -> dict[int, Floats]:
    return {
        int(material.numbers[own[0]]): speaker_moments(
            [material.clips[i] for i in own], rate, bands
        )
        for own in by_speaker(material.clips)
    }


def _outlook(takes: Sequence[Take], description: Description) -> Outlook:
    words = [*dict.fromkeys(word for take in takes for word in take.words), PAUSE]
    used = {phone for word in words for each in word.pronunciations for phone in each.phones}
    phones = (SILENCE, ANY_SPEECH, *sorted(used - {SILENCE, ANY_SPEECH}))
    frames = sum(take.frames for take in takes)
    return Outlook(phones, word_variable(words), _columns(takes, description), frames)


def _columns(takes: Sequence[Take], description: Description) -> list[Variable]:
    """The manifest's columns that are parents, or that may become so."""
    values: dict[str, set[str]] = {}
    for take in takes:
        for name, value in take.utterance.context.items():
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
