"""Find the command lines in the manual, and read them as the program would."""

import re
import shlex
from dataclasses import dataclass
from itertools import groupby

import click

from poolstream.cli.main import poolstream

_SHELL_FENCES = ("", "sh", "bash", "shell", "console")
_PROGRAM = re.compile(r"(?:^|[|&;(=]\s*|\bsudo (?:-u \w+ )?)(?:[\w./~-]*/)?poolstream +(?=[a-z-])")


@dataclass(frozen=True)
class Step:
    kind: str  # "shell", "toml", "heading", or "mention" for code within a sentence
    text: str


def steps(text):
    fence, block = None, []
    for line in re.sub(r"\\\n\s*", "", text).splitlines():
        if line.lstrip().startswith("```"):
            if fence == "toml":
                yield Step("toml", "\n".join(block))
            fence, block = line.strip()[3:] if fence is None else None, []
        elif fence in _SHELL_FENCES or (fence is None and line.startswith("    ")):
            yield Step("shell", line.strip().removeprefix("$ "))
        elif fence:
            block.append(line)
        elif line.startswith("#"):
            yield Step("heading", line)
        else:
            yield from (Step("mention", code.replace("\\|", "|")) for code in re.findall(r"`([^`]+)`", line))


def invocations(line):
    """Yield the arguments of each call of the program in a line of shell."""
    for match in _PROGRAM.finditer(line):
        words = shlex.shlex(re.sub(r"[<$]\([^)]*\)", "FILE", line[match.end() :]), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(next(groupby(words, lambda word: set(word) <= set("|&;<>()")))[1])


def parsed(words):
    """Return the context of the command that the words name, or None if they only ask for help."""
    command, context, words = poolstream, None, list(words)
    try:
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            context = click.Context(command, context, **command.context_settings)
            _, command, words = command.resolve_command(context, words)
        return command.make_context(command.name, words, context)
    except click.exceptions.Exit:
        return None


def fault(step):
    """Say why a step's commands don't parse. A sentence may leave arguments out, or have PLACEHOLDERS for them."""
    for words in invocations(step.text) if step.kind in ("shell", "mention") else ():
        try:
            parsed(words)
        except click.UsageError as error:
            message = error.format_message()
            loose = isinstance(error, click.MissingParameter | click.exceptions.NoArgsIsHelpError) or re.search(
                r"requires an argument|'[A-Z]+'( is|:)|command '[A-Z]+'", message.partition("': ")[2] or message
            )
            if not (step.kind == "mention" and loose):
                return f"{step.text}: {message}"
    return None
