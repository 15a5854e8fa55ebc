"""This package is the command line."""

from linkfit.cli.app import main

__all__ = ["main"]
