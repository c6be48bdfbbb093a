"""Run the named benchmarks, or all, and rewrite their pages in docs/benchmarks."""

import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent
PAGES = FOLDER.parent / "docs" / "benchmarks"
INDEX = """# Benchmarks

`python -m benchmarks` runs them all and rewrites these pages; `python -m benchmarks NAME` runs one.
They need the [public data](../data.md#the-data-of-the-tests-and-benchmarks), and the peers of
`benchmarks/requirements.txt`. Each ratio is of two times taken in the same run.

| Name | Measures |
| --- | --- |
"""


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def section(figures):
    headings = list({heading: None for row in figures.rows for heading in row})
    rows = [[cell(row.get(heading, "")) for heading in headings] for row in figures.rows]
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
    return "\n".join([f"## {figures.title}", "", figures.method, "", *lines, ""])


def write_page(name, module):
    title = module.__doc__.splitlines()[0].rstrip(".")
    machine = f"{os.cpu_count()} cores of {platform.machine()}, Python {platform.python_version()}"
    sections = [f"# {title}\n\nWritten by `python -m benchmarks {name}`, on {machine}.\n"]
    for figures in module.run():
        sections.append(section(figures))
        print(sections[-1], flush=True)
    PAGES.mkdir(exist_ok=True)
    (PAGES / f"{name}.md").write_text("\n".join(sections), encoding="utf-8")


def write_index():
    pages = sorted(set(PAGES.glob("*.md")) - {PAGES / "README.md"})
    titles = [page.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for page in pages]
    rows = [
        f"| `{page.stem}` | [{title}]({page.name}) |\n"
        for page, title in zip(pages, titles, strict=True)
    ]
    (PAGES / "README.md").write_text(INDEX + "".join(rows), encoding="utf-8")


def run_apart(names):
    """Each in a process of its own, so that no peer's threads or memory outlast its benchmark."""
    command = [sys.executable, "-m", "benchmarks"]
    if failed := [name for name in names if subprocess.run([*command, name]).returncode]:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}.")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        write_page(sys.argv[1], import_module(f"benchmarks.{sys.argv[1]}"))
        write_index()
    else:
        modules = sorted(FOLDER.glob("[a-z]*.py"))
        run_apart(
            sys.argv[1:] or [each.stem for each in modules if b"\ndef run()" in each.read_bytes()]
        )
