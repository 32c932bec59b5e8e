"""`poolstream defs`."""

import click


@click.group()
def defs() -> None:
    """Check, explain, test and compare metric definitions."""
