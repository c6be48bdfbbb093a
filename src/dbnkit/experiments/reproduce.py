"""Running an experiment of the papers, and writing its tables, plots and verdict."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from dbnkit.data.table import TableSource
from dbnkit.data.write import write_table
from dbnkit.experiments.frame import Plot, Results, Setup
from dbnkit.experiments.registry import EXPERIMENTS, ON_REAL_DATA
from dbnkit.runtime.errors import DbnkitError, check_whole, warn
from dbnkit.runtime.files import PathLike, replacing, writable_file
from dbnkit.runtime.registry import registered
from dbnkit.runtime.workers import Workers


def reproduce(
    name: str,
    folder: PathLike,
    *,
    quick: bool = False,
    data: TableSource | None = None,
    seed: int = 0,
    workers: Workers = None,
    **table: Any,
) -> Results:
    """Run an experiment, and write its tables, plots and `verdict.md` into `folder`.

    `quick` makes it small. Those on real data take it as `data`, with the options of `read`.
    """
    check_whole(seed=seed)
    run, folder = registered("experiment", name, EXPERIMENTS), Path(folder)
    if (data is not None or table) and name not in ON_REAL_DATA:
        warn(f"The experiment '{name}' makes its own data, so yours is not used.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DbnkitError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    verdict = writable_file(folder / "verdict.md")
    results: Results = run(Setup(quick=quick, data=data, table=table, seed=seed, workers=workers))
    for stem, rows in results.tables.items():
        write_table(rows, folder / f"{stem}.csv")
    for plot in results.plots:
        with replacing(folder / f"{plot.name}.png") as draft:
            _figure(plot).savefig(draft, dpi=120)
    pictures = "".join(f"\n![{plot.name}]({plot.name}.png)\n" for plot in results.plots)
    with replacing(verdict) as draft:
        draft.write_text(results.verdict + pictures, encoding="utf-8")
    return results


def _figure(plot: Plot) -> Figure:
    figure = Figure(figsize=(2 + 3.6 * len(plot.y), 3.6), layout="constrained")
    panels = figure.subplots(ncols=len(plot.y), squeeze=False)[0]
    for axes, column in zip(panels, plot.y, strict=True):
        for (label,), rows in plot.rows.group_by(plot.lines, maintain_order=True):
            means = rows.group_by(plot.x, maintain_order=True).agg(pl.mean(column))
            axes.plot(means[plot.x], means[column], marker="o", markersize=4, label=str(label))
        axes.set(xlabel=plot.x, ylabel=column)
        axes.spines[["top", "right"]].set_visible(False)
        if plot.log_x:
            axes.set_xscale("log")
        elif not plot.rows[plot.x].dtype.is_numeric():
            axes.tick_params(axis="x", labelrotation=30)
        if plot.log_y:
            axes.set_yscale("symlog")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right upper", frameon=False, title=plot.lines)
    return figure
