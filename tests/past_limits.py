"""For each limit, a command that goes past it, and the words that its refusal must hold."""

from pathlib import Path

import numpy as np

import dbnkit


def variables():
    names = ",".join(f"v{number}" for number in range(20_001))
    Path("wide.csv").write_text(f"{names}\n" + ("a," * 20_000 + "a\n") * 2)
    return "learn wide.csv -o out.dbn", "the limit is 20,000"


def states():
    Path("many.toml").write_text("[variables.a]\nstates = 10000001\n")
    return "show many.toml", "10,000,000 states"


def lags():
    Path("steps.csv").write_text("id,a\n" + "1,x\n1,y\n" * 100)
    return "learn steps.csv --sequence id --lags 101 -o out.dbn", "at most 100"


def sentence_length():
    Path("long.txt").write_text("so on " * 500_001)
    return "learn long.txt -o out.dbn", "the limit is 1,000,000"


def table_cells():
    Path("ids.csv").write_text("a,b,c,d\n" + "".join(f"{n},{n},{n},{n}\n" for n in range(5000)))
    Path("dense.toml").write_text(
        "".join(f"[variables.{name}]\n" for name in "abc")
        + '[variables.d]\ntype = "table"\nparents = ["a", "b", "c"]\n'
    )
    return "fit dense.toml ids.csv -o out.dbn", "the limit is 100,000,000"


def compiled_arcs():
    moves = np.full((2, 2, 2), 0.5)
    ring = {
        f"c{n}": dbnkit.Table(
            moves, parents=[f"c{n}[-1]", f"c{(n + 1) % 40}[-1]"], initial=moves[0, 0]
        )
        for n in range(40)
    }
    seen = {f"x{n}": dbnkit.Table(moves[0], parents=[f"c{n}"]) for n in range(40)}
    dbnkit.save(dbnkit.Network(ring | seen), "ring.dbn")
    Path("seen.csv").write_text(",".join(["id", *seen]) + "\n" + ("0," * 40 + "1\n") * 3)
    return "evaluate ring.dbn seen.csv --sequence id", "50,000,000"


def model_size():
    with Path("vast.dbn").open("wb") as file:
        file.truncate(64 * 2**30 + 1)  # A hole, which takes no room on the disk.
    return "show vast.dbn", "limit of 64 GiB"


def sampled_steps():
    Path("coin.toml").write_text("[variables.a]\nprobabilities = { x = 0.5, y = 0.5 }\n")
    return "sample coin.toml -n 1000000001 -o out.csv", "1,000,000,000"


CASES = (
    variables,
    states,
    lags,
    sentence_length,
    table_cells,
    compiled_arcs,
    model_size,
    sampled_steps,
)
