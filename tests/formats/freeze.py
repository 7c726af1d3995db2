"""Freezes what this build stores and says, for every later release to open.

    PYTHONPATH=tests .venv/bin/python tests/formats/freeze.py tests/data/formats/N.tar.xz

Run it once for each release that changes a format, and never replace an archive. The keys and
tokens in one belong to a farm that lived for a few seconds on loopback.
"""

import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from harness.binary import FAIL, ROOT, run, wait_for
from harness.farm import ONE_CASE, SMALL_SUITE, Farm, children

QUESTIONS = ["report 1", "report 2", "findings", "baseline list", "compare 1 2"]
KEPT = ["data", "held", "finding.bundle", "baselines.json", "answers.json", "protocol.bin"]
OWN_CASES = """
[[gemm]]
m = 3
n = 5
k = 300
arithmetic = ["integer", "block"]
seed = [1, "fresh"]

[[model]]
model = "seeded:tiny-qwen3.5-moe"
prompts = ["sampled"]
new_tokens = 2
temperature = 0.8

[[screen]]
unit = "fp32"

[[memory]]
"""
COMMAND_CASE = "[[command]]\nname = 'greet'\ntolerance = 0.5\n"
CONFIG = "commands.greet.argv = ['sh', '-c', 'echo hello >$REPROFARM_OUTPUT/text']"


def make_history(farm):
    """A pass that is approved, and then a fault that is explained."""
    config = farm.folder / "config.toml"
    config.write_text(CONFIG)
    farm.start_agent("sound", "--config", config)
    agent = farm.start_agent("faulty", "--config", config)
    farm.run(suite=SMALL_SUITE + ONE_CASE + OWN_CASES + COMMAND_CASE)
    farm.decide("baseline", "approve", 1)
    farm.ask("baseline", "export", farm.folder / "baselines.json")
    farm.restart_agent(agent, "faulty", "--inject", "flip")
    (finding,) = farm.run(suite=SMALL_SUITE + OWN_CASES, expect=FAIL)["findings"]
    bundle = ["--bundle", farm.folder / "finding.bundle"]
    run("explain", finding["id"], *bundle, *farm.credentials("operator"))
    answers = {}
    for question in [*QUESTIONS, f"explain {finding['id']}"]:
        code = FAIL if question in ("report 2", "compare 1 2") else 0
        answers[question] = [code, farm.ask(*question.split(), expect=code)]
    (farm.folder / "answers.json").write_text(json.dumps(answers))


def leave_a_result_in_the_spool(farm):
    """It is all that run 3 lacks."""
    agent = farm.start_agent("held", device="cpu:scalar")
    (worker,) = children(agent)
    os.kill(worker, signal.SIGSTOP)
    only = ["--only", "held", "--only", "sound", "--timeout", "3650d"]
    farm.spawn("run", *farm.run_arguments(ONE_CASE), *only)
    wait_for(lambda: (it := farm.newest_run())["id"] == 3 and it["tasks_done"] == 1)
    farm.coordinator.terminate()
    farm.coordinator.wait()
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: list(farm.folder.glob("held/*/spool/*.result")))


def main():
    with tempfile.TemporaryDirectory() as folder:
        farm = Farm(Path(folder))
        try:
            farm.start_coordinator()
            make_history(farm)
            leave_a_result_in_the_spool(farm)
        finally:
            farm.stop()
        protoc = ["protoc", "--include_imports", f"--descriptor_set_out={folder}/protocol.bin"]
        subprocess.run([*protoc, "proto/services.proto"], cwd=ROOT, check=True)
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            for name in KEPT:
                archive.add(farm.folder / name, name)


if __name__ == "__main__":
    main()
