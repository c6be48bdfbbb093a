"""The settings that users may change, apart from the rest so that `--help` imports nothing."""

NETWORK = "triphone"
WEIGHT = 14.0
PENALTY = 0.0
BEAM = 50.0
