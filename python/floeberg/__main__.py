"""`python -m floeberg` is the `floeberg` command."""

from floeberg.cli import main

main()
