"""What a node does to a program costs coverage, and blames nobody."""

import json
import subprocess

import pytest
from harness.binary import FAIL, INCOMPLETE
from harness.farm import kinds
from harness.programs import SUITE, start

WRITES = "(out / 'result').write_text('the same')\n"


def on_one_node(farm, failure, expect, settings=""):
    start(farm, "abc", f"if node == 'c':\n    {failure}\n{WRITES}", settings=settings)
    return farm.run(suite=SUITE, expect=expect)


def shell(command):
    return f"os.execvp('sh', ['sh', '-c', {command!r}])"


def assert_only_coverage_is_lost(report, words):
    (gap,) = report["coverage"]["missing"]
    assert (report["findings"], gap["device"]) == ([], "c")
    assert words in gap["reason"]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (
            "os.kill(os.getpid(), 9)",
            "killed by signal 9 (Killed), as when its node is out of memory",
        ),
        (shell("sh -c 'kill -9 $$'; exit $?"), "code 137, as when its node is out of memory"),
        ("os.kill(os.getppid(), 9); sys.exit()", "lost the process that watched over it"),
        ("bytearray(1 << 60)", "ran out of memory"),
        (shell("no-such-program"), "is not installed"),
        (shell("./agent.toml"), "code 126"),
        ("import no_such_module", "is not installed"),
        ("os.write(os.open('/dev/full', os.O_WRONLY), b'x')", "a disk is full"),
        (shell("ulimit -c 0; ulimit -f 1; head -c 9999 /dev/zero >big"), "limit on a file's size"),
        (
            shell(
                "ulimit -c 0; ulimit -f 1; env --default-signal head -c 9999 /dev/zero >big; exit"
            ),
            "code 153, as it met the limit",
        ),
    ],
)
def test_a_shortage_on_one_node_blames_nobody(farm, failure, words):
    assert_only_coverage_is_lost(on_one_node(farm, failure, INCOMPLETE), words)


@pytest.mark.parametrize(
    "failure",
    [
        "time.sleep(60)",
        "print('No module named optional', 'wrong result', sep='\\n'); sys.exit(1)",
        "print('No space left on device', flush=True); os.kill(os.getpid(), 10)",
    ],
)
def test_a_timeout_and_a_failure_after_a_warning_are_still_errors(farm, failure):
    report = on_one_node(farm, failure, FAIL, settings="timeout = '2s'")
    assert kinds(report) == {("device_error", "c")}


def test_a_program_that_cannot_be_started_blames_nobody(farm):
    for name in "abc":
        (farm.folder / name).mkdir()
        config = farm.folder / name / "agent.toml"
        config.write_text(f"[commands.probe]\nargv = {json.dumps(['./probe'])}")
        if name != "c":
            (farm.folder / name / "probe").write_text("#!/bin/sh\necho 1 >$REPROFARM_OUTPUT/y")
            (farm.folder / name / "probe").chmod(0o755)
        farm.start_agent(name, "--config", config, state=f"{name}-state")
    assert_only_coverage_is_lost(farm.run(suite=SUITE, expect=INCOMPLETE), "cannot be started")


@pytest.mark.parametrize(
    ("limit", "filler"),
    [
        ("size=8m", "(out / 'big').write_bytes(bytes(9 << 20))"),
        ("nr_inodes=40", "[(out / str(i)).touch() for i in range(40)]"),
    ],
)
def test_outputs_that_a_full_disk_cut_short_are_not_compared(farm, limit, filler):
    disk = farm.folder / "c-state"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", limit, "tmpfs", disk]).returncode != 0:
        pytest.skip("this user may not mount a tmpfs")
    try:
        start(farm, "abc", f"{WRITES}try:\n    node == 'c' and {filler}\nexcept OSError:\n    pass")
        assert_only_coverage_is_lost(farm.run(suite=SUITE, expect=INCOMPLETE), "is full")
    finally:
        farm.stop()
        subprocess.run(["umount", "--lazy", disk], check=True)
