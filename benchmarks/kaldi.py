"""Kaldi's monophone system, with the settings of its `train_mono.sh`, as a peer for speech.

Each step gives the CPU seconds of Kaldi's own programs. Audio is converted to WAV beforehand, and
features are stored once, both of which favour Kaldi.
"""

import math
from collections import Counter

import soundfile

from benchmarks.harness import run_process

PASSES, GROWING_PASSES, GAUSSIANS = 40, 30, 1000
ALIGNED_PASSES = {*range(1, 11), *range(12, 21, 2), *range(23, 39, 3)}
COIN = math.log(2)


class Monophones:
    def __init__(self, folder, lexicon):
        self.folder = folder
        used = {phone for each in lexicon.entries.values() for p in each for phone in p.phones}
        self.phones = ["<eps>", "sil", *sorted(used)]
        self.words = ["<eps>", *lexicon.entries, "#0", "<s>", "</s>"]
        self._write("words", (f"{word} {code}" for code, word in enumerate(self.words)))
        self._write("topology", self._topology())
        self._write("lexicon", self._transducer(lexicon))
        self._shell("fstcompile lexicon | fstarcsort --sort_type=olabel > L")

    def features(self, name, utterances):
        """MFCCs with deltas, less each speaker's mean."""
        utterances = sorted(utterances, key=lambda each: each.id)
        for each in utterances:
            samples, rate = soundfile.read(each.audio, dtype="int16")
            soundfile.write(self.folder / f"{each.id}.wav", samples, rate)
        self._write(f"{name}.scp", (f"{each.id} {each.id}.wav" for each in utterances))
        self._write(f"{name}.who", (f"{each.id} {each.speaker}" for each in utterances))
        speakers = sorted({each.speaker for each in utterances})
        said = ([who, *(u.id for u in utterances if u.speaker == who)] for who in speakers)
        self._write(f"{name}.said", map(" ".join, said))
        texts = ([u.id, *(str(self.words.index(w)) for w in u.text.split())] for u in utterances)
        self._write(f"{name}.text", map(" ".join, texts))
        return self._shell(
            f"compute-mfcc-feats --use-energy=false --sample-frequency={rate} "
            f"scp:{name}.scp ark:cepstra",
            f"compute-cmvn-stats --spk2utt=ark:{name}.said ark:cepstra ark:means",
            f"apply-cmvn --utt2spk=ark:{name}.who ark:means ark:cepstra ark:- "
            f"| add-deltas ark:- ark:{name}.features",
        )

    def train(self, name):
        sample = f"ark:subset-feats --n=10 ark:{name}.features ark:- |"
        commands = [
            f"gmm-init-mono '--train-feats={sample}' topology 39 model tree",
            self._compiling(name),
            f"align-equal-compiled ark:{name}.graphs ark:{name}.features ark:alignments",
        ]
        states = 3 * (len(self.phones) - 2) + 5
        for number in range(PASSES):
            if number in ALIGNED_PASSES:
                commands.append(self._aligning(name, beam=10 if number > 1 else 6))
            grown = min(max(number - 1, 0), GROWING_PASSES)
            size = states + grown * ((GAUSSIANS - states) // GROWING_PASSES)
            commands += [
                f"gmm-acc-stats-ali model ark:{name}.features ark:alignments counts",
                f"gmm-est --min-gaussian-occupancy={10 if number else 3} --mix-up={size} "
                "--power=0.25 model counts model",
            ]
        return self._shell(*commands)

    def align(self, name):
        return self._shell(self._compiling(name), self._aligning(name, beam=10))

    def decode(self, name, arpa):
        """The seconds, and each utterance's text."""
        (self.folder / "arpa").write_bytes(arpa.read_bytes())
        seconds = self._shell(
            "arpa2fst --disambig-symbol=#0 --read-symbol-table=words arpa G",
            "compile-graph --read-disambig-syms=marks --self-loop-scale=0.1 tree model L G HCLG",
            "gmm-decode-faster --beam=13 --acoustic-scale=0.1 "
            f"model HCLG ark:{name}.features ark,t:decoded",
        )
        rows = map(str.split, (self.folder / "decoded").read_text().splitlines())
        return seconds, {row[0]: " ".join(self.words[int(c)] for c in row[1:]) for row in rows}

    def _compiling(self, name):
        return (
            "compile-train-graphs --read-disambig-syms=marks tree model L "
            f"ark:{name}.text ark:{name}.graphs"
        )

    def _aligning(self, name, beam):
        return (
            "gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 "
            f"--beam={beam} --retry-beam={4 * beam} "
            f"model ark:{name}.graphs ark:{name}.features ark:alignments"
        )

    def _topology(self):
        """Three states in a row for speech; five, more freely joined, for silence."""
        onward = [[(state, 0.75), (state + 1, 0.25)] for state in range(5)]
        anywhere = [[(first + step, 0.25) for step in range(4)] for first in (0, 1, 1, 1)]
        kinds = (range(2, len(self.phones)), onward[:3]), ([1], [*anywhere, onward[4]])
        yield "<Topology>"
        for phones, states in kinds:
            yield f"<TopologyEntry> <ForPhones> {' '.join(map(str, phones))} </ForPhones>"
            for state, moves in enumerate(states):
                yield f"<State> {state} <PdfClass> {state}"
                yield from (f"<Transition> {target} {chance}" for target, chance in moves)
                yield "</State>"
            yield f"<State> {len(states)} </State> </TopologyEntry>"
        yield "</Topology>"

    def _transducer(self, lexicon):
        """Words leave from state 1 and come back to it, half the time by a silence from 2."""
        mark, alike, state = len(self.phones), Counter(), 2
        yield from (f"0 {target} 0 0 {COIN}" for target in (1, 2))
        yield from ("2 1 1 0", f"1 1 {mark} {self.words.index('#0')}", "1")
        for word, pronunciations in lexicon.entries.items():
            for phones, _ in pronunciations:
                source, output = 1, self.words.index(word)
                for phone in phones:
                    state += 1
                    yield f"{source} {state} {self.phones.index(phone)} {output}"
                    source, output = state, 0
                alike[phones] += 1
                yield from (f"{state} {end} {mark + alike[phones]} 0 {COIN}" for end in (1, 2))
        self._write("marks", map(str, range(mark, mark + max(alike.values()) + 1)))

    def _write(self, name, lines):
        (self.folder / name).write_text("\n".join(lines) + "\n")

    def _shell(self, *commands):
        script = "\n".join(["set -eo pipefail", "export OPENBLAS_NUM_THREADS=1", *commands])
        return run_process("bash", "-c", script, cwd=self.folder).cpu
