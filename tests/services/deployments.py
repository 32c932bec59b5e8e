"""The conditions under which compose.yaml and the systemd units run each command, as those files give them."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from tests.helpers import ROOT

COMPOSE = ROOT / "compose"
# What a command gets where its file sets no limit.
_USUAL_OPEN_FILES = 1024
_SYSTEMD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_SYSTEM_UID = 987  # as `useradd --system` might choose


@dataclass
class Conditions:
    """Every path is as the command sees it."""

    argv: list[str]
    uid: int
    home: str
    working_directory: str
    environment: dict[str, str]
    open_files: int  # the soft limit
    most_open_files: int  # the hard limit
    read_only_root: bool
    config_folder: str
    private_folders: list[str] = field(default_factory=list)  # writable, and empty at each start
    shared_folders: list[str] = field(default_factory=list)  # writable by every user of the host
    volumes: dict[str, tuple[str, bool]] = field(default_factory=dict)  # path: its name, and whether it is writable
    copied: dict[str, str] = field(default_factory=dict)  # path: the repository's file that is there
    health_check: list[str] = field(default_factory=list)


def _image():
    """Return the arguments of each kind of instruction in the Dockerfile's last stage."""
    text = (COMPOSE / "Dockerfile").read_text().replace("\\\n", " ")
    last_stage = text.rpartition("\nFROM ")[2]
    instructions = defaultdict(list)
    for line in last_stage.splitlines()[1:]:
        name, _, arguments = line.partition(" ")
        instructions[name].append(arguments)
    return instructions


def compose_services():
    """Return the services that run our image."""
    services = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]
    return {
        name: service
        for name, service in services.items()
        if service.get("build", {}).get("dockerfile") == "compose/Dockerfile"
    }


def in_compose(name):
    service = compose_services()[name]
    image = _image()
    setup = " && ".join(image["RUN"])
    owned_folders = re.search(r"install -d -o poolstream -g poolstream ([^&]*)", setup)[1].split()

    environment = {}
    for pair in " ".join(image["ENV"]).split():
        variable, _, value = pair.partition("=")
        environment[variable] = value.replace("$PATH", "/usr/local/bin:/usr/bin")

    config_folder = None
    volumes = {}
    for mount in service["volumes"]:
        source, target, *options = mount.split(":")
        if source == "./config":
            assert options == ["ro"]
            config_folder = target
        else:
            # A new volume takes its owner from the image's folder, and is root's if there is none.
            volumes[target] = source, options != ["ro"] and target in owned_folders

    copied = {}
    for arguments in image["COPY"]:
        if not arguments.startswith("--from"):
            source, target = arguments.split()
            copied[target] = source

    limits = service["ulimits"]["nofile"]
    entrypoint = service.get("entrypoint") or yaml.safe_load(image["ENTRYPOINT"][-1])
    user = str(service.get("user", image["USER"][-1]))
    return Conditions(
        argv=entrypoint + service["command"],
        uid=int(user.partition(":")[0]),
        home=re.search(r"--home-dir (\S+)", setup)[1],
        working_directory=service.get("working_dir", image["WORKDIR"][-1]),
        environment=environment | service.get("environment", {}),
        open_files=limits["soft"],
        most_open_files=limits["hard"],
        read_only_root=service.get("read_only", False),
        config_folder=config_folder,
        private_folders=service.get("tmpfs", []),
        volumes=volumes,
        copied=copied,
        health_check=service.get("healthcheck", {}).get("test", [])[1:],
    )


def under_systemd(name):
    """`name` is "prune", or an instance of the roles' template."""
    file = "poolstream-prune.service" if name == "prune" else "poolstream@.service"
    text = (COMPOSE / "systemd" / file).read_text().replace("%i", name)
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", text))
    user = unit.get("User", "root")

    environment = {"PATH": _SYSTEMD_PATH, "USER": user}
    for pair in shlex.split(unit.get("Environment", "")):
        variable, _, value = pair.partition("=")
        environment[variable] = value

    volumes = {}
    if "StateDirectory" in unit:
        state = f"/var/lib/{unit['StateDirectory']}"
        environment["STATE_DIRECTORY"] = state
        volumes[state] = name, True

    soft, _, hard = unit.get("LimitNOFILE", str(_USUAL_OPEN_FILES)).partition(":")
    return Conditions(
        argv=shlex.split(unit["ExecStart"].replace("$$", "$")),
        uid=0 if user == "root" else _SYSTEM_UID,
        home=f"/home/{user}",
        working_directory=unit.get("WorkingDirectory", "/"),
        environment=environment,
        open_files=int(soft),
        most_open_files=int(hard or soft),
        read_only_root=unit.get("ProtectSystem") == "strict",
        config_folder=re.search(r"(\S+)/site\.toml", unit["ExecStart"])[1],
        private_folders=["/tmp", "/var/tmp"] if unit.get("PrivateTmp") == "yes" else [],
        shared_folders=unit.get("ReadWritePaths", "").split(),
        volumes=volumes,
    )
