"""The `manifoldkit` command."""

from manifoldkit.cli.app import main

__all__ = ["main"]
