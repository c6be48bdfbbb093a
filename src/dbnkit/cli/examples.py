"""The `examples` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dbnkit.cli.output import Outcome
from dbnkit.runtime.errors import DbnkitError

_INSTALLED = Path("dbnkit", "examples")


def examples(
    folder: Annotated[Path, Argument(help="A folder that does not exist yet.")] = Path("examples"),
) -> Outcome:
    """Copy the manual's example files, which are installed with dbnkit, into a folder."""
    import shutil
    from importlib import metadata

    if folder.exists():
        raise DbnkitError(f"{folder} is there already. Name a new folder.")
    source = Path(str(metadata.distribution("dbnkit").locate_file(_INSTALLED)))
    files = sorted(each for each in source.rglob("*.*") if each.suffix != ".pyc")
    copies = [folder / each.relative_to(source) for each in files]
    # One by one, so that the copies of a read-only installation can be edited.
    for file, copy in zip(files, copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return Outcome({"files": copies}, f"Wrote {len(copies)} files into {folder}.")
