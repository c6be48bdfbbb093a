"""Training a recogniser: which recordings, phones and columns it is trained on."""

from collections.abc import Sequence

import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers, pooled
from dbnkit.speech.clips import Clip, usual_rate
from dbnkit.speech.copies import in_other_voices, with_noise
from dbnkit.speech.corpus import Corpus, Failure, nothing_usable
from dbnkit.speech.description import Description
from dbnkit.speech.features import FRAME_SHIFT
from dbnkit.speech.front_end import FrontEnd
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.material import Material
from dbnkit.speech.phones import ANY_SPEECH, SILENCE
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.schedule import Snapshot, Trainer
from dbnkit.speech.transcripts import Transcribed, Transcript, transcribed, unknown_words

LONGEST_SECONDS = 120
MOST_COLUMN_VALUES = 100


def train_recogniser(
    corpus: Corpus,
    lexicon: Lexicon,
    description: Description,
    seed: int,
    workers: Workers,
    snapshot: Snapshot | None = None,
) -> Recogniser:
    unknown = unknown_words(corpus.utterances, lexicon)
    with pooled(workers) as pool:
        with stage("Reading the audio"):
            rate = usual_rate(corpus.utterances)
            found = transcribed(corpus.utterances, lexicon, rate, pool)
        clips, transcripts, failures = _trainable(found, corpus.failures, unknown)
        said = {clip.utterance.id: words for clip, words in zip(clips, transcripts, strict=True)}
        clips = _with_copies(clips, rate, description, np.random.default_rng(seed))
        transcripts = [said[clip.utterance.id] for clip in clips]
        columns = _columns(clips, description)
        material = Material(clips, transcripts, _phones(transcripts), columns, pool)
        front_end = FrontEnd.suited_to(clips, rate, len(description.observed))
        model, second = Trainer(material, front_end, description, seed).run(snapshot)
    entries = (word.entry for words in transcripts for word in words if word.entry)
    return Recogniser(
        front_end=front_end,
        lexicon=lexicon,
        model=model,
        adapted=second,
        columns=tuple(each.name for each in columns if each.name in model.chains),
        words=tuple(sorted({part for entry in entries for part in entry.split()})),
        unknown_words=unknown,
        failures=tuple(failures),
    )


def _trainable(
    found: Transcribed, earlier: Sequence[Failure], unknown: Sequence[str]
) -> Transcribed:
    kept = Transcribed([], [], [*earlier, *found.failures])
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
            f"The lexicon lacks most of the transcripts' words ({listing(unknown)}). "
            "Give a lexicon of their language."
        )
    return kept


def _with_copies(
    clips: list[Clip], rate: int, description: Description, rng: np.random.Generator
) -> list[Clip]:
    voices = in_other_voices(clips, rate, rng) if description.added_voices else []
    decibels = description.added_noise
    noisy = [] if decibels is None else [with_noise(clip, rate, decibels, rng) for clip in clips]
    return clips + voices + noisy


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
