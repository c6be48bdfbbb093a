"""Reading audio of any format, rate, depth and channel count, a block at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import soundfile
import soxr

from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import existing_file
from dbnkit.speech.corpus import Seconds, Utterance

LOWEST_RATE = 4000
BLOCK_SECONDS = 10
# Times in manifests are rounded, so an end may lie a little past the audio's.
OVERSHOOT: Seconds = 0.5
# libsndfile reads what there is of a WAV file that was cut off, and says so only in its log.
_MISSING_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
# Some programs miscount the header, and those that write to a pipe claim a huge length.
SLACK_BYTES, UNKNOWN_BYTES = 1024, 10**9


@contextmanager
def opened(utterance: Utterance) -> Iterator[soundfile.SoundFile]:
    """The utterance's file. Whatever goes wrong in reading it becomes a clear error."""
    path = utterance.audio
    try:
        if not existing_file(path).stat().st_size:
            raise DbnkitError(f"{path} is empty.")
        # libsndfile gives some paths, such as "-", a meaning of their own.
        with soundfile.SoundFile(path.absolute()) as sound:
            if sound.samplerate < LOWEST_RATE:
                raise DbnkitError(
                    f"{path} is sampled at {sound.samplerate} Hz; speech needs {LOWEST_RATE:,}."
                )
            yield sound
    except (soundfile.SoundFileError, OSError, TypeError) as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise DbnkitError(
            f"{path} is not readable audio ({reason}). Convert it to WAV or FLAC."
        ) from None


def rate_and_duration(utterance: Utterance) -> tuple[int, Seconds]:
    """The sample rate and the length of the whole file."""
    with opened(utterance) as sound:
        return sound.samplerate, sound.frames / sound.samplerate


def sample_blocks(utterance: Utterance, rate: int) -> Iterator[Array]:
    """The utterance at `rate`, with its channels averaged."""
    with opened(utterance) as sound:
        yield from blocks_of(sound, utterance, rate)


def blocks_of(sound: soundfile.SoundFile, utterance: Utterance, rate: int) -> Iterator[Array]:
    """As `sample_blocks`, from a file that is open."""
    first, remaining = _stretch(utterance, sound)
    if first:
        sound.seek(first)
    same_rate = sound.samplerate == rate
    resampler = None if same_rate else soxr.ResampleStream(sound.samplerate, rate, 1)
    while remaining:
        wanted = min(remaining, BLOCK_SECONDS * sound.samplerate)
        channels = sound.read(wanted, dtype="float32", always_2d=True)
        remaining = remaining - wanted if len(channels) == wanted else 0
        if not np.abs(channels).max(initial=0) < 2.0**32:
            raise DbnkitError(f"{utterance.audio} holds samples that are not finite numbers.")
        block = channels[:, 0] if sound.channels == 1 else channels.mean(axis=1)
        yield resampler.resample_chunk(block, last=not remaining) if resampler else block


def _stretch(utterance: Utterance, sound: soundfile.SoundFile) -> tuple[int, int]:
    """The first sample of the utterance, and their number."""
    if not sound.frames:
        raise DbnkitError(f"{utterance.audio} is empty.")
    duration = sound.frames / sound.samplerate
    if utterance.end is None and (sizes := _MISSING_DATA.search(sound.extra_info)):
        claimed, present = map(int, sizes.groups())
        if present + SLACK_BYTES < claimed < UNKNOWN_BYTES:
            raise DbnkitError(
                f"{utterance.audio} is cut off after {duration:g} s. Copy it again, or give "
                "that time as its end."
            )
    end = duration if utterance.end is None else utterance.end
    if not 0 <= utterance.start < min(end, duration) or end > duration + OVERSHOOT:
        raise DbnkitError(
            f"It runs from {utterance.start:g} to {end:g} s, but {utterance.audio} lasts "
            f"{duration:g} s. Give its start and end in seconds."
        )
    first = int(utterance.start * sound.samplerate + 0.5)
    return first, max(0, min(round(end * sound.samplerate), sound.frames) - first)
