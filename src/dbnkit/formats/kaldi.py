"""A corpus from a Kaldi data directory. Commands in it are never run."""

import math
import os
import re
from pathlib import Path

from dbnkit.data.textfile import read_text
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.corpus import Corpus, Failure, Utterance

RECORDINGS = "wav.scp"
_ARCHIVE_OFFSET = re.compile(r":[0-9]+(\[.*\])?$")


def read_kaldi(folder: Path) -> Corpus:
    recordings, segments = _entries(folder / RECORDINGS), _entries(folder / "segments")
    texts, speakers = _entries(folder / "text"), _entries(folder / "utt2spk")
    genders = _entries(folder / "spk2gender")
    stretches = segments or {key: f"{key} 0 -1" for key in recordings}
    utterances, failures = [], []
    for key in dict.fromkeys([*stretches, *texts]):
        try:
            recording, start, end = _stretch(stretches.get(key, f"{key} 0 -1"))
            audio = _audio_file(recordings.get(recording), recording, folder)
        except DbnkitError as error:
            failures.append(Failure(key, str(error)))
            continue
        speaker = speakers.get(key) or None
        gender = genders.get(speaker or "")
        utterances.append(
            Utterance(
                key,
                audio,
                texts.get(key) or None,
                speaker=speaker,
                start=start,
                end=None if end == -1 else end,
                context={"gender": gender} if gender else {},
                recording=recording,
            )
        )
    lost = {key: text for key, _ in failures if (text := texts.get(key))}
    return Corpus(utterances, failures, failed_texts=lost)


def _entries(path: Path) -> dict[str, str]:
    """The rest of each line, by its first field. A file that is not there has none."""
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n") if path.exists() else (), 1):
        if fields := line.strip().split(maxsplit=1):
            if fields[0] in entries:
                raise DbnkitError(f"{path}, line {number}: '{fields[0]}' is listed again.")
            entries[fields[0]] = "".join(fields[1:])
    return entries


def _stretch(entry: str) -> tuple[str, float, float]:
    try:
        recording, start, end = entry.split()
        if math.isfinite(float(start) + float(end)):
            return recording, float(start), float(end)
    except ValueError:
        pass
    raise DbnkitError(f"Its segment is '{entry}'. It needs a recording, a start and an end.")


def _audio_file(entry: str | None, recording: str, folder: Path) -> Path:
    if not entry:
        raise DbnkitError(f"{RECORDINGS} names no file for '{recording}'.")
    if entry.endswith("|") or entry.startswith("|") or entry == "-":
        raise DbnkitError(
            f"Its entry in {RECORDINGS} is a command, which dbnkit never runs. Name an audio file."
        )
    if _ARCHIVE_OFFSET.search(entry):
        raise DbnkitError(f"Its entry in {RECORDINGS} is part of an archive. Name an audio file.")
    # Kaldi's paths start where its recipe is run, which is usually two folders above this one.
    places = [Path(entry), folder / entry, folder.absolute().parent.parent / entry]
    return next(filter(os.path.exists, places), places[0])
