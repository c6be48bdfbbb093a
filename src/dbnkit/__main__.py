"""`python -m dbnkit` runs the command line."""

from dbnkit.cli.app import main

main()
