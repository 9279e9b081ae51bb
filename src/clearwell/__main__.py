"""`python -m clearwell`."""

from clearwell.cli.main import main

main()
