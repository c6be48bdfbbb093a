"""The sentences that a decoder may hear: a list of them, or an automaton over words."""

from collections import defaultdict

from dbnkit.data.textfile import format_suffix, read_text
from dbnkit.formats.composition import read_automaton
from dbnkit.network.automaton import Automaton
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike


def read_grammar(path: PathLike) -> Automaton:
    """An automaton whose submodels are words. OpenFst text is known by its numbered states."""
    sentences = [words for line in read_text(path).split("\n") if (words := line.split())]
    if not sentences:
        raise DbnkitError(f"{path} is empty. Write each allowed sentence on a line.")
    if sentences[0][0].startswith(("#JSGF", "#ABNF", "<?xml")):
        raise DbnkitError(f"{path} is a rule grammar. Give a sentence a line, or OpenFst text.")
    numbered = len(sentences[0]) > 2 and all(field.isdecimal() for field in sentences[0][:2])
    if numbered or format_suffix(path) == ".toml":
        return read_automaton(path)
    return _tree(sentences)


def _tree(sentences: list[list[str]]) -> Automaton:
    """Sentences that begin alike share their first states."""
    states: dict[tuple[str, str], str] = {}
    following: dict[str, dict[str, float]] = defaultdict(dict)
    final = set()
    for words in sentences:
        state = "start"
        for word in words:
            earlier, state = state, states.setdefault((state, word), str(len(states)))
            following[earlier][state] = 1.0
        final.add(state)
    start = following.pop("start")
    words_of = {state: word for (_, word), state in states.items()}
    return Automaton(
        following, start=start, final=sorted(final), submodels=words_of, normalised=False
    )
