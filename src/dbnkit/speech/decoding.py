"""Recognition: a pass that suits anyone, then passes adapted to each speaker who says enough."""

from collections.abc import Mapping, Sequence

import attrs

from dbnkit.language.word_error import WordError, word_error
from dbnkit.runtime.progress import stage
from dbnkit.runtime.workers import Workers, pooled
from dbnkit.speech.adaptation import adapted
from dbnkit.speech.clips import Clip, by_speaker, listen
from dbnkit.speech.composition import Composition
from dbnkit.speech.corpus import Corpus, Failure, Utterance
from dbnkit.speech.estimation import sounds_of
from dbnkit.speech.languages import Grammar, LanguageModel
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.material import Material
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.results import Decoding, Hypothesis, Interval, Transcription
from dbnkit.speech.search import Found, Search
from dbnkit.speech.word_graph import PAUSE

PAUSE_LOG_WEIGHT = -0.7
LEAST_FRAMES_TO_ADAPT = 500
ADAPTED_PASSES = 2


def decode_corpus(
    recogniser: Recogniser,
    corpus: Corpus,
    language: Grammar | LanguageModel,
    beam: float,
    n_best: int,
    workers: Workers,
) -> Decoding:
    graph = language.graph.with_filler(PAUSE, PAUSE_LOG_WEIGHT)
    composition = Composition(graph, recogniser.model.phones)
    with pooled(workers) as pool:
        with stage("Reading the audio"):
            clips, unheard = listen(corpus.utterances, recogniser.front_end.rate, pool)
        columns = recogniser.column_variables
        search = Search(composition, language, recogniser.model, columns, beam, n_best, pool)
        with stage("Decoding"):
            found = _passes(recogniser, search, clips) if clips else []
    references = _references(corpus.utterances, language, recogniser.lexicon)
    transcriptions, failures = [], [*corpus.failures, *unheard]
    for clip, result in zip(clips, found, strict=True):
        if result is None:
            cause = "No sentence that is allowed fits into it. It may be too short."
            failures.append(Failure(clip.utterance.id, cause))
        else:
            transcriptions.append(_transcription(search, clip.utterance, result, references))
    return Decoding(tuple(transcriptions), tuple(failures), _errors(references, transcriptions))


def _passes(recogniser: Recogniser, search: Search, clips: Sequence[Clip]) -> list[Found | None]:
    cepstra = recogniser.front_end.cepstra(clips)
    found = search.run(clips, recogniser.model.observations(cepstra))
    talkers = (
        g for g in by_speaker(clips) if sum(clips[i].frames for i in g) >= LEAST_FRAMES_TO_ADAPT
    )
    chosen = sorted(i for group in talkers for i in group if found[i])
    if recogniser.adapted is None or not chosen:
        return found

    clips = [clips[i] for i in chosen]
    second = attrs.evolve(search, model=recogniser.adapted)
    plain = second.model.observations([cepstra[i] for i in chosen])
    model, observations = recogniser.model, plain
    for _ in range(ADAPTED_PASSES):
        said = [search.words(result.spoken) for i in chosen if (result := found[i])]
        material = Material(clips, said, model.phones, search.columns, search.workers)
        labels = material.aligned(model, observations)
        model = second.model
        observations = {
            name: adapted(
                plain[name],
                sounds_of(labels, stream.tying),
                labels,
                by_speaker(clips),
                stream.mixtures.outline,
                search.workers,
            )
            for name, stream in model.streams.items()
        }
        for i, better in zip(chosen, second.run(clips, observations), strict=True):
            found[i] = better or found[i]
    return found


def _transcription(
    search: Search, utterance: Utterance, found: Found, references: Mapping[str, str]
) -> Transcription:
    spoken = zip(search.words(found.spoken), found.spoken, found.confidences, strict=True)
    words = tuple(
        Interval.of_frames(word.spelling, segment.start, segment.stop, confidence, utterance)
        for word, segment, confidence in spoken
    )
    hypotheses = tuple(
        Hypothesis(
            " ".join(word.spelling for word in search.words(sentence.segments)),
            sum(segment.acoustic for segment in sentence.segments),
        )
        for sentence in found.sentences
    )
    return Transcription(utterance, words, hypotheses, references.get(utterance.id))


def _references(
    utterances: Sequence[Utterance], language: Grammar | LanguageModel, lexicon: Lexicon
) -> dict[str, str]:
    """Each text in the decoder's spellings, so that case and punctuation count as no errors."""
    own = {word.spelling for word in language.graph.words}
    spellings = {word.entry: word.spelling for word in language.graph.words}
    return {
        utterance.id: " ".join(
            word.spelling
            if word.spelling in own
            else spellings.get(word.entry, word.entry or word.spelling)
            for word in lexicon.words(utterance.text)
        )
        for utterance in utterances
        if utterance.text is not None
    }


def _errors(references: Mapping[str, str], heard: Sequence[Transcription]) -> WordError | None:
    texts = {each.utterance.id: each.text for each in heard}
    hypotheses = [texts.get(key, "") for key in references]
    return word_error(list(references.values()), hypotheses) if references else None
