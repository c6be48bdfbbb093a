"""The public verbs, each choosing the machinery that suits the network and the data."""
