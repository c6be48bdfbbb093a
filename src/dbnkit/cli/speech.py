"""The `speech` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from dbnkit.cli.command import add_commands
from dbnkit.cli.options import Output, Seed, Workers
from dbnkit.cli.output import Outcome, say
from dbnkit.runtime.errors import DbnkitError, counted
from dbnkit.speech.defaults import BEAM, NETWORK, PENALTY, WEIGHT

if TYPE_CHECKING:
    from dbnkit.speech.corpus import Failure

Recogniser = Annotated[Path, Argument(help="A model that `speech train` wrote.")]
Manifest = Annotated[
    Path,
    Argument(help="A manifest, a folder of audio, a Kaldi data directory, or one audio file."),
]
MoreWords = Annotated[Path | None, Option(help="A lexicon to add to the model's own.")]


def train(
    manifest: Manifest,
    output: Output,
    lexicon: Annotated[
        Path | None, Option(help="Words and their phones.", show_default="English")
    ] = None,
    network: Annotated[
        str, Option(metavar="NAME|FILE", help="A name that `speech networks` lists, or a file.")
    ] = NETWORK,
    snapshot: Annotated[
        Path | None, Option(help="Keep each round in this .dbn file; if it is there, resume.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
) -> Outcome:
    """Train a recogniser from audio and word transcripts."""
    from dbnkit.formats.models import output_format, save
    from dbnkit.verbs.speech import train_speech

    if output_format(output) != "dbn":
        raise DbnkitError(f"Cannot write {output} as a recogniser: its name must end in .dbn.")
    model = train_speech(
        manifest, lexicon=lexicon, network=network, snapshot=snapshot, seed=seed, workers=workers
    )
    save(model, output)
    facts = {
        "phones": len(model.model.phones),
        "words": len(model.words),
        "parameters": model.parameter_count,
        "parents": model.parents,
        "unknown_words": model.unknown_words,
    }
    text = (
        f"Wrote {output}: {counted(len(model.words), 'word')} heard, "
        f"{counted(model.parameter_count, 'parameter')}."
    )
    return _outcome(facts, text, model.failures)


def decode(
    model: Recogniser,
    manifest: Manifest,
    output: Annotated[
        Path, Option("--output", "-o", help="A table of id and text; or a .ctm with confidences.")
    ],
    lm: Annotated[Path | None, Option(help="A language model: .arpa or .dbn.")] = None,
    grammar: Annotated[
        Path | None, Option(help="The allowed sentences, a line each, or an automaton over words.")
    ] = None,
    isolated: Annotated[bool, Option("--isolated", help="Each utterance is one word.")] = False,
    lexicon: MoreWords = None,
    weight: Annotated[float, Option(help="The weight of the language model.")] = WEIGHT,
    penalty: Annotated[float, Option(help="What each word costs, in nats.")] = PENALTY,
    beam: Annotated[float, Option(help="The width of the search, in nats.")] = BEAM,
    n_best: Annotated[
        int | None, Option(min=1, metavar="N", help="Write N hypotheses each, for `rescore`.")
    ] = None,
    workers: Workers = None,
) -> Outcome:
    """Recognise speech. Without --lm, --grammar or --isolated, any word may follow any other."""
    from attrs import asdict

    from dbnkit.data.write import writable_table, write_table
    from dbnkit.formats.ctm import write_ctm
    from dbnkit.runtime.files import writable_file
    from dbnkit.speech.corpus import nothing_usable
    from dbnkit.verbs.speech import decode_speech

    timed = output.suffix.lower() == ".ctm"
    if timed and n_best:
        raise DbnkitError("A CTM file holds one hypothesis. Name a table, such as n-best.csv.")
    (writable_file if timed else writable_table)(output)
    result = decode_speech(
        model,
        manifest,
        lm=lm,
        grammar=grammar,
        isolated=isolated,
        lexicon=lexicon,
        weight=weight,
        penalty=penalty,
        beam=beam,
        n_best=n_best or 1,
        workers=workers,
    )
    if not result.transcriptions:
        raise nothing_usable(result.failures, "decoding")
    if timed:
        write_ctm(((each.utterance, each.words) for each in result.transcriptions), output)
    else:
        write_table(result.n_best() if n_best else result.texts(), output)
    facts: dict[str, Any] = {"utterances": len(result.transcriptions)}
    text = f"Wrote {counted(len(result.transcriptions), 'utterance')} to {output}."
    if result.word_error:
        facts |= {"word_error": result.word_error.rate, **asdict(result.word_error)}
        text += f"\nWord error: {result.word_error}."
    return _outcome(facts, text, result.failures)


def align(
    model: Recogniser,
    manifest: Manifest,
    output: Annotated[
        Path, Option("--output", "-o", help="A .ctm file, or a folder for Praat TextGrids.")
    ],
    phones: Annotated[
        bool, Option("--phones", help="Put phones in the CTM file instead of words.")
    ] = False,
    lexicon: MoreWords = None,
    workers: Workers = None,
) -> Outcome:
    """Find the times of the transcripts' words and phones."""
    from dbnkit.speech.corpus import nothing_usable
    from dbnkit.verbs.speech import align_speech, save_alignments, writes_ctm

    writes_ctm(output)
    result = align_speech(model, manifest, lexicon=lexicon, workers=workers)
    if not result.alignments:
        raise nothing_usable(result.failures, "alignment")
    save_alignments(result, output, phones=phones)
    facts = {"utterances": len(result.alignments), "unknown_words": result.unknown_words}
    text = f"Wrote {counted(len(result.alignments), 'alignment')} to {output}."
    return _outcome(facts, text, result.failures)


def networks(
    name: Annotated[str | None, Argument(help="The network whose description to print.")] = None,
) -> Outcome:
    """List the speech networks, or print one to copy and change."""
    from dbnkit.speech.description import network_names, network_text

    if name is not None:
        return Outcome({"description": network_text(name)}, network_text(name).rstrip())
    gists = {each: network_text(each).partition("\n")[0].lstrip("# ") for each in network_names()}
    return Outcome({"networks": gists}, "\n".join(f"{k:<15}{gist}" for k, gist in gists.items()))


def _outcome(facts: dict[str, Any], text: str, failures: Sequence["Failure"]) -> Outcome:
    for failure in failures:
        say(f"Failed: {failure}")
    if failures:
        text += f"\n{counted(len(failures), 'utterance')} failed."
    return Outcome(
        {**facts, "failures": [each._asdict() for each in failures]}, text, bool(failures)
    )


app = Typer(help="Train a speech recogniser, decode and align.", no_args_is_help=True)
add_commands(app, train, decode, align, networks)
