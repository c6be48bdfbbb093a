"""Corpus files as tables: plain text, CoNLL-U and SRILM's factored text."""

import os
import re
from pathlib import Path

import attrs
import polars as pl

from dbnkit.data.delimited import DELIMITERS, TAB_SUFFIXES
from dbnkit.data.header import find_column
from dbnkit.data.layout import Layout
from dbnkit.data.table import TYPED_SUFFIXES, WORKBOOK_SUFFIXES, TableSource
from dbnkit.data.textfile import for_polars, format_suffix, read_utf8
from dbnkit.data.variable import SENTENCE_END, SENTENCE_START, WORD
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.progress import tell

TEXT, SENTENCE, DOCUMENT = "text", "sentence", "document"
NO_FACTOR = "<NULL>"

_TABLE_SUFFIXES = (".csv", *TAB_SUFFIXES, *TYPED_SUFFIXES, *WORKBOOK_SUFFIXES)
_FACTORED_SUFFIXES = (".flm", ".factored")
_CONLLU_FIELDS = {WORD: 1, "lemma": 2, "upos": 3, "xpos": 4, "feats": 5}
_TOKEN = r"[^ \t-\r]+"
_FACTORED_WORD = re.compile(r"(?=(.*:)?W-)\w+-[^:]*(:\w+-[^:]*)*|</?s>")


def read_corpus(source: TableSource, layout: Layout) -> tuple[pl.DataFrame, Layout] | None:
    """A corpus as a table, with the layout that reads it; None if `source` is no corpus file."""
    if not isinstance(source, str | os.PathLike) or Path(source).is_dir():
        return None
    suffix, name = format_suffix(source), str(source)
    if suffix in _TABLE_SUFFIXES or layout.delimiter or layout.shape == "steps":
        return None
    if layout.text is None and suffix not in (".txt", ".conllu", *_FACTORED_SUFFIXES):
        return None
    lines = _lines(source, layout.encoding)
    head = [line for line in lines.head(50) if line.strip()]
    if suffix == ".conllu":
        frame = _conllu_table(lines, name)
    elif suffix in _FACTORED_SUFFIXES or _looks_factored(head):
        frame = _factored_table(lines, name)
    elif _looks_tabular(head, layout):
        tell(f"{name} is read as a table, as it starts with a header.")
        return None
    else:
        return lines.to_frame(), attrs.evolve(layout, text=TEXT, sequence=None, time=None)
    group = (
        DOCUMENT if DOCUMENT in frame.columns and DOCUMENT not in layout.ignore else layout.group
    )
    return frame, attrs.evolve(layout, text=WORD, sequence=SENTENCE, time=None, group=group)


def _lines(path: PathLike, encoding: str | None) -> pl.Series:
    """The lines, without the blank ones that editors leave at the end."""
    lines = pl.read_lines(for_polars(read_utf8(path, encoding)), name=TEXT)[TEXT]
    if len(lines) and lines[-1].strip():
        return lines
    filled = lines.str.contains(_TOKEN).arg_true()
    if filled.is_empty():
        raise DbnkitError(f"{path} is empty. A corpus needs at least one sentence.")
    return lines[: filled[-1] + 1]


def _looks_tabular(head: list[str], layout: Layout) -> bool:
    """Spreadsheets save tab-separated tables as `.txt`."""
    if len(head) < 2:
        return False
    if layout.text is None:
        return "\t" in head[0] and len({line.count("\t") for line in head}) == 1
    header = [cell.strip('"') for cell in re.split(f"[{DELIMITERS}]", head[0])]
    return len(header) > 1 and find_column(layout.text, header) is not None


def _looks_factored(head: list[str]) -> bool:
    words = re.findall(_TOKEN, head[0]) if head else []
    return any(":" in word for word in words) and all(map(_FACTORED_WORD.fullmatch, words))


def _conllu_table(lines: pl.Series, source: str) -> pl.DataFrame:
    line, fields = pl.col(TEXT), pl.col("fields")
    blank = line.str.strip_chars() == ""
    table = (
        lines.to_frame()
        .with_row_index("line", offset=1)
        .with_columns(
            blank.cum_sum().alias(SENTENCE),
            line.str.contains(r"^#\s*newdoc\b").cum_sum().alias(DOCUMENT),
        )
        .filter(~blank & ~line.str.starts_with("#"))
        .with_columns(fields=line.str.split("\t"))
    )
    well_formed = (fields.list.len() == 10) & line.str.contains(r"^\d+([-.]\d+)?\t[^\t]")
    if (malformed := table.filter(~well_formed)["line"]).len():
        raise DbnkitError(
            f"Line {malformed[0]:,} of {source} is not CoNLL-U. A word's line has ten fields "
            "between tabs, the first its number and the second its form."
        )
    # Ranges and empty nodes repeat or add to the words that are there.
    table = table.filter(line.str.contains(r"^\d+\t")).select(
        DOCUMENT,
        (pl.col(SENTENCE).rle_id() + line.str.starts_with("1\t").cum_sum()).rle_id() + 1,
        *(
            fields.list.get(place).str.replace_all(" ", "\u00a0").alias(name)
            for name, place in _CONLLU_FIELDS.items()
        ),
    )
    if table.is_empty():
        raise DbnkitError(f"{source} has no words. A corpus needs at least one sentence.")
    unused = [name for name in _CONLLU_FIELDS if name != WORD and (table[name] == "_").all()]
    return table.drop(unused + [DOCUMENT] * (table[DOCUMENT].n_unique() < 2))


def _factored_table(lines: pl.Series, source: str) -> pl.DataFrame:
    tokens = (
        lines.str.extract_all(_TOKEN)
        .to_frame()
        .with_row_index(SENTENCE, offset=1)
        .explode(TEXT, empty_as_null=True)
    )
    factors = {}
    for token in tokens[TEXT].drop_nulls().unique(maintain_order=True):
        factors[token] = _factors(token)
        if not factors[token].get("W"):
            line = tokens.filter(pl.col(TEXT) == token)[SENTENCE][0]
            raise DbnkitError(
                f"Line {line:,} of {source} has '{token}', which is not one word with its "
                "factors, as in W-dogs:P-NNS. Tag a word that has a hyphen; a colon cannot be "
                "part of one."
            )
    tags = dict.fromkeys(["W", *(tag for each in factors.values() for tag in each)])
    if {WORD, SENTENCE} & tags.keys() or len(tags) > 100:
        raise DbnkitError(
            f"The tags of {source} cannot name its factors. Use at most 100 short ones, such as P."
        )
    worded = pl.col(TEXT).is_not_null() & ~pl.col(TEXT).is_in([SENTENCE_START, SENTENCE_END])
    columns = {
        tag: pl.col(TEXT).replace(
            {token: each.get(tag) or NO_FACTOR for token, each in factors.items()}
        )
        for tag in tags
    }
    words = columns.pop("W").alias(WORD)
    return tokens.select(
        SENTENCE, words, *(pl.when(worded).then(each).alias(tag) for tag, each in columns.items())
    )


def _factors(token: str) -> dict[str, str]:
    """A word's factors by tag; none if a tag is blank or repeated."""
    fields = [field.split("-", 1) if "-" in field else ["W", field] for field in token.split(":")]
    factors = dict(fields)
    return factors if len(factors) == len(fields) and "" not in factors else {}
