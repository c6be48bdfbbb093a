"""The sizes past which dbnkit refuses at once, instead of running out of time or memory."""

MAX_VARIABLES = 20_000
MAX_STATES = 10_000_000
MAX_LAG = 100
MAX_SENTENCE_WORDS = 1_000_000
MAX_TABLE_CELLS = 100_000_000
MAX_COMPILED_ARCS = 50_000_000
MAX_MODEL_BYTES = 64 * 2**30
