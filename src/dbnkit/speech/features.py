"""From samples to mel energies, cepstra and their neighbours in time, as Kaldi defines them."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import summing_kernel

FRAME_SHIFT = 0.01
FRAME_LENGTH = 0.025
FILTERS = 23
CEPSTRA = 13
LOWEST_FREQUENCY = 20
PRE_EMPHASIS = 0.97
LIFTER = 22
CONTEXT = 4
"""How many frames to each side an observation draws on."""
CACHED_FRAMES = 256
"""How many spectra are taken at a time: few enough to stay in the processor's cache."""


def mel_energies(blocks: Iterable[Array], rate: int) -> Array:
    """The energy in each mel filter, `(frames, FILTERS)`, of consecutive blocks of samples."""
    length, shift = int(rate * FRAME_LENGTH), int(rate * FRAME_SHIFT)
    energies = [np.empty((0, FILTERS), dtype=np.float32)]
    waiting = np.empty(0, dtype=np.float32)
    for block in blocks:
        waiting = np.concatenate([waiting, block], dtype=np.float32)
        while len(waiting) >= length:
            energies.append(_filtered_spectra(waiting[: length + CACHED_FRAMES * shift], rate))
            waiting = waiting[len(energies[-1]) * shift :]
    return np.concatenate(energies)


def _filtered_spectra(samples: Array, rate: int) -> Array:
    from scipy.fft import rfft  # NumPy's is several times slower on float32.

    window, filters = _analysis(rate)
    shift = int(rate * FRAME_SHIFT)
    padded = np.zeros((1 + (len(samples) - len(window)) // shift, len(filters) - 2), np.float32)
    _cut_frames(samples, shift, window, padded)
    parts = rfft(padded).view(np.float32)
    return np.asarray(np.square(parts, out=parts) @ filters)


@summing_kernel
def _cut_frames(samples: Array, shift: int, window: Array, frames: Array) -> None:
    """Each frame without its mean, pre-emphasised and windowed. The window starts at zero."""
    length, emphasis = len(window), np.float32(PRE_EMPHASIS)
    for index in range(len(frames)):
        own, frame, total = samples[index * shift :][:length], frames[index], np.float32(0)
        for at in range(length):
            total += own[at]
        offset = total * np.float32((1 - PRE_EMPHASIS) / length)
        for at in range(length - 1):
            frame[at + 1] = (own[at + 1] - emphasis * own[at] - offset) * window[at + 1]


@cache
def _analysis(rate: int) -> tuple[Array, Array]:
    """The window, and each filter's weight on the spectrum's real and imaginary parts in turn."""
    length = int(rate * FRAME_LENGTH)
    size = 1 << (length - 1).bit_length()
    edges = _edges(rate)
    bins = _mel(np.arange(size // 2 + 1) * rate / size)
    triangles = 1 - np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    filters = np.repeat(np.maximum(triangles, 0), 2, axis=0)
    return (np.hanning(length) ** 0.85).astype(np.float32), filters.astype(np.float32)


@cache
def frequency_warp(rate: int, factor: float) -> Array:
    """The map that gives each filter the log energy from `factor` times its own frequency."""
    centres = _edges(rate)[1:-1]
    sources = _mel(factor * 700 * np.expm1(centres / 1127))
    return np.array([np.interp(sources, centres, unit) for unit in np.eye(FILTERS)], np.float32)


def _edges(rate: int) -> Floats:
    """In mels, where the filters begin, peak and end."""
    lowest, highest = _mel(np.array([LOWEST_FREQUENCY, rate / 2]))
    return np.linspace(lowest, highest, FILTERS + 2)


def _mel(hertz: Array) -> Floats:
    return np.asarray(1127 * np.log1p(hertz / 700))


@cache
def white_noise_energies(rate: int) -> Array:
    """How white noise divides its energy among the filters."""
    _, filters = _analysis(rate)
    angles = np.linspace(0, np.pi, len(filters))
    energies = (1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(angles)) @ filters
    return np.asarray(energies / energies.sum(), dtype=np.float32)


def cepstra_per_band(bands: int) -> int:
    return -(-CEPSTRA // bands)


@cache
def cepstral_transform(bands: int) -> Array:
    """From log energies to the cepstra of each band in turn. One band gives the usual MFCCs."""
    blocks, count = [], cepstra_per_band(bands)
    for filters in np.array_split(np.arange(FILTERS), bands):
        orders, width = np.arange(count), len(filters)
        cosines = np.cos(np.pi / width * np.outer(np.arange(width) + 0.5, orders))
        scales = np.sqrt(np.where(orders, 2, 1) / width)
        block = np.zeros((FILTERS, count), dtype=np.float32)
        block[filters] = cosines * scales * (1 + LIFTER / 2 * np.sin(np.pi * orders / LIFTER))
        blocks.append(block)
    return np.hstack(blocks)


def spliced(cepstra: Array, frames: Integers) -> Array:
    """The frames, each beside its neighbours. The first and last stand in for those beyond."""
    neighbours = frames[:, None] + np.arange(-CONTEXT, CONTEXT + 1)
    width = neighbours.shape[1] * cepstra.shape[1]
    return cepstra.take(neighbours, axis=0, mode="clip").reshape(len(frames), width)


def delta_projections(bands: int) -> list[Array]:
    """For each band, from spliced cepstra to its cepstra, their deltas and their second deltas."""
    slope = np.arange(-2, 3) / 10
    taps = np.stack([np.eye(9)[CONTEXT], np.pad(slope, 2), np.convolve(slope, slope)], axis=1)
    return [np.kron(taps, band).astype(np.float32) for band in _band_selectors(bands)]


def band_selections(bands: int) -> list[Array]:
    """For each band, from spliced cepstra to its own spliced cepstra."""
    taps = np.eye(2 * CONTEXT + 1)
    return [np.kron(taps, band).astype(np.float32) for band in _band_selectors(bands)]


def _band_selectors(bands: int) -> list[Array]:
    return np.hsplit(np.eye(bands * cepstra_per_band(bands)), bands)
