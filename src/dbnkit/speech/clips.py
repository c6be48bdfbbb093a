"""Listening to a corpus: each utterance becomes mel energies, or a failure with its cause."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError, counted, listing, warn
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.speech.audio import blocks_of, opened, rate_and_duration
from dbnkit.speech.corpus import Failure, Seconds, Utterance
from dbnkit.speech.features import FILTERS, mel_energies
from dbnkit.speech.phones import STATES_PER_PHONE

HIGHEST_RATE = 16_000
# About what the last bit of 16-bit samples gives.
SILENT_LEVEL = 1e-4


class Clip(NamedTuple):
    """An utterance's mel energies, as shares of its loudness, so that gain does not matter."""

    utterance: Utterance
    energies: Array
    file_rate: int
    file_duration: Seconds
    change: str = ""
    """How a copy for training differs from the recording."""

    @property
    def frames(self) -> int:
        return len(self.energies)


def person_of(utterance: Utterance) -> str:
    """The speaker. An utterance without one is taken to have a speaker of its own."""
    return utterance.speaker or f"\n{utterance.id}"


def usual_rate(utterances: Iterable[Utterance]) -> int:
    """The sample rate to train at: that of most files, up to what speech needs."""
    rates: Counter[int] = Counter()
    for utterance in {each.audio: each for each in utterances}.values():
        with suppress(DbnkitError):  # `listen` names the unreadable ones.
            rates[min(rate_and_duration(utterance)[0], HIGHEST_RATE)] += 1
    return max(sorted(rates), key=rates.__getitem__, default=HIGHEST_RATE)


def listen(
    utterances: Sequence[Utterance], rate: int, workers: Workers
) -> tuple[list[Clip], list[Failure]]:
    outcomes = list(parallel_map(partial(_clip, rate=rate), utterances, workers))
    clips = [each for each in outcomes if isinstance(each, Clip)]
    if narrow := [clip for clip in clips if clip.file_rate < rate]:
        warn(
            f"The model listens up to {rate // 2:,} Hz, but the bandwidth of "
            f"{counted(len(narrow), 'recording')} ({listing(c.utterance.id for c in narrow)}) ends "
            f"at {min(c.file_rate for c in narrow) // 2:,} Hz. Expect more errors there, or train "
            "on audio of that sample rate."
        )
    return clips, [each for each in outcomes if isinstance(each, Failure)]


def _clip(utterance: Utterance, rate: int) -> Clip | Failure:
    try:
        with opened(utterance) as sound:
            file_rate, duration = sound.samplerate, sound.frames / sound.samplerate
            energies = mel_energies(blocks_of(sound, utterance, rate), rate)
    except DbnkitError as error:
        return Failure(utterance.id, str(error))
    if len(energies) < STATES_PER_PHONE:
        return Failure(utterance.id, "It is too short to hold a single phone.")
    amplitudes = np.sqrt(energies.sum(axis=1, dtype=np.float64))
    if amplitudes.max() ** 2 < SILENT_LEVEL:
        return Failure(utterance.id, "It is silent.")
    if _is_steady(energies):
        return Failure(utterance.id, "It is silent, but for a steady noise.")
    # Loud frames weigh most, so pauses barely change the level.
    energies /= np.average(amplitudes, weights=amplitudes) ** 2
    return Clip(utterance, energies, file_rate, duration)


def _is_steady(energies: Array) -> bool:
    """Whether, in a second or more, no band's energy ever strays far from its usual value."""
    tenths = energies[: len(energies) // 10 * 10].reshape(-1, 10, FILTERS).sum(axis=1)
    if len(tenths) < 10:
        return False
    ordered = np.sort(tenths, axis=0)
    usual = ordered[len(ordered) // 2]
    return bool(((ordered[-1] < 4 * usual) & (ordered[0] > usual / 8)).all())


def by_speaker(clips: Sequence[Clip]) -> list[list[int]]:
    """The positions of each speaker's clips. Changed copies count as another speaker's."""
    groups: dict[tuple[str, str], list[int]] = {}
    for position, clip in enumerate(clips):
        groups.setdefault((person_of(clip.utterance), clip.change), []).append(position)
    return list(groups.values())
