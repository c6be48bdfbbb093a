"""The Bayesian Interchange Format, as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from dbnkit.data.textfile import read_text
from dbnkit.data.variable import Label
from dbnkit.formats.interchange import Draft, full_tables, probabilities
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, located, unknown_name
from dbnkit.runtime.files import PathLike, replacing

_MARKS = frozenset("{}()[];,|")
_WORD = r'(?:[^\s{}()\[\];,|"/]|/(?![/*]))+'
_TOKEN = re.compile(rf'//[^\n]*|/\*.*?(?:\*/|\Z)|("[^"\n]*"|{_WORD}|\S)', re.DOTALL)


class _Tokens:
    """A file's words and marks, taken one by one."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = [match for match in _TOKEN.finditer(text) if match[1]]
        self.position = 0

    @property
    def exhausted(self) -> bool:
        return self.position >= len(self._matches)

    @property
    def line(self) -> int:
        """The line of the token that was taken last."""
        offset = self._matches[self.position - 1].start() if self.position else 0
        return self._text.count("\n", 0, offset) + 1

    def take(self) -> str:
        if self.exhausted:
            raise DbnkitError("The file ends inside a block. Check that it is whole.")
        self.position += 1
        return self._matches[self.position - 1][1]

    def expect(self, *choices: str) -> str:
        token = self.take()
        if token.lower() not in choices:
            expected = " or ".join(f"'{choice}'" for choice in choices)
            raise DbnkitError(f"BIF needs {expected} here, not '{token[:40]}'.")
        return token.lower()

    def groups(self, closer: str, separators: str = ",") -> list[list[str]]:
        """The words up to `closer`, in groups between separators."""
        groups: list[list[str]] = [[]]
        while (token := self.take()) != closer:
            if token in separators:
                groups.append([])
            elif token in _MARKS or token == '"':
                raise DbnkitError(f"BIF needs '{closer}' before this '{token}'.")
            else:
                groups[-1].append(token.strip('"'))
        return [group for group in groups if group]

    def words(self, closer: str, separators: str = ",") -> list[str]:
        return [word for group in self.groups(closer, separators) for word in group]

    def labels(self, closer: str, count: int) -> list[str]:
        """`count` labels. Commas are optional, but let a label hold spaces without quotes."""
        groups = self.groups(closer)
        if len(groups) == count:
            return [" ".join(group) for group in groups]
        labels = [word for group in groups for word in group]
        if len(labels) != count:
            raise DbnkitError(f"There must be {count} states here, not {len(labels)}.")
        return labels

    def statements(self, *keywords: str) -> Iterator[str]:
        """The word that opens each statement of a block, with properties skipped."""
        while (keyword := self.expect(*keywords, "property", "}")) != "}":
            if keyword != "property":
                yield keyword
                continue
            while self.take() != ";":
                pass


class _Block(NamedTuple):
    family: list[str]
    start: int


def read_bif(path: PathLike) -> Network:
    """Read a BIF file. A table's rows are matched by their labels, whatever their order."""
    tokens, draft = _Tokens(read_text(path)), Draft()
    try:
        for family, start in _read_declarations(tokens, draft):
            tokens.position = start
            _read_table(tokens, draft, family[0], family[1:])
    except DbnkitError as error:
        raise DbnkitError(f"{path}, line {tokens.line:,}: {error}") from None
    with located(path):
        return draft.network()


def _read_declarations(tokens: _Tokens, draft: Draft) -> list[_Block]:
    """Declare the variables, and find the tables, which may stand before them."""
    blocks = []
    while not tokens.exhausted:
        keyword = tokens.expect("network", "variable", "probability")
        if keyword == "probability":
            tokens.expect("(")
            family = tokens.words(")", ",|")
            if not family:
                raise DbnkitError("This table names no variable. Name one between the brackets.")
            tokens.expect("{")
            blocks.append(_Block(family, tokens.position))
            for _ in tokens.statements("(", "table", "default"):
                while (token := tokens.take()) != ";":
                    if token == "}":
                        raise DbnkitError("BIF needs ';' before this '}'.")
        else:
            name = " ".join(tokens.words("{"))
            kinds = ["type"] if keyword == "variable" else []
            states = [_read_states(tokens) for _ in tokens.statements(*kinds)]
            for labels in states or [[]] * len(kinds):
                draft.declare(name, labels)
    return blocks


def _read_states(tokens: _Tokens) -> list[str]:
    tokens.expect("discrete")
    tokens.expect("[")
    count = " ".join(tokens.words("]"))
    if not re.fullmatch("[0-9]{1,9}", count):
        raise DbnkitError(f"BIF needs the number of states here, not '{count[:40]}'.")
    tokens.expect("{")
    labels = tokens.labels("}", int(count))
    tokens.expect(";")
    return labels


def _read_table(tokens: _Tokens, draft: Draft, child: str, parents: list[str]) -> None:
    shape = draft.reserve(child, parents)
    codes = [{label: at for at, label in enumerate(draft.variables[p].labels)} for p in parents]
    cells, given, default = np.zeros(shape), np.zeros(shape[:-1], dtype=bool), None
    row: tuple[int, ...]
    for keyword in tokens.statements("(", "table", "default"):
        if keyword == "default":
            default = probabilities(tokens.words(";"), shape[-1], child)
            continue
        if keyword == "table":  # The child varies slowest.
            flat = probabilities(tokens.words(";"), math.prod(shape), child)
            row, values = (), np.moveaxis(flat.reshape(shape[-1], *shape[:-1]), 0, -1)
        else:
            labels = tokens.labels(")", len(parents))
            row = tuple(map(_code, parents, labels, codes))
            values = probabilities(tokens.words(";"), shape[-1], child)
        if given[row].any():
            raise DbnkitError(f"This row of '{child}' is given twice. Remove one.")
        cells[row], given[row] = values, True
    if default is not None:
        cells[~given] = default
    elif not given.all():
        absent = draft.row_name(parents, np.unravel_index(given.argmin(), given.shape))
        raise DbnkitError(f"The table of '{child}' lacks the row {absent}. Add it, or a default.")
    draft.define(child, parents, cells)


def _code(parent: str, label: str, codes: dict[Label, int]) -> int:
    if label not in codes:
        raise unknown_name("state", label, map(str, codes), f"'{parent}'")
    return codes[label]


def write_bif(network: Network, path: PathLike) -> None:
    """Write an ordinary discrete network as BIF, with labelled rows."""
    tables = full_tables(network, "BIF")
    states = {name: list(map(_spelled, each.labels)) for name, each in network.variables.items()}
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.write("network unknown {\n}\n")
        for name, labels in states.items():
            file.write(f"variable {_spelled(name)} {{\n")
            file.write(f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n}}\n")
        for name, cells in tables.items():
            parents = [node.name for node in network[name].parents]
            file.writelines(_table_lines(name, parents, cells, states))


def _table_lines(
    child: str, parents: list[str], cells: Floats, states: dict[str, list[str]]
) -> Iterator[str]:
    given = f" | {', '.join(map(_spelled, parents))}" if parents else ""
    yield f"probability ( {_spelled(child)}{given} ) {{\n"
    rows = product(*(states[parent] for parent in parents))
    for labels, row in zip(rows, cells.reshape(-1, cells.shape[-1]), strict=True):
        opening = f"({', '.join(labels)})" if parents else "table"
        yield f"  {opening} {', '.join(map(repr, row.tolist()))};\n"
    yield "}\n"


def _spelled(label: Label) -> str:
    text = str(label)
    if re.search(r'["\n\r\0]', text):
        raise DbnkitError(
            f"BIF cannot hold a quote, a line break or a NUL, as in {text!r}. "
            "Rename it, or save the network as .xmlbif or .dbn."
        )
    return text if re.fullmatch(_WORD, text) else f'"{text}"'
