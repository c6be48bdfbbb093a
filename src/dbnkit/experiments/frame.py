"""What an experiment is given and what it hands back. An experiment is `run(setup) -> Results`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import polars as pl

from dbnkit.data.table import TableSource
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import Workers


@attrs.frozen(kw_only=True)
class Setup:
    quick: bool = False
    data: TableSource | None = None
    """The user's corpus or manifest, for the experiments that need one."""
    table: Mapping[str, Any] = attrs.field(factory=dict)
    """How to read it: fields of a `Layout`."""
    seed: int = 0
    workers: Workers = None

    def needed_data(self, what: str) -> TableSource:
        if self.data is None:
            raise DbnkitError(f"This experiment runs on {what}. Name the file with --data.")
        return self.data


class Claim(NamedTuple):
    """What a paper says, whether the results bear it out, and the figures that decide."""

    source: str
    text: str
    confirmed: bool
    measured: str


class Plot(NamedTuple):
    """A panel for each column in `y`, with a line of its mean for each value of `lines`."""

    name: str
    rows: pl.DataFrame
    x: str
    y: Sequence[str]
    lines: str
    log_x: bool = True
    log_y: bool = False


@attrs.frozen(eq=False, kw_only=True)
class Results:
    """An experiment's measurements, and its verdict on a paper's claims."""

    title: str
    method: str
    summary: pl.DataFrame
    """The small table that the verdict shows."""
    claims: Sequence[Claim]
    tables: Mapping[str, pl.DataFrame] = attrs.field(repr=False)
    """Every measurement, by the name of its file."""
    plots: Sequence[Plot] = attrs.field(repr=False)

    @property
    def verdict(self) -> str:
        """The method, the summary and the claims, in Markdown."""
        claims = [
            f"- **{'Confirmed' if confirmed else 'Not confirmed'}** ({source}). {text} "
            f"Measured: {measured}."
            for source, text, confirmed, measured in self.claims
        ]
        parts = f"# {self.title}", self.method, _markdown(self.summary), "\n".join(claims)
        return "\n\n".join(parts) + "\n"


def mean(rows: pl.DataFrame, column: str | pl.Expr, **equal: object) -> float:
    """The mean over the rows that have these values."""
    chosen = rows.filter(**equal) if equal else rows
    return float(chosen.select(column).mean().item())


def listed(figures: Mapping[str, float], form: str = ".2f") -> str:
    """Named figures, for a claim."""
    return ", ".join(f"`{name}` {figure:{form}}" for name, figure in figures.items())


def _markdown(table: pl.DataFrame) -> str:
    def cell(value: object) -> str:
        text = f"{value:,.2f}" if isinstance(value, float) else str(value)
        return text.replace("|", "\\|").replace("<", "\\<").replace("\n", " ")

    rows = [table.columns, ["---"] * table.width, *table.rows()]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)
