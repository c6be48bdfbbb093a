"""The look that all figures share, and their export."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, replacing

INK, ACCENT, SHADE, BACKDROP, FAINT = "#1f2933", "#2f6690", "#c9dcec", "#f3f5f7", "#9aa5b1"
LONGEST_SIDE_PIXELS = 12_000


@contextmanager
def house_style() -> Iterator[None]:
    """Within this, labels are plain text: never mathematics, and still text in an SVG."""
    with matplotlib.rc_context(
        {
            "text.parse_math": False,
            "text.usetex": False,
            "svg.fonttype": "none",
            "svg.hashsalt": "dbnkit",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "font.size": 10,
        }
    ):
        yield


def svg_text(figure: Figure) -> str:
    """The figure as an `<svg>` element."""
    stream = io.StringIO()
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw the text.
        figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    text = stream.getvalue()
    return text[text.index("<svg") :]


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write an SVG or a PNG, by the extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise DbnkitError(f"Cannot draw into {path}: a picture's name must end in .svg or .png.")
    with replacing(path) as draft, house_style():
        if suffix == ".svg":
            draft.write_text(svg_text(figure), encoding="utf-8")
        else:
            figure.savefig(draft, dpi=min(150, LONGEST_SIDE_PIXELS / max(figure.get_size_inches())))
