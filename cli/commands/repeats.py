"""Refuse an option that is given two values where it takes one. Click would keep the last, and say nothing."""

import copy

import click


def _takes_one_value(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag or parameter.count)


def _keeping_every_value(command: click.Command) -> click.Command:
    """Return a copy of a command whose parser collects all the values of each option."""
    collecting = copy.copy(command)
    collecting.params = []
    for parameter in command.params:
        if _takes_one_value(parameter):
            parameter = copy.copy(parameter)
            parameter.multiple = True
        collecting.params.append(parameter)
    return collecting


def refuse_repeats(parent: click.Context, command: click.Command, arguments: list[str]) -> None:
    """Raise UsageError if the arguments of a command, or of its subcommand, give an option differing values."""
    context = click.Context(command, parent, info_name=command.name)
    try:
        values, rest, _ = _keeping_every_value(command).make_parser(context).parse_args(list(arguments))
    except click.UsageError:
        return  # the command's own parser is about to report it

    for option in filter(_takes_one_value, command.params):
        distinct = list(dict.fromkeys(values.get(option.name or "", ())))
        if len(distinct) > 1:
            given = " and ".join(map(repr, distinct))
            context.fail(f"{max(option.opts, key=len)} takes one value, but was given {given}")

    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        refuse_repeats(context, command.commands[rest[0]], rest[1:])
