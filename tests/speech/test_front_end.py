import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from dbnkit import DbnkitWarning
from dbnkit.speech import features
from dbnkit.speech.clips import listen, usual_rate
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.front_end import FrontEnd, speaker_moments
from tests.speech.synthetic import RATE, say

SAMPLES, _ = say(["see", "mesh", "ma"], np.random.default_rng(0))


def heard(path, rate=RATE, **fields):
    clips, failures = listen([Utterance("clip", path, **fields)], rate, workers=1)
    return clips[0].energies if clips else failures[0].cause


def written(path, samples=SAMPLES, rate=RATE, **options):
    soundfile.write(path, samples, rate, **options)
    return path


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_cepstra_are_kaldis(rate):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    options = kaldi.MfccOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq, options.use_energy = 0, rate, False
    options.mel_opts.num_bins = features.FILTERS
    samples = (SAMPLES * 30_000 + 200).astype(np.float32)
    reference = kaldi.OnlineMfcc(options)
    reference.accept_waveform(rate, samples.tolist())
    expected = [reference.get_frame(i) for i in range(reference.num_frames_ready)]

    cepstra = np.log(features.mel_energies([samples], rate)) @ features.cepstral_transform(1)

    np.testing.assert_allclose(cepstra, expected, atol=0.005)


@given(st.lists(st.integers(0, 3000), max_size=6))
def test_blocks_may_end_anywhere(cuts):
    whole = features.mel_energies([SAMPLES[:3000]], RATE)
    pieces = features.mel_energies(np.split(SAMPLES[:3000], sorted(cuts)), RATE)
    np.testing.assert_allclose(pieces, whole, rtol=1e-4)


def test_deltas_are_the_slope_and_curvature():
    time = np.arange(20.0)
    cepstra = np.outer(time**2, np.arange(13))
    [frame] = features.spliced(cepstra, np.array([10])) @ features.delta_projections(1)[0]
    np.testing.assert_allclose(frame, np.outer([100, 20, 2], np.arange(13)).ravel(), rtol=1e-4)


@pytest.mark.parametrize("bands", [2, 3, 4])
def test_noise_in_the_top_band_leaves_the_others_alone(bands):
    change = np.eye(features.FILTERS)[-1] @ features.cepstral_transform(bands)
    *others, top = np.split(change, bands)
    assert top.any()
    assert not np.any(others)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "gain", "subtype"),
    [
        ("a.flac", 8000, 1, 1, "PCM_24"),
        ("a.wav", 44100, 2, 1, "PCM_16"),
        ("a.wav", 48000, 6, 0.01, "FLOAT"),
        ("a.aiff", 22050, 1, 2, "PCM_32"),
    ],
)
def test_the_format_does_not_matter(tmp_path, name, rate, channels, gain, subtype):
    samples = np.tile(gain * soxr.resample(SAMPLES, RATE, rate)[:, None], channels)
    expected = heard(written(tmp_path / "plain.wav"))
    energies = heard(written(tmp_path / name, samples, rate, subtype=subtype))
    # Resampling rolls off the highest filter.
    assert np.abs(np.log(energies / expected))[:, :-1].mean() < 0.05


def test_a_stretch_is_the_same_as_a_file_of_it(tmp_path):
    stretch = heard(written(tmp_path / "whole.wav"), start=0.25, end=0.75)
    np.testing.assert_allclose(stretch, heard(written(tmp_path / "cut.wav", SAMPLES[2000:6000])))
    assert "Give its start and end in seconds" in heard(tmp_path / "whole.wav", start=250, end=750)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (SAMPLES[:0], "empty"),
        (SAMPLES[:100], "too short"),
        (np.zeros(8000), "silent"),
        (np.full(8000, 0.5), "silent"),
        (np.random.default_rng(0).integers(-1, 2, 4000) / 32768, "silent"),
        (np.random.default_rng(0).normal(0, 0.01, 16000), "steady noise"),
        (np.append(SAMPLES, np.nan), "not finite"),
    ],
)
def test_a_useless_clip_is_given_its_cause(tmp_path, samples, cause):
    assert cause in heard(written(tmp_path / "a.wav", samples, subtype="FLOAT"))


def test_a_file_that_is_no_audio_is_given_its_cause(tmp_path):
    (tmp_path / "text.wav").write_text("hello")
    (tmp_path / "empty.wav").touch()
    assert "not readable audio" in heard(tmp_path / "text.wav")
    assert "empty" in heard(tmp_path / "empty.wav")
    assert "no file" in heard(tmp_path / "absent.wav")


def test_a_wav_that_was_cut_off_is_told_from_one_written_to_a_pipe(tmp_path):
    path = written(tmp_path / "a.wav")
    whole, content = heard(path), path.read_bytes()
    path.write_bytes(content[: 44 + RATE])
    assert "cut off after 0.5 s" in heard(path)
    assert len(heard(path, end=0.5)) == 48
    for claimed in (0x7FFFF000, 0xFFFFFFFF, len(content)):
        path.write_bytes(content[:40] + claimed.to_bytes(4, "little") + content[44:])
        np.testing.assert_array_equal(heard(path), whole)


@given(st.sampled_from(["wav", "flac"]), st.dictionaries(st.integers(0, 99), st.integers(0, 255)))
def test_damaged_audio_is_a_clip_or_a_cause(tmp_path_factory, suffix, damage):
    path = written(tmp_path_factory.getbasetemp() / f"damaged.{suffix}", SAMPLES[:4000])
    content = bytearray(path.read_bytes())
    for place, byte in damage.items():
        content[place] = byte
    path.write_bytes(content)
    outcome = heard(path, rate=4000)
    assert isinstance(outcome, str) or np.isfinite(outcome).all()


def test_narrow_audio_is_warned_of_and_a_replaced_file_is_read_again(tmp_path):
    path = written(tmp_path / "a.wav")
    with pytest.warns(DbnkitWarning, match="bandwidth.*4,000 Hz"):
        narrow = heard(path, rate=16000)
    written(path, SAMPLES, 16000)
    assert np.isfinite(narrow).all()
    assert len(heard(path, rate=16000)) < len(narrow) * 0.6


def test_training_takes_the_rate_of_most_files(tmp_path):
    rates = [8000, 44100, 48000]
    paths = [written(tmp_path / f"{rate}.wav", rate=rate) for rate in rates]
    assert usual_rate(Utterance(path.stem, path) for path in paths) == 16000
    assert usual_rate([Utterance("a", paths[0]), Utterance("b", tmp_path / "absent.wav")]) == 8000


def test_normalising_removes_a_speakers_microphone(tmp_path):
    long = np.tile(SAMPLES, 40)
    dull = np.convolve(long, [0.5, 0.4])[:-1]
    paths = [written(tmp_path / "a.wav", long), written(tmp_path / "b.wav", dull)]
    clips, _ = listen([Utterance(path.stem, path) for path in paths], RATE, workers=1)
    speakers = [speaker_moments([clip], RATE, bands=1) for clip in clips]
    plain, filtered = FrontEnd.suited_to(speakers, RATE, bands=1).cepstra(clips)
    assert np.abs(np.log(clips[0].energies / clips[1].energies)).mean() > 0.5
    assert np.abs(plain - filtered).mean() < 0.2
