"""Showing a network: in words, as a picture, or as a page."""

from collections.abc import Collection, Sequence
from pathlib import Path

from dbnkit.network.network import Network
from dbnkit.report.subject import Model, hidden_in, network_of, opened
from dbnkit.report.summary import summary
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, writable_file


def show(
    model: Model,
    path: PathLike | None = None,
    *,
    hidden: Sequence[str] | None = None,
) -> str:
    """The network in words. With a `path`, also write a picture (.svg, .png) or a report (.html).

    `hidden` names the variables to leave unshaded; see `draw`.
    """
    model = opened(model)
    network = network_of(model)
    if path is not None:
        _write(network, writable_file(path), hidden_in(model, hidden))
    return summary(network)


def _write(network: Network, path: Path, hidden: Collection[str]) -> None:
    suffix = path.suffix.lower()
    if suffix == ".html":
        from dbnkit.report.page import write_page

        write_page(network, path, hidden)
    elif suffix in (".svg", ".png"):
        from dbnkit.report.figures import save_figure
        from dbnkit.report.picture import draw

        save_figure(draw(network, hidden), path)
    else:
        raise DbnkitError(f"Cannot show a model as {path}. End its name in .svg, .png or .html.")
