"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.registry import SCORES


def repeatable(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{help} Repeatable.")


Data = Annotated[
    Path, Argument(help="A table (CSV, TSV, Parquet, JSON Lines, xlsx) or a text corpus.")
]
Model = Annotated[Path, Argument(help="A model: .dbn, .toml, .bif, .xmlbif or .arpa.")]
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
OptionalOutput = Annotated[Path | None, Option("--output", "-o", help="The file to write.")]
Seed = Annotated[int, Option(min=0, help="The seed of the random numbers.")]
Workers = Annotated[
    int | None, Option(min=1, help="How many threads to use.", show_default="every core")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler instead.")
]
"""Every command that takes `workers` gets this too."""
Given = Annotated[list[str] | None, repeatable("NAME=VALUE", "A variable's value.")]
Beam = Annotated[
    float | None, Option(min=0, help="Drop states this many nats behind the best; not exact.")
]
UnseenLabels = Annotated[
    Literal["error", "missing"], Option(help="What to make of a label that training never met.")
]
ScoreName = Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(SCORES)}.")]
Ess = Annotated[float | None, Option(help="The equivalent sample size of bde.", show_default="1")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]

TableOptions = dict[str, Any]
"""A command's `table` parameter stands for `TABLE_OPTIONS`, and gets those that were given."""


def _table_option(help: str, metavar: str = "COL") -> Any:
    return Option(help=help, metavar=metavar)


TABLE_OPTIONS = {
    "sequence": Annotated[str | None, _table_option("A row is a step of the sequence named here.")],
    "time": Annotated[str | None, _table_option("A row is a step; this column orders them.")],
    "text": Annotated[str | None, _table_option("A row is a sentence, held in this column.")],
    "group": Annotated[str | None, _table_option("Sequences that belong together, in order.")],
    "ignore": Annotated[list[str] | None, _table_option("Leave a column out. Repeatable.")],
    "discrete": Annotated[list[str] | None, _table_option("Read as labels. Repeatable.")],
    "continuous": Annotated[list[str] | None, _table_option("Read as numbers. Repeatable.")],
    "min_count": Annotated[
        int | None, _table_option("Rarer words become <unk>. The default is 2.", "N")
    ],
    "delimiter": Annotated[str | None, _table_option("Override the detected separator.", "CHAR")],
    "encoding": Annotated[str | None, _table_option("Override the detected encoding.", "NAME")],
}


def assignments(pairs: list[str] | None) -> dict[str, str]:
    """The names and values of a repeated NAME=VALUE option."""
    values: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            lack = "name" if equals else "'='"
            raise DbnkitError(f"'{pair}' has no {lack}. Write NAME=VALUE, such as topic=pets.")
        if values.setdefault(name.strip(), value.strip()) != value.strip():
            raise DbnkitError(f"'{name.strip()}' is given two values. Give it one.")
    return values
