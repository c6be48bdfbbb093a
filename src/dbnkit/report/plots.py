"""Plots of what inference found."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbnkit.network.network import Network
from dbnkit.report.figures import ACCENT, INK, house_style
from dbnkit.report.scene import node_label
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.audio import rate_and_duration, sample_blocks
from dbnkit.speech.results import Alignment, Interval

MOST_STATES = 30
LONGEST_SPECTROGRAM_SECONDS = 120


def plot_posteriors(
    network: Network, posteriors: Mapping[str, Floats], steps: slice = slice(None)
) -> Figure:
    """A figure of what `filter`, `smooth` or `forecast` gave: each state's probability over time.

    Of a variable with many states, the 30 likeliest are shown. Static variables are left out.
    """
    shown = {n: p for n, p in posteriors.items() if not network.variable(n).static}
    if not shown:
        raise DbnkitError("There is nothing to plot: name a variable that changes over time.")
    for name, values in shown.items():
        if values.ndim != 2:
            raise DbnkitError(f"'{name}' has a path, not probabilities. Plot what `smooth` gives.")
        if not len(values[steps]):
            raise DbnkitError(f"`steps` selects none of the {len(values):,} steps. Widen it.")
    heights = [0.6 + 0.2 * min(values.shape[1], MOST_STATES) for values in shown.values()]
    with house_style():
        figure = Figure(figsize=(9, sum(heights) + 0.5), layout="constrained")
        panels = figure.subplots(len(shown), sharex=True, squeeze=False, height_ratios=heights)[
            :, 0
        ]
        for axes, (name, values) in zip(panels, shown.items(), strict=True):
            variable, times = network.variables[name], np.arange(len(values))[steps]
            axes.set_title(node_label(name), loc="left")
            if not variable.discrete:
                axes.plot(times, values[steps])
                continue
            states = np.sort(np.argsort(-values[steps].sum(axis=0), kind="stable")[:MOST_STATES])
            edges = (times[0] - 0.5, times[-1] + 0.5, len(states) - 0.5, -0.5)
            image = values[steps][:, states].T
            axes.imshow(
                image,
                cmap="Blues",
                vmin=0,
                vmax=1,
                aspect="auto",
                extent=edges,
                interpolation="nearest",
            )
            axes.set_yticks(
                range(len(states)), [node_label(str(variable.labels[s])) for s in states]
            )
        panels[-1].set_xlabel("step")
        panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_alignment(
    alignment: Alignment, start: float | None = None, end: float | None = None
) -> Figure:
    """A figure of an utterance's words and phones over its spectrogram, between two times."""
    utterance = attrs.evolve(
        alignment.utterance,
        start=alignment.utterance.start if start is None else start,
        end=alignment.utterance.end if end is None else end,
    )
    rate, duration = rate_and_duration(utterance)
    if (utterance.end or duration) - utterance.start > LONGEST_SPECTROGRAM_SECONDS:
        raise DbnkitError(
            f"A plot holds {LONGEST_SPECTROGRAM_SECONDS} seconds at most. Give `start` and `end`."
        )
    rate = min(rate, 16_000)
    samples = np.concatenate(list(sample_blocks(utterance, rate)))
    span = (utterance.start, utterance.start + len(samples) / rate)
    with house_style(), np.errstate(divide="ignore"):
        figure = Figure(figsize=(max(8, 3 * (span[1] - span[0])), 4), layout="constrained")
        words, phones, sound = figure.subplots(3, sharex=True, height_ratios=[1, 1, 8])
        window = rate // 100
        *_, image = sound.specgram(
            samples, NFFT=window, Fs=rate, noverlap=window * 3 // 4, xextent=span, cmap="Greys"
        )
        image.set_clim(vmin=image.get_clim()[1] - 70)
        sound.set(xlabel="seconds", ylabel="hertz", xlim=span)
        _draw_tier(words, alignment.words, span)
        _draw_tier(phones, alignment.phones, span)
        edges = [time for word in alignment.words for time in (word.start, word.end)]
        sound.vlines(edges, 0, rate / 2, color=ACCENT, linewidth=0.8)
    return figure


def _draw_tier(axes: Axes, intervals: Sequence[Interval], span: tuple[float, float]) -> None:
    axes.set_axis_off()
    for label, start, end, _ in intervals:
        if span[0] <= (middle := (start + end) / 2) <= span[1]:
            axes.axvspan(start, end, facecolor=ACCENT, alpha=0.25, edgecolor="white", linewidth=2)
            axes.text(middle, 0.5, node_label(label), ha="center", va="center", size=8, color=INK)
