"""Language models, beside KenLM and PyBNesian."""

import json
import math
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import kenlm
import numpy as np
import polars as pl

import dbnkit
from benchmarks.generated_corpus import TRUE_ARCS, generate
from benchmarks.harness import Figures, data_folder, first_runs, run_dbnkit, run_process, timed

LABELS_OF_THE_WHOLE_SENTENCE = ["act", "prev_act"]
DERIVED = ["--derive", "classes", "--derive", "cache"]

# PyBNesian's transition network, on a table of each word beside the one before and its context.
PYBNESIAN = """
import json, sys, time
import polars as pl, pybnesian
table = pl.read_parquet(sys.argv[1])
words = pl.col("text").str.split(" ")
earlier = pl.concat_list(pl.lit("<s>"), words.list.head(words.list.len() - 1))
table = table.with_columns(word=words, earlier=earlier).drop("text").explode("word", "earlier")
frame = table.to_pandas().astype("category")
forbidden = [("word", other) for other in frame if other != "word"]
start, cpu = time.perf_counter(), time.process_time()
network = pybnesian.hc(
    frame, pybnesian.DiscreteBNType(), score="bic", operators=["arcs"], arc_blacklist=forbidden
)
arcs = [("word[-1]" if a == "earlier" else a, b) for a, b in network.arcs() if b == "word"]
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
print(json.dumps({"arcs": arcs, "seconds": seconds, "cpu": cpu}))
"""


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield plain_perplexities(folder)
        yield learned_perplexities(folder)
        yield first_run(folder)
        generate().write_parquet(folder / "generated.parquet")
        yield structure_at_scale(folder, folder / "generated.parquet")
        yield from plain_speeds(folder, folder / "generated.parquet")


def sentences_of(corpus, split):
    return pl.read_parquet(data_folder() / corpus / f"{split}.parquet", columns=["text"])


def plain_ngram(train, order):
    blank = dbnkit.Backoff(parents=[f"word[-{lag}]" for lag in range(1, order)])
    return dbnkit.fit(dbnkit.Network({"word": blank}), dbnkit.read(train, text="text"))


def with_rare_words_merged(sentences, train):
    """KenLM cannot train `<unk>`, so it gets an ordinary word in the place of the rare ones."""
    counts = Counter(word for line in train["text"] for word in line.split())
    return [
        " ".join(word if counts[word] > 1 else "RARE" for word in line.split())
        for line in sentences["text"]
    ]


def write_lines(lines, path):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def build_kenlm(text, order, folder):
    """The binary model's path, and the two runs that made it."""
    arpa, binary = folder / "kenlm.arpa", folder / "kenlm.bin"
    options = ["-S", "1500M", "-T", folder, "--discount_fallback", "--text", text, "--arpa", arpa]
    runs = run_process("lmplz", "-o", order, *options), run_process("build_binary", arpa, binary)
    arpa.unlink()
    return str(binary), runs


def plain_perplexities(folder):
    train, test = (sentences_of("switchboard", split) for split in ("train", "test"))
    text = write_lines(with_rare_words_merged(train, train), folder / "train.txt")
    lines, rows = with_rare_words_merged(test, train), []
    for order in range(2, 6):
        network = plain_ngram(train, order)
        ours = dbnkit.evaluate(network, test)
        dbnkit.save(network, folder / "exported.arpa")
        exported = kenlm.Model(str(folder / "exported.arpa"))
        scores = np.array(list(map(exported.score, test["text"])))
        model = kenlm.Model(build_kenlm(text, order, folder)[0])
        theirs = 10 ** (-math.fsum(map(model.score, lines)) / ours.tokens)
        rows.append(
            {
                "Order": order,
                "dbnkit": f"{ours.perplexity:.3f}",
                "KenLM": f"{theirs:.3f}",
                "Export's error": abs(scores - ours.sentence_log_probs / math.log(10)).max(),
            }
        )
    return Figures(
        "Plain Kneser-Ney n-grams",
        "Perplexity of Switchboard's test split. Words seen once in training are one unknown word. "
        "The export's error is the largest difference in a sentence's log10 probability, when "
        "KenLM reads dbnkit's ARPA file.",
        rows,
    )


def learned_perplexities(folder):
    rows = []
    for corpus in ("switchboard", "ifadv"):
        train, test = (sentences_of(corpus, split) for split in ("train", "test"))
        plain = min(dbnkit.evaluate(plain_ngram(train, n), test).perplexity for n in range(2, 6))
        for options in ([], DERIVED):
            learned, perplexity = learn_and_evaluate(corpus, options, folder)
            arcs = json.loads(learned.stdout)["arcs"]
            rows.append(
                {
                    "Corpus": corpus,
                    "Options": f"`{' '.join(options)}`" if options else "none",
                    "Perplexity": f"{perplexity:.2f}",
                    "Best plain n-gram": f"{plain:.2f}",
                    "Lower by": f"{1 - perplexity / plain:.1%}",
                    "Seconds": learned.wall,
                    "CPU seconds": learned.cpu,
                    "MB": learned.megabytes,
                    "The word's parents": ", ".join(f"`{a}`" for a, b in arcs if b == "word"),
                }
            )
    return Figures(
        "Learned models",
        "`dbnkit learn` on the training split, without the act labels and with a column of random "
        "labels named `random` added; perplexity of the test split.",
        rows,
    )


def learn_and_evaluate(corpus, options, folder):
    rng = np.random.default_rng(0)
    for split in ("train", "test"):
        table = pl.read_parquet(data_folder() / corpus / f"{split}.parquet")
        table = table.drop(LABELS_OF_THE_WHOLE_SENTENCE, strict=False)
        table = table.with_columns(random=rng.choice(list("abcde"), len(table)))
        table.write_parquet(folder / f"{split}.parquet")
    model, layout = folder / "learned.dbn", ["--text", "text", "--group", "conversation"]
    learned = run_dbnkit(
        "learn", folder / "train.parquet", *layout, *options, "-o", model, "--json"
    )
    return learned, dbnkit.evaluate(dbnkit.load(model), folder / "test.parquet").perplexity


def first_run(folder):
    words = ["learn", data_folder() / "ifadv" / "train.parquet", "--text", "text"]
    words += ["--group", "conversation", "-o", folder / "learned.dbn"]
    runs = dict(zip(("First", "Second"), first_runs(2, *words), strict=True))
    return Figures(
        "The first run",
        "`dbnkit learn` on the Dutch corpus. The first run compiles its kernels.",
        [{"Run": name, "Seconds": run.wall, "CPU seconds": run.cpu} for name, run in runs.items()],
    )


def structure_at_scale(folder, corpus):
    ours = run_dbnkit("learn", corpus, "--text", "text", "-o", folder / "learned.dbn", "--json")
    theirs = run_process(sys.executable, "-c", PYBNESIAN, corpus)
    rows = []
    for tool, process in (("dbnkit", ours), ("PyBNesian", theirs)):
        facts = json.loads(process.stdout)
        arcs = set(map(tuple, facts["arcs"]))
        rows.append(
            {
                "Tool": tool,
                "True arcs found": f"{len(arcs & TRUE_ARCS)} of {len(TRUE_ARCS)}",
                "False arcs": len(arcs - TRUE_ARCS),
                "Seconds": facts.get("seconds", process.wall),
                "CPU seconds": facts.get("cpu", process.cpu),
                "MB": process.megabytes,
            }
        )
    return Figures(
        "Structure of 8 million generated words",
        "22,000 word types and four independent contexts of 2, 2, 21 and 4 values; the word "
        "depends on the one before and on one context. dbnkit's time is the whole command, from "
        "the Parquet file to the saved model. PyBNesian's is its BIC hill climbing alone, and only "
        "its arcs into the word are counted.",
        rows,
    )


def plain_speeds(folder, corpus):
    generated = pl.read_parquet(corpus, columns=["text"])
    corpora = {
        "Switchboard": [sentences_of("switchboard", split) for split in ("train", "test")],
        "Generated": [generated, generate(1_000_000, sample=1).select("text")],
    }
    description, model = folder / "4gram.toml", folder / "4gram.dbn"
    blank = dbnkit.Backoff(parents=["word[-1]", "word[-2]", "word[-3]"])
    dbnkit.save(dbnkit.Network({"word": blank}), description)
    building, scoring = [], []
    for name, (train, test) in corpora.items():
        text = write_lines(train["text"], folder / "train.txt")
        ours = run_dbnkit("fit", description, text, "--text", "text", "-o", model)
        binary, theirs = build_kenlm(text, 4, folder)
        opened = timed(lambda: dbnkit.load(model), repeats=2)
        first = timed(partial(dbnkit.evaluate, opened.result, test.head(1)))
        waits = {"Opening": opened.wall, "First use": first.wall}
        waits["KenLM's opening"] = timed(partial(kenlm.Model, binary), repeats=2).wall
        building.append({"Corpus": name, **building_figures(ours, theirs), **waits})
        for part, table in (("new", test), ("training", train.head(200_000))):
            figures = scoring_figures(opened.result, kenlm.Model(binary), table)
            scoring.append({"Corpus": name, "Text": part, **figures})
    yield Figures(
        "Building a plain 4-gram",
        "From a text file to a saved model: `dbnkit fit`, start-up included, beside `lmplz` and "
        "`build_binary`. Times are in seconds. An opened model lays out its hash table at its "
        "first use, which the next table leaves out.",
        building,
    )
    yield Figures(
        "Scoring with a plain 4-gram",
        "Million tokens a second from Python, starting from strings: `dbnkit.evaluate` on a frame, "
        "beside `kenlm.Model.score` on each sentence. The fastest of five runs.",
        scoring,
    )


def building_figures(ours, theirs):
    wall, cpu = sum(each.wall for each in theirs), sum(each.cpu for each in theirs)
    return {
        "dbnkit": ours.wall,
        "KenLM": wall,
        "Times as fast": wall / ours.wall,
        "By CPU time": cpu / ours.cpu,
        "dbnkit's MB": ours.megabytes,
    }


def scoring_figures(network, model, table):
    lines = table["text"].to_list()
    ours = timed(lambda: dbnkit.evaluate(network, table), repeats=5)
    theirs = timed(lambda: sum(map(model.score, lines)), repeats=5)
    millions = ours.result.tokens / 1e6
    return {
        "Tokens": ours.result.tokens,
        "dbnkit": millions / ours.wall,
        "kenlm": millions / theirs.wall,
        "Times as fast": theirs.wall / ours.wall,
        "By CPU time": theirs.cpu / ours.cpu,
    }
