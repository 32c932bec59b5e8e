"""`poolstream top` and `poolstream report`."""

import click

COMMANDS: list[click.Command] = []
