"""Sample an artificial language, learn it back, and compare the result with the truth."""

import logging
from pathlib import Path

import dbnkit

logging.basicConfig(format="%(message)s")
logging.getLogger("dbnkit").setLevel(logging.INFO)

truth = dbnkit.load(Path(__file__).with_name("language.toml"))
train = dbnkit.to_frame(dbnkit.sample(truth, 20_000, seed=1))
test = dbnkit.to_frame(dbnkit.sample(truth, 5_000, seed=2))
print(f"Sampled {len(train):,} sentences from language.toml, such as:")
for row in train.head(3).iter_rows(named=True):
    print(f"  {row['text']}  ({row['topic']}, {row['style']})")

learned = dbnkit.learn(dbnkit.read(train, text="text"))

print(f"\n{'Arc':<22}{'true':<6}found")
for parent, child in dict.fromkeys([*truth.arcs, *learned.arcs]):
    if (parent, child) in learned.arcs:
        found = "yes"
    elif (child, parent) in learned.history.search.undecided:
        found = "yes, reversed: no data can decide its direction"
    else:
        found = "reversed" if (child, parent) in learned.arcs else "no"
    if (parent, child) in truth.arcs or (child, parent) not in truth.arcs:
        true = "yes" if (parent, child) in truth.arcs else "no"
        print(f"{f'{parent} -> {child}':<22}{true:<6}{found}")

trigram = dbnkit.Network({"word": dbnkit.Backoff(parents=["word[-1]", "word[-2]"])})
trigram = dbnkit.fit(trigram, dbnkit.read(train.select("text"), text="text"))
print(f"\nPerplexity of {len(test):,} new sentences (lower is better)")
for name, network, table in [
    ("plain trigram", trigram, test.select("text")),
    ("learned network", learned, test),
    ("true network", truth, test),
]:
    print(f"  {name:<18}{dbnkit.evaluate(network, table).perplexity:.3f}")
