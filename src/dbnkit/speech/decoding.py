"""Recognition: a search for the plausible words, and then the best sentences among them."""

from collections.abc import Mapping, Sequence
from itertools import islice

from dbnkit.language.word_error import WordError, word_error
from dbnkit.runtime.workers import Workers
from dbnkit.speech.corpus import Corpus, Failure, Utterance
from dbnkit.speech.languages import Grammar, LanguageModel
from dbnkit.speech.lattice import Lattice, Segment, Sentence
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.portions import outcomes_by_id, portions, reachable
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.results import Decoding, Hypothesis, Interval, Transcription
from dbnkit.speech.search import Search, Stretches

# Frames are not independent, as the network takes them to be, so their evidence is tempered.
POSTERIOR_SCALE = 0.07


def decode_corpus(
    recogniser: Recogniser,
    corpus: Corpus,
    language: Grammar | LanguageModel,
    beam: float,
    n_best: int,
    workers: Workers,
) -> Decoding:
    search = Search.of(recogniser, language.graph, beam)
    utterances = reachable(corpus.utterances, workers)
    readings = {each.id: language.readings(each, recogniser.columns) for each in utterances}
    work = [
        [[reading for reading, _ in readings[each.id]] for each in portion]
        for portion in portions(utterances)
    ]
    found = outcomes_by_id(search.run, work, workers, "Decoding")
    references = _references(corpus, language, recogniser.lexicon)
    transcriptions, failures = [], list(corpus.failures)
    for utterance in corpus.utterances:
        key = utterance.id
        if isinstance(stretches := found.pop(key), Failure):
            failures.append(stretches)
        elif best := _best(language, readings[key], stretches, search.beam, n_best):
            transcriptions.append(_transcription(utterance, language, *best, references.get(key)))
        else:
            cause = "No sentence that is allowed fits into it. It may be too short."
            failures.append(Failure(key, cause))
    return Decoding(tuple(transcriptions), tuple(failures), _errors(references, transcriptions))


def _best(
    language: Grammar | LanguageModel,
    readings: Sequence[tuple[Utterance, float]],
    stretches: Sequence[Stretches],
    width: float,
    n_best: int,
) -> tuple[Lattice, list[Sentence]] | None:
    """The lattice of the likeliest reading, and its best sentences."""
    rivals = []
    for (utterance, log_prior), own in zip(readings, stretches, strict=True):
        if segments := list(map(Segment, *(column.tolist() for column in own))):
            lattice = Lattice(segments, language.judge(utterance), width)
            if sentences := list(islice(lattice.sentences(), n_best)):
                rivals.append((sentences[0].score + log_prior, utterance, lattice, sentences))
    if not rivals:
        return None
    _, utterance, lattice, sentences = max(rivals, key=lambda rival: rival[0])
    language.heard(utterance, [language.graph.words[each.word] for each in sentences[0].spoken])
    return lattice, sentences


def _transcription(
    utterance: Utterance,
    language: Grammar | LanguageModel,
    lattice: Lattice,
    sentences: Sequence[Sentence],
    reference: str | None,
) -> Transcription:
    known, spoken = language.graph.words, sentences[0].spoken
    words = tuple(
        Interval.of_frames(known[each.word].spelling, each.start, each.stop, confidence, utterance)
        for each, confidence in zip(
            spoken, lattice.confidences(spoken, POSTERIOR_SCALE), strict=True
        )
    )
    hypotheses = tuple(
        Hypothesis(
            " ".join(known[each.word].spelling for each in sentence.spoken),
            sum(each.acoustic for each in sentence.segments),
        )
        for sentence in sentences
    )
    return Transcription(utterance, words, hypotheses, reference)


def _references(
    corpus: Corpus, language: Grammar | LanguageModel, lexicon: Lexicon
) -> dict[str, str]:
    """Each text in the decoder's spellings, so that case and punctuation count as no errors."""
    own = {word.spelling for word in language.graph.words}
    spellings = {word.entry: word.spelling for word in language.graph.words}
    texts = {each.id: each.text for each in corpus.utterances if each.text is not None}
    return {
        key: " ".join(
            word.spelling
            if word.spelling in own
            else spellings.get(word.entry, word.entry or word.spelling)
            for word in lexicon.words(text)
        )
        for key, text in {**texts, **corpus.failed_texts}.items()
    }


def _errors(references: Mapping[str, str], heard: Sequence[Transcription]) -> WordError | None:
    texts = {each.utterance.id: each.text for each in heard}
    hypotheses = [texts.get(key, "") for key in references]
    return word_error(list(references.values()), hypotheses) if references else None
