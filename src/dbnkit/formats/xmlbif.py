"""XMLBIF 0.3, as JavaBayes, Weka, pgmpy and pyAgrum write it."""

import math
import re
from xml.etree.ElementTree import Element, ElementTree, ParseError, SubElement, indent

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from dbnkit.data.textfile import read_text
from dbnkit.data.variable import Label
from dbnkit.formats.interchange import Draft, full_tables, probabilities
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, located
from dbnkit.runtime.files import PathLike, replacing

# XML has no way to write most control characters, and readers trim the text of an element.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|\A\s|\s\Z")


def read_xmlbif(path: PathLike) -> Network:
    """Read an XMLBIF file. Entities are refused, so the file cannot pull in others."""
    text, draft = read_text(path), Draft()
    with located(path):
        root = _parse(text)
        for variable in root.iter("VARIABLE"):
            name = _only(variable, "NAME")
            if variable.get("TYPE", "nature").lower() not in ("nature", "discrete"):
                raise DbnkitError(f"'{name}' is a {variable.get('TYPE')} node. Remove it.")
            draft.declare(name, _texts(variable, "OUTCOME") or _texts(variable, "VALUE"))
        for definition in (*root.iter("DEFINITION"), *root.iter("PROBABILITY")):
            child, parents = _only(definition, "FOR"), _texts(definition, "GIVEN")
            shape = draft.reserve(child, parents)
            cells = probabilities(_only(definition, "TABLE").split(), math.prod(shape), child)
            draft.define(child, parents, cells.reshape(shape))  # The child varies fastest.
        return draft.network()


def _parse(text: str) -> Element:
    try:
        root: Element = fromstring(text.lstrip())
    except ParseError as error:
        raise DbnkitError(f"This is not well-formed XML ({error}). Export it again.") from None
    except DefusedXmlException:
        raise DbnkitError("XML entities are not read. Write out what they stand for.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    return root


def _texts(element: Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]


def _only(element: Element, tag: str) -> str:
    texts = _texts(element, tag)
    if len(texts) != 1:
        names = [*_texts(element, "NAME"), *_texts(element, "FOR")]
        which = f"The <{element.tag}> of '{names[0]}'" if names else f"A <{element.tag}>"
        raise DbnkitError(f"{which} has {len(texts)} <{tag}> elements. Give it one.")
    return texts[0]


def write_xmlbif(network: Network, path: PathLike) -> None:
    """Write an ordinary discrete network as XMLBIF."""
    tables = full_tables(network, "XMLBIF")
    root = Element("BIF", VERSION="0.3")
    body = SubElement(root, "NETWORK")
    _add(body, "NAME", "unknown")
    for name, variable in network.variables.items():
        element = SubElement(body, "VARIABLE", TYPE="nature")
        _add(element, "NAME", name)
        for label in variable.labels:
            _add(element, "OUTCOME", label)
    for name, cells in tables.items():
        element = SubElement(body, "DEFINITION")
        _add(element, "FOR", name)
        for parent in network[name].parents:
            _add(element, "GIVEN", parent.name)
        _add(element, "TABLE", " ".join(map(repr, cells.ravel().tolist())))
    indent(root)
    with replacing(path) as draft:
        ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)


def _add(parent: Element, tag: str, label: Label) -> None:
    if _UNWRITABLE.search(str(label)):
        raise DbnkitError(
            f"XMLBIF cannot hold control characters or outer spaces, as in {label!r}. "
            "Rename it, or save the network as .dbn."
        )
    SubElement(parent, tag).text = str(label)
