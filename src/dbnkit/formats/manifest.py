"""A corpus from a manifest, a table with a row for each utterance, or from a folder of audio."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from dbnkit.data.header import find_column, require_column
from dbnkit.data.numbers import parse_numbers
from dbnkit.data.table import TableSource, read_table, source_name
from dbnkit.data.textfile import read_text
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.corpus import Corpus, Failure, Utterance

AUDIO_SUFFIXES = {
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".au", ".snd"),
    *(".caf", ".w64", ".rf64", ".sph", ".nist", ".voc"),
    *(".m4a", ".aac", ".wma", ".webm"),  # Unreadable, but better named than passed over.
}
TRANSCRIPT_SUFFIXES = (".lab", ".txt")
ROLES = ("id", "audio", "text", "speaker", "start", "end", "recording")


def read_manifest(source: TableSource) -> Corpus:
    """Audio paths are relative to the manifest; for a frame, to the working folder."""
    table, name = read_table(source), source_name(source)
    folder = Path(source).parent if isinstance(source, str | os.PathLike) else Path()
    require_column("audio", table.columns, name)
    table = table.rename({c: role for role in ROLES if (c := find_column(role, table.columns))})
    cells = {column.name: _texts(column) for column in table if not column.dtype.is_nested()}
    blank = [None] * table.height
    starts, ends = (_seconds(table, role, name) for role in ("start", "end"))
    ids, audio, texts, speakers, _, _, recordings = (cells.pop(role, blank) for role in ROLES)
    audio = [cell and cell.replace("\\", "/") for cell in audio]
    short = short_names(Path(cell) for cell in audio if cell)

    utterances, failures, lost = [], [], {}
    for row, cell in enumerate(audio):
        if cell is None:
            failures.append(Failure(ids[row] or f"row {row + 1}", "It names no audio file."))
            if text := texts[row]:
                lost[failures[-1].id] = text
            continue
        file, start, end = short[Path(cell)], starts[row], ends[row]
        whole = start is None and end is None
        key = ids[row] or (file if whole else f"{file}-{start or 0:g}")
        utterances.append(
            Utterance(
                key,
                folder / cell,
                texts[row],
                speaker=speakers[row],
                start=start or 0.0,
                end=None if end == -1 else end,
                context={column: v for column, values in cells.items() if (v := values[row])},
                recording=recordings[row] or (key if whole else file),
            )
        )
    return Corpus(utterances, failures, failed_texts=lost)


def read_folder(folder: Path) -> Corpus:
    """Every audio file in the folder and below it."""
    inside = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if not path.is_dir())
    audio = [
        path
        for path in inside
        if path.suffix.lower() in AUDIO_SUFFIXES and not any(p.startswith(".") for p in path.parts)
    ]
    return read_files({folder / path: name for path, name in short_names(audio).items()})


def read_files(ids: Mapping[Path, str]) -> Corpus:
    """Audio files, each with the transcript of the same name if there is one."""
    utterances, failures = [], []
    for path, key in ids.items():
        suffixes = (case for each in TRANSCRIPT_SUFFIXES for case in (each, each.upper()))
        transcript = next(filter(Path.is_file, map(path.with_suffix, suffixes)), None)
        try:
            text = read_text(transcript).strip() if transcript else None
        except DbnkitError as error:
            failures.append(Failure(key, str(error)))
        else:
            utterances.append(Utterance(key, path, text or None))
    return Corpus(utterances, failures)


def short_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's name without its extension, or its whole path if that would be ambiguous."""
    distinct = list(dict.fromkeys(paths))
    stems = Counter(path.stem for path in distinct)
    return {path: path.stem if stems[path.stem] == 1 else path.as_posix() for path in distinct}


def _texts(column: pl.Series) -> list[str | None]:
    return [None if cell is None else str(cell).strip() or None for cell in column]


def _seconds(table: pl.DataFrame, role: str, source: str) -> list[float | None]:
    if role not in table.columns:
        return [None] * table.height
    cells = pl.Series(role, _texts(table[role]), dtype=pl.String)
    numbers = parse_numbers(cells, source).to_list()
    for row, number in enumerate(numbers):
        if number is None or math.isinf(number):
            raise DbnkitError(
                f"Row {row + 1} of {source} has the {role} '{cells[row]}'. "
                "Give it in seconds, such as 12.5."
            )
    return [None if math.isnan(number) else number for number in numbers]
