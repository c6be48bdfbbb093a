"""Speech of a made-up language, whose words and phones have known times."""

import csv

import numpy as np
import soundfile

RATE = 8000
RESONANCES = {
    "AA": (750, 1150),
    "IY": (300, 2400),
    "UW": (330, 800),
    "EH": (550, 1800),
    "M": (220, 1400),
    "S": (3000, 3600),
    "SH": (2000, 2700),
}
WORDS = {
    "see": "S IY",
    "sue": "S UW",
    "ma": "M AA",
    "mesh": "M EH SH",
    "sham": "SH AA M",
    "shoe": "SH UW",
    "seem": "S IY M",
}
UNLISTED = {"zorp": "EH S AA UW", "mush": "M UW SH"}
LEXICON = "".join(f"{word} {phones}\n" for word, phones in WORDS.items())


def phone(name, seconds, voice, rng):
    count = int(seconds * RATE)
    hertz = np.fft.rfftfreq(count, 1 / RATE)
    peaks = np.array(RESONANCES[name]) * voice * rng.normal(1, 0.02)
    shape = sum(1 / (1 + ((hertz - peak) / 80) ** 4) for peak in peaks) + 0.01
    sound = np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * shape, count)
    return 0.1 * sound / sound.std()


def say(words, rng, voice=1.0):
    """Samples, and each word's start and end in seconds."""
    parts, times = [np.zeros(int(rng.uniform(0.1, 0.25) * RATE))], []
    length = len(parts[0])
    for word in words:
        names = (WORDS | UNLISTED)[word].split()
        sound = np.concatenate([phone(n, rng.uniform(0.07, 0.13), voice, rng) for n in names])
        pause = np.zeros(int(rng.choice([0, 0.15]) * RATE))
        times.append((length / RATE, (length + len(sound)) / RATE))
        parts += [sound, pause]
        length += len(sound) + len(pause)
    samples = np.concatenate([*parts, np.zeros(RATE // 10)])
    return samples + rng.normal(0, 0.001, len(samples)), times


def record(path, words, seed=0, voice=1.0):
    samples, times = say(words, np.random.default_rng(seed), voice)
    soundfile.write(path, samples, RATE)
    return times


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_corpus(folder, name, voices, utterances, seed):
    """A manifest with this many utterances in each voice; and each utterance's word times."""
    rng, rows, times = np.random.default_rng(seed), [], {}
    for speaker, voice in enumerate(voices):
        for number in range(utterances):
            key, words = f"{name}-{speaker}-{number}", rng.choice(list(WORDS), rng.integers(1, 5))
            times[key] = record(folder / f"{key}.wav", words, rng.integers(2**31), voice)
            rows.append(
                {
                    "id": key,
                    "audio": f"{key}.wav",
                    "text": " ".join(words),
                    "speaker": f"{name}-{speaker}",
                    "pitch": "high" if voice > 1 else "low",
                    "desk": "ab"[number % 2],
                }
            )
    return write_manifest(folder / f"{name}.csv", rows), times
