"""Agents that offer a Python program as the command "probe"."""

import json
import sys

SUITE = '[[command]]\nname = "probe"\n'
PRELUDE = """
import json, os, pathlib, subprocess, sys, time
out = pathlib.Path(os.environ["REPROFARM_OUTPUT"])
given = json.loads(os.environ["REPROFARM_PARAMETERS"])
node = pathlib.Path.cwd().name
"""


def install(folder, source, settings=""):
    """Writes the program and a config for it, which it returns as an agent's flags."""
    folder.mkdir(exist_ok=True)
    (folder / "probe.py").write_text(PRELUDE + source)
    argv = json.dumps([sys.executable, "probe.py"])
    config = folder / "agent.toml"
    config.write_text(f'[commands.probe]\nargv = {argv}\ninputs = ["probe.py"]\n{settings}')
    return ["--config", config]


def start(farm, names, source, *flags, settings="", **options):
    """The program finds its agent's name as `node`."""
    return [
        farm.start_agent(
            name,
            *install(farm.folder / name, source, settings),
            *flags,
            state=f"{name}-state",
            **options,
        )
        for name in names
    ]
