"""Training a recogniser, decoding and aligning, from files or from values."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dbnkit.data.table import TableSource
from dbnkit.data.textfile import read_text
from dbnkit.formats.ctm import write_ctm
from dbnkit.formats.dbn import read_dbn, write_dbn
from dbnkit.formats.grammar import read_grammar
from dbnkit.formats.kaldi import RECORDINGS, read_kaldi
from dbnkit.formats.manifest import AUDIO_SUFFIXES, read_files, read_folder, read_manifest
from dbnkit.formats.models import as_network, load
from dbnkit.formats.textgrid import textgrid_folder, write_textgrids
from dbnkit.network.automaton import Automaton
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, existing_file, writable_file
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers
from dbnkit.speech.alignment import align_corpus
from dbnkit.speech.corpus import Corpus
from dbnkit.speech.decoding import decode_corpus
from dbnkit.speech.defaults import BEAM, NETWORK, PENALTY, WEIGHT
from dbnkit.speech.description import Description, network_text, parse_description
from dbnkit.speech.languages import Grammar, LanguageModel
from dbnkit.speech.lexicon import Lexicon, parse_lexicon
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.results import Aligning, Decoding
from dbnkit.speech.training import train_recogniser
from dbnkit.speech.word_graph import WordGraph

CorpusSource = Corpus | TableSource
MOST_WEIGHT = 50


def read_corpus(source: CorpusSource) -> Corpus:
    """The utterances of a manifest, a folder of audio, a Kaldi data directory or one audio file.

    A manifest has the columns `id`, `audio` and `text`, and may have `speaker`, `start`, `end` and
    context. Beside other audio, a `.txt` or `.lab` file of the same name is its transcript.
    """
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_dir():
            return read_kaldi(path) if (path / RECORDINGS).exists() else read_folder(path)
        if path.suffix.lower() in AUDIO_SUFFIXES:
            return read_files({existing_file(path): path.stem})
    return read_manifest(source)


def read_lexicon(path: PathLike) -> Lexicon:
    """A lexicon in the form of CMUdict, or of Kaldi's lexicon.txt or lexiconp.txt."""
    return parse_lexicon(read_text(path).split("\n"), str(path))


def train_speech(
    corpus: CorpusSource,
    *,
    lexicon: Lexicon | PathLike | None = None,
    network: str | PathLike = NETWORK,
    snapshot: PathLike | None = None,
    seed: int = 0,
    workers: Workers = None,
) -> Recogniser:
    """A recogniser trained from audio and word transcripts alone.

    Without a `lexicon` the words are English. `network` is the name of a description that comes
    with dbnkit, or a `.toml` file. The result's `failures` are the utterances that were left out.
    Each round of training is kept in the `snapshot` file, from which the same call resumes.
    """
    words = Lexicon(english=True) if lexicon is None else _as_lexicon(lexicon)
    kept = None if snapshot is None else _SnapshotFile(writable_file(snapshot))
    return train_recogniser(read_corpus(corpus), words, _description(network), seed, workers, kept)


def decode_speech(
    recogniser: Recogniser | PathLike,
    corpus: CorpusSource,
    *,
    lm: Network | PathLike | None = None,
    grammar: Automaton | PathLike | None = None,
    isolated: bool = False,
    lexicon: Lexicon | PathLike | None = None,
    weight: float = WEIGHT,
    penalty: float = PENALTY,
    beam: float = BEAM,
    n_best: int = 1,
    workers: Workers = None,
) -> Decoding:
    """What is said in each utterance: any words, one `isolated` word, a `grammar`'s or an `lm`'s.

    A sentence scores its acoustic log-likelihood, plus `weight` times its log probability, less
    `penalty` for each word. `beam` is how many nats a path may lie behind the best.
    `lexicon` adds words to the recogniser's. The language model takes its
    context from the manifest's columns.
    """
    if (lm is not None) + (grammar is not None) + isolated > 1:
        raise DbnkitError("Choose one of a language model, a grammar and isolated words.")
    if not (
        0 < weight <= MOST_WEIGHT and abs(penalty) <= 200 and 0 < beam < math.inf and n_best > 0
    ):
        raise DbnkitError(
            f"The weight must be above 0 and at most {MOST_WEIGHT}, the penalty from -200 to 200, "
            "and the beam and the number of hypotheses above 0."
        )
    recogniser = _prepared(recogniser, lexicon)
    language: Grammar | LanguageModel
    if lm is not None:
        model = as_network(lm)
        language = LanguageModel.of(model, recogniser.lexicon, weight, -penalty)
    elif grammar is not None:
        automaton = grammar if isinstance(grammar, Automaton) else read_grammar(grammar)
        language = Grammar.of(automaton, recogniser.lexicon, weight, -penalty)
    else:
        graph = WordGraph.of_choice(recogniser.vocabulary, repeated=not isolated)
        language = Grammar(graph.weighted(weight, -penalty))
    return decode_corpus(recogniser, read_corpus(corpus), language, beam, n_best, workers)


def align_speech(
    recogniser: Recogniser | PathLike,
    corpus: CorpusSource,
    *,
    lexicon: Lexicon | PathLike | None = None,
    workers: Workers = None,
) -> Aligning:
    """When each word and phone of the transcripts is said. `lexicon` adds to the recogniser's."""
    return align_corpus(_prepared(recogniser, lexicon), read_corpus(corpus), workers)


def save_alignments(aligning: Aligning, path: PathLike, *, phones: bool = False) -> None:
    """Write a `.ctm` file of the words or the phones, or else a folder of Praat TextGrids."""
    if writes_ctm(path):
        write_ctm(
            ((a.utterance, a.phones if phones else a.words) for a in aligning.alignments), path
        )
    else:
        write_textgrids(aligning.alignments, path)


def writes_ctm(path: PathLike) -> bool:
    """Which format `save_alignments` would write. Long jobs ask first."""
    is_ctm = Path(path).suffix.lower() == ".ctm"
    (writable_file if is_ctm else textgrid_folder)(path)
    return is_ctm


class _SnapshotFile(NamedTuple):
    path: Path

    def read(self, job: str) -> Mapping[str, Any] | None:
        if not self.path.exists():
            return None
        saved = read_dbn(self.path)
        if not isinstance(saved, dict) or saved.get("job") != job:
            raise DbnkitError(
                f"{self.path} is not a snapshot of these recordings and options, or another "
                "version of dbnkit wrote it. Resume it as it was begun, or name another file to "
                "train from the start."
            )
        tell(f"Resuming from {self.path}.")
        return saved

    def write(self, job: str, progress: Mapping[str, Any]) -> None:
        write_dbn({"job": job, **progress}, self.path)


def _as_lexicon(lexicon: Lexicon | PathLike) -> Lexicon:
    return lexicon if isinstance(lexicon, Lexicon) else read_lexicon(lexicon)


def _prepared(recogniser: Recogniser | PathLike, lexicon: Lexicon | PathLike | None) -> Recogniser:
    model = recogniser if isinstance(recogniser, Recogniser) else load(recogniser)
    if not isinstance(model, Recogniser):
        raise DbnkitError(f"{recogniser} is not a recogniser. Make one with `dbnkit speech train`.")
    return model if lexicon is None else model.with_words(_as_lexicon(lexicon))


def _description(network: str | PathLike) -> Description:
    if isinstance(network, str) and not Path(network).suffix and not Path(network).is_file():
        return parse_description(network_text(network), network)
    return parse_description(read_text(network), str(network))
