"""`poolstream init`, `doctor` and `status`."""

import click

COMMANDS: list[click.Command] = []
