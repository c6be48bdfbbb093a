import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import dbnkit
from dbnkit.report.favourites import favoured_words

EXAMPLES = Path(__file__).parents[2] / "examples"

# Clicks the middle of each shape as a pointer would, and notes which card then shows.
CLICK_ALL = """<script>
const seen = [];
for (const shape of document.querySelectorAll("#graph [tabindex]")) {
  const path = shape.querySelector("path"), box = path.getBBox();
  const middle = shape.id.startsWith("arc")
    ? path.getPointAtLength(path.getTotalLength() / 2)
    : new DOMPoint(box.x + box.width / 2, box.y + box.height / 2);
  const {x, y} = middle.matrixTransform(path.getScreenCTM());
  document.elementFromPoint(x, y).dispatchEvent(new MouseEvent("click", {bubbles: true}));
  seen.push(document.getElementById("cards").innerText);
}
const counts = {scripts: document.scripts.length, images: document.images.length};
document.title = JSON.stringify({seen, ...counts});
</script>"""


@pytest.fixture
def clicked(tmp_path):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("chromium is not installed")

    def click_all(network):
        page = tmp_path / "report.html"
        dbnkit.show(network, page)
        page.write_text(page.read_text().replace("</body>", f"{CLICK_ALL}</body>"))
        quiet = ["background-networking", "component-update", "sync", "gpu", "quic"]
        command = [browser, "--headless", "--no-first-run", *(f"--disable-{x}" for x in quiet)]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1400,1000"]
        command += ["--dump-dom", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))

    return click_all


@pytest.fixture(scope="module")
def language():
    return dbnkit.learn(dbnkit.sample(dbnkit.load(EXAMPLES / "language.toml"), 5_000))


def test_clicks_show_cards_and_labels_stay_text(clicked):
    labels = ["<5", "<img src=x>"]
    found = clicked(
        dbnkit.Network(
            {
                "</script><script>": dbnkit.Table([0.25, 0.75], states=labels),
                'a"b': dbnkit.Table([[1, 0], [0, 1]], parents=["</script><script>"]),
            }
        )
    )
    arc, parent, child = sorted(found["seen"], key=lambda card: ("→" not in card, card))
    assert arc.startswith('</script><script> → a"b')
    assert "100%" in arc
    assert all(text in parent for text in [*labels, "0.25", "0.75"])
    assert child.startswith('a"b')
    assert (found["scripts"], found["images"]) == (2, 0)


def test_a_language_model_says_what_its_arcs_are_worth(clicked, language):
    cards = clicked(language)["seen"]
    assert any(card.startswith("topic → word") and "perplexity" in card for card in cards)


def test_the_page_has_every_section_and_needs_no_other_file(language, tmp_path):
    dbnkit.show(language, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for heading in ("Perplexity on", "each topic favours", "columns were read", "The search"):
        assert heading in page
    assert not re.findall(r'(?:src|href)="(?!#)', page)


def test_each_topic_favours_its_own_nouns(language):
    for network in (language, dbnkit.load(EXAMPLES / "language.toml")):
        favoured = favoured_words(network, "topic")
        assert set(favoured["pets"][:2]) == {"cat", "dog"}
        assert set(favoured["travel"][:3]) == {"train", "town", "coast"}
