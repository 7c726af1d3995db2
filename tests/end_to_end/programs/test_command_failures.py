"""Programs that misbehave."""

from pathlib import Path

import pytest
from harness.binary import FAIL, INCOMPLETE, run, wait_for
from harness.farm import ONE_CASE, children, kinds
from harness.programs import SUITE, start

WRITES = "(out / 'result').write_text('the same')\n"
# A grandchild in a session of its own, which notes its id and would stay for a minute.
DAEMON = """
subprocess.run(["sh", "-c", "setsid sleep 60 & echo $! >> daemons"])
"""


def daemons(farm):
    return [pid for file in farm.folder.glob("*/daemons") for pid in file.read_text().split()]


def are_gone(pids):
    return not any(Path("/proc", pid).exists() for pid in pids)


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (WRITES + DAEMON + "time.sleep(60)", "timeout = '1s'", "ran past its timeout of 1s"),
        (WRITES + DAEMON, "", "left processes running"),
        (WRITES + "while True: print('x' * 999)", "max_output = '1MB'", "more than its max_output"),
        ("(out / 'big').write_bytes(bytes(2_000_000))", "max_output = '1MB'", "its max_output"),
        ("for i in range(10**9): (out / str(i)).touch()", "max_output = '100kB'", "its max_output"),
        ("", "", "wrote nothing"),
        ("(out / 'empty').touch()", "", "wrote nothing"),
        ("(out / 'link').symlink_to(pathlib.Path('probe.py').resolve())", "", "link is a link"),
        (WRITES + "(out / 'up').symlink_to(pathlib.Path.cwd())", "", "up is a link"),
        ("os.link('agent.toml', out / 'hard')", "", "hard is a link"),
        ("out.rmdir(); out.symlink_to(pathlib.Path.cwd())", "", "its folder is gone"),
        ("os.mkfifo(out / 'pipe')", "", "special file"),
        ("(out / 't.safetensors').write_text('torn')", "", "t.safetensors"),
        ("(out / 'x.npy').write_text('this is no array')", "", "damaged .npy"),
        (WRITES + DAEMON + "sys.exit(7)", "", "exited with code 7"),
        (WRITES + "os.kill(os.getpid(), 9)", "", "killed by signal 9"),
    ],
)
def test_it_costs_its_own_task_and_is_never_agreement(farm, source, settings, words):
    start(farm, "ab", source, settings=settings)
    report = farm.run("--only", "a", "--only", "b", suite=ONE_CASE + SUITE, expect=INCOMPLETE)
    assert [case["verdict"] for case in report["cases"]] == ["pass", "incomplete"]
    assert [words in gap["reason"] for gap in report["coverage"]["missing"]] == [True, True]
    assert are_gone(daemons(farm))
    assert (farm.folder / "a" / "probe.py").exists()


def test_a_failure_on_one_node_is_its_error_and_keeps_the_end_of_the_log(farm):
    source = """
if node == "c":
    print(*range(10000), sep="\\n", flush=True)
    os.write(2, b"out of \\x1b[31m\\xff memory\\n")
    sys.exit(1)
"""
    start(farm, "abc", source + WRITES)
    report = farm.run(suite=SUITE, expect=FAIL)
    assert kinds(report) == {("device_error", "c")}
    (gap,) = report["coverage"]["missing"]
    assert gap["log"] == [*map(str, range(9981, 10000)), r"out of \x1b[31m\xff memory"]
    assert "  | 9999\n" in run("report", 1, *farm.credentials("viewer"), expect=FAIL).stdout


@pytest.mark.parametrize("victim", ["run", "agent"])
def test_its_processes_end_with_a_cancelled_run_and_with_a_killed_agent(farm, victim):
    (agent,) = start(farm, "a", DAEMON + "time.sleep(60)")
    submitter = farm.start_run(SUITE)
    pids = wait_for(lambda: daemons(farm))
    assert children(agent)
    assert not are_gone(pids)
    if victim == "run":
        submitter.terminate()
    else:
        agent.kill()
    wait_for(lambda: are_gone(pids))
    wait_for(lambda: not list(farm.folder.glob("*-state/outputs/*/*")))
