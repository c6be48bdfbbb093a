"""The report: one HTML page that needs nothing else."""

from collections.abc import Collection, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbnkit.data.variable import WORD
from dbnkit.network.network import Network
from dbnkit.report.details import arc_details, variable_details
from dbnkit.report.favourites import MOST_VALUES, favoured_words
from dbnkit.report.figures import ACCENT, house_style, svg_text
from dbnkit.report.markup import Markup, bar, element, grid, joined
from dbnkit.report.picture import picture
from dbnkit.report.strength import table_influences
from dbnkit.report.summary import column_roles, fit_text, search_text
from dbnkit.runtime.errors import counted
from dbnkit.runtime.files import PathLike, replacing
from dbnkit.structure.history import HeldOutRecord


def write_page(network: Network, path: PathLike, hidden: Collection[str]) -> None:
    influences = table_influences(network)
    cards = {f"variable-{n}": variable_details(network, name) for n, name in enumerate(network)}
    for number, arc in enumerate(network.arcs):
        cards[f"arc-{number}"] = arc_details(network, arc, influences.get(arc))
    template = Template((files("dbnkit.report") / "page.html").read_text(encoding="utf-8"))
    page = template.substitute(
        title=joined([Path(path).stem]),
        size=f"{counted(len(network.variables), 'variable')}, {counted(len(network.arcs), 'arc')}",
        graph=picture(network, hidden),
        cards=joined(element("div", card, id=key, hidden="") for key, card in cards.items()),
        sections=joined(_sections(network)),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _sections(network: Network) -> Iterator[Markup]:
    history = network.history
    if history.held_out:
        yield _section("Perplexity on held-out text", *_perplexities(history.held_out))
    if network.models_text and not network[WORD].blank:
        for parent in network.parent_variables(network[WORD]):
            if parent.static:
                yield _favourites(network, parent.name)
    roles = column_roles(network.variables, network.layout)
    yield _section("How the columns were read", grid(["column", "read as"], roles))
    if history.search:
        trace = history.search.trace
        scored, best = [c.structures_scored for c in trace], [c.best_score for c in trace]
        chart = _chart(scored, best, "structures scored", "best score")
        yield _section("The search", element("p", search_text(history.search)), chart)
    if history.fit and len(rise := history.fit.log_likelihood) > 1:
        chart = _chart(range(1, len(rise) + 1), rise, "iteration", "log-likelihood")
        yield _section("Fitting", element("p", fit_text(history.fit)), chart)
    if history.notes:
        yield _section("Notes", *(element("p", note) for note in history.notes))


def _section(title: str, *parts: Markup) -> Markup:
    return element("section", element("h2", title), *parts)


def _perplexities(record: HeldOutRecord) -> Iterator[Markup]:
    models = {
        "this model": record.perplexity,
        f"the plain {record.plain_order}-gram": record.plain_perplexity,
        **{f"without {parent}": value for parent, value in record.without.items()},
    }
    worst = max(models.values())
    yield element("p", "Lower is better. All have the same vocabulary.")
    rows = ([name, bar(value / worst, f"{value:,.2f}")] for name, value in models.items())
    yield grid(["model", "perplexity"], rows)


def _favourites(network: Network, context: str) -> Markup:
    favoured = favoured_words(network, context)
    rows = ([value, ", ".join(map(str, words))] for value, words in favoured.items())
    parts = [grid([context, "words"], rows)]
    if rest := network.variables[context].size - len(favoured):
        parts.append(element("p", f"These are the first {MOST_VALUES}; there are {rest:,} more."))
    return _section(f"The words that each {context} favours", *parts)


def _chart(x: Sequence[float], y: Sequence[float], x_label: str, y_label: str) -> Markup:
    with house_style():
        figure = Figure(figsize=(6.4, 2.8), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        axes.plot(x, y, color=ACCENT, marker="." if len(x) < 50 else None, drawstyle="steps-post")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter("{x:,.0f}")
    return element("figure", Markup(svg_text(figure)))
