"""What all commands share: help, completion, and how they take a user's mistake."""

import gzip
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from poolstream.cli.main import poolstream
from poolstream.core.config.loading import load_config
from tests.helpers import PROGRAM, RECORDINGS, cli, write

ADS = RECORDINGS / "collector-1.long.gz"
ON_PATH = {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"}


def leaves(group=poolstream, path="poolstream"):
    for name, command in group.commands.items():
        yield from (
            leaves(command, f"{path} {name}") if isinstance(command, click.Group) else [(f"{path} {name}", command)]
        )


def test_each_command_has_an_example():
    assert [path for path, command in leaves() if path not in command.help.partition("\b")[2]] == []


# Each prints what the shell offers after the words in $LINE.
ASKING = {
    "bash": """eval "$(poolstream completion bash)"; compopt() { echo "$2"; }
        IFS=' ' read -ra COMP_WORDS <<<"$LINE"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _poolstream_completion poolstream; printf '%s\\n' "${COMPREPLY[@]}" """,
    "fish": 'poolstream completion fish | source; complete -C "$LINE" | cut -f1',
    "zsh": """zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'autoload compinit; compinit -uD; eval "$(poolstream completion zsh)"'
        zpty -w shell $'print -l $((6 * 7))BEGIN '$'; poolstream() { print -l $@[-1] $((6 * 7))END }'
        zpty -r shell seen '*42BEGIN*'; zpty -w shell "$LINE"$'\\t'
        zpty -r shell seen '*42END*'; print -r -- "${${(f)${seen//$'\\r'}}[-2]}" | grep -o '[a-z.]*$' """,
}


@pytest.mark.parametrize("shell", [shell for shell in ASKING if shutil.which(shell)])
def test_tab_completes_commands_choices_pools_and_files(tmp_path, shell):
    write(tmp_path / "site.toml", "[pools.north]\n[pools.south]")
    for line, offered in {
        "poolstream doc": "doctor",
        "poolstream sink ot": "otlp",
        "poolstream status site.toml --pool so": "south",
        "poolstream eval --defs si": "default" if shell == "bash" else "site.toml",  # bash's own, for files
    }.items():
        env = os.environ | ON_PATH | {"LINE": line, "HOME": str(tmp_path), "TERM": "dumb"}
        result = subprocess.run([shell, "-c", ASKING[shell]], cwd=tmp_path, env=env, capture_output=True, timeout=60)
        assert result.stdout.decode().split() == [offered], (line, result.stderr)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("docter", 2, "Did you mean doctor?"),
        (f"eval --constraint $'Name == \"\\xe9\"' {ADS}", 2, "UTF-8"),
        (f"eval --defs '' {ADS}", 2, "the path is empty"),
        (f"eval {ADS} >/dev/full", 1, "No space left"),
        ("eval - <&-", 0, "holds no ads"),
        ("status site.toml --max-lag soon", 2, "not a duration"),
    ],
    ids=["command", "encoding", "empty path", "full disk", "no input", "duration"],
)
def test_a_mistake_gets_a_message(words, status, said):
    result = subprocess.run(["bash", "-c", f"{PROGRAM} {words}"], capture_output=True, text=True)
    assert result.returncode == status and said in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_unwanted(no_color):
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, "doctor", "missing.toml"], stdout=theirs, env=os.environ | {"NO_COLOR": no_color})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(10000)
    assert b"missing.toml" in shown and (b"\x1b[" in shown) != bool(no_color)


def test_files_as_windows_saves_them_give_the_same(tmp_path):
    config, ads = '# é\n[pools.north]\ncollectors = ["cm"]\n', gzip.decompress(ADS.read_bytes()).decode()
    clean = load_config(str(write(tmp_path / "clean.toml", config)))
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "saved.toml").write_text(config, encoding, newline="\r\n")
        assert load_config(str(tmp_path / "saved.toml")) == clean
    (tmp_path / "ads").write_text(ads, "utf-16", newline="\r\n")
    assert cli("eval", tmp_path / "ads").stdout == cli("eval", ADS).stdout != ""


@pytest.mark.parametrize(("words", "status"), [(["--version"], 0), (["--no-such-flag"], 2)])
def test_beside_a_kafka_client_it_ends_without_the_libraries_clean_up(tmp_path, words, status):
    """The real crash is a race, so `abort` stands for OpenSSL's exit handler."""
    code = """
        import atexit, ctypes, confluent_kafka
        from poolstream.cli import main
        libc, run = ctypes.CDLL(None), main.run
        getattr(libc, "__cxa_atexit")(libc.abort, None, None)
        main.run = lambda: atexit.register(open, "tidied", "w") and run()
        main.main()
    """
    ended = subprocess.run([sys.executable, write(tmp_path / "program.py", code), *words], cwd=tmp_path)
    assert ended.returncode == status and (tmp_path / "tidied").exists()


def options_of_one_value():
    for path, command in leaves():
        for option in command.params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                yield path.split()[1:], option


def test_no_command_takes_the_last_of_two_values_in_silence(program):
    tried = []
    for command, option in options_of_one_value():
        said = program(*command, option.opts[0], "1", f"{option.opts[-1]}=2", status=2).err[-1]
        assert said in [f"Error: {name} takes one value, but was given '1' and '2'" for name in option.opts]
        tried.append(" ".join([*command, option.opts[-1]]))
    assert {"usage --month", "report --output", "defs check --config", "workflow stats --format"} <= set(tried)


@pytest.mark.parametrize("command", [["eval"], ["defs", "explain", "htcondor.pool.cores"]])
def test_a_name_is_let_only_one_value(program, command):
    said = program(*command, ADS, "--let=MinMemoryMiB=1", "--let", "minmemorymib = 2", status=2).err[-1]
    assert "minmemorymib takes one value, but was given '1' and '2'" in said


def test_a_repeat_that_loses_nothing_passes(program):
    once = ["--pool=north", "--no-per-node", "--let=MinMemoryMiB=1", "--constraint", "true"]
    assert program("eval", *once, *once, ADS).out == program("eval", *once, ADS).out != []
    assert "--pool: No such file" in program("eval", "--pool=a", "--", "--pool", "b", status=1).err[-1]
