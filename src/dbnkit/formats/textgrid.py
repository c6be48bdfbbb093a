"""Alignments as Praat TextGrids, one file for each recording."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, replacing
from dbnkit.speech.results import Alignment

# What would leave the folder, or be refused by some file system.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]')
_FILE_SUFFIXES = {".textgrid", ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".txt", ".xlsx"}


def textgrid_folder(path: PathLike) -> Path:
    """`path`, if it is a folder or can become one."""
    folder = Path(path)
    if folder.is_file() or not folder.parent.is_dir():
        raise DbnkitError(f"Cannot make the folder {folder}. Name a folder, or a .ctm file.")
    if folder.suffix.lower() in _FILE_SUFFIXES and not folder.is_dir():
        raise DbnkitError(
            f"{folder} names a file. Name a .ctm file, or a folder for each recording's TextGrid."
        )
    if not os.access(folder if folder.is_dir() else folder.parent, os.W_OK):
        raise DbnkitError(f"Cannot write to {folder}: the place is read-only. Name another.")
    return folder


def write_textgrids(alignments: Iterable[Alignment], path: PathLike) -> None:
    from praatio.textgrid import IntervalTier, Textgrid

    recordings = defaultdict(list)
    for alignment in alignments:
        recordings[alignment.utterance.recording].append(alignment)
    folder = textgrid_folder(path)
    folder.mkdir(exist_ok=True)
    for recording, own in recordings.items():
        grid, duration = Textgrid(), max(alignment.file_duration for alignment in own)
        for name, intervals in _tiers(own):
            grid.addTier(IntervalTier(name, intervals, 0, duration))
        name = _UNSAFE.sub(lambda match: quote(match[0], safe=""), recording)
        with replacing(folder / f"{name}.TextGrid") as draft:
            grid.save(str(draft), "long_textgrid", includeBlankSpaces=True)


def _tiers(alignments: Sequence[Alignment]) -> Iterator[tuple[str, list[tuple[float, float, str]]]]:
    tracks = _tracks(alignments)
    for (speaker, number), track in tracks.items():
        prefix = f"{speaker} - " if speaker and len(tracks) > 1 else ""
        suffix = f" {number}" if number > 1 else ""
        words = [word for alignment in track for word in alignment.words]
        phones = [phone for alignment in track for phone in alignment.phones]
        for name, intervals in (("words", words), ("phones", phones)):
            yield prefix + name + suffix, [(i.start, i.end, i.label) for i in intervals]
        for name, intervals in (("word confidence", words), ("phone confidence", phones)):
            yield (
                prefix + name + suffix,
                [(i.start, i.end, f"{i.confidence:.2f}") for i in intervals],
            )


def _tracks(alignments: Sequence[Alignment]) -> dict[tuple[str | None, int], list[Alignment]]:
    """Each speaker's alignments. A tier cannot hold an overlap, so one starts a further track."""
    tracks: dict[tuple[str | None, int], list[Alignment]] = defaultdict(list)
    for alignment in sorted(alignments, key=lambda each: each.words[0].start):
        speaker, number = alignment.utterance.speaker, 1
        start = alignment.words[0].start
        while (track := tracks[speaker, number]) and track[-1].words[-1].end > start:
            number += 1
        track.append(alignment)
    return tracks
