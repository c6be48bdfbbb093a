"""The settings that users may change, apart from the rest so that `--help` imports nothing."""

NETWORK = "triphone"
WEIGHT = 12.0
PENALTY = 20.0
BEAM = 115.0
