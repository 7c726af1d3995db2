"""Full disks, wrong clocks, copied folders and faulty workers: none gives a false verdict."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness.binary import BAD_INPUT, FAIL, INCOMPLETE, PASS, command, run, wait_for
from harness.farm import ONE_CASE, children, finish, hold_mid_task, kinds

# A process of its own, since agents wait while any other has a context on their GPU.
HOG = """
import ctypes, signal
from ctypes import byref, c_size_t, c_void_p
cuda, context, free = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_size_t()
assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert cuda.cuMemGetInfo_v2(byref(free), byref(c_size_t())) == 0
assert cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(free.value - (1 << 30))) == 0
print("full", flush=True)
signal.pause()
"""


@pytest.fixture
def small_disk(unstarted_farm):
    """A file system of 8 MiB."""
    folder = unstarted_farm.folder / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]).returncode != 0:
        pytest.skip("this user may not mount a tmpfs")
    yield folder
    unstarted_farm.stop()
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with contextlib.suppress(OSError):
        (disk / "ballast").write_bytes(bytes(9 << 20))
    assert shutil.disk_usage(disk).free == 0


def shift_clock(monkeypatch, offset):
    """For the processes that start from now on."""
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
    if not libraries:
        pytest.skip("faketime is not installed")
    monkeypatch.setenv("LD_PRELOAD", str(libraries[0]))
    monkeypatch.setenv("FAKETIME", offset)
    monkeypatch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    monkeypatch.setenv("FAKETIME_FORCE_MONOTONIC_FIX", "0")


def test_a_coordinators_full_disk_acknowledges_nothing_and_loses_nothing(
    unstarted_farm, small_disk
):
    farm = unstarted_farm
    farm.data = small_disk / "data"
    farm.start_coordinator()
    submitter, _, worker = hold_mid_task(farm)
    fill(small_disk)
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: farm.get("/healthz").status == 503)
    wait_for(lambda: "cannot be written" in farm.log("held"))
    assert list(farm.folder.glob("held/*/spool/*.result"))
    assert farm.newest_run()["state"] == "running"

    (small_disk / "ballast").unlink()
    assert finish(submitter)["coverage"]["executions"] == 20
    assert farm.get("/healthz").status == 200


def test_an_agents_full_disk_costs_no_result(farm, small_disk):
    farm.start_agent("a")
    farm.spawn("full", *farm.agent_arguments(small_disk), "--name", "full")
    wait_for(lambda: "full" in farm.connected())
    fill(small_disk)
    assert farm.run()["coverage"]["executions"] == 20
    assert "kept in memory" in farm.log("full")


def test_a_torn_spool_file_is_set_aside_and_its_task_computed_again(farm):
    submitter, agent, worker = hold_mid_task(farm)
    farm.coordinator.kill()
    os.kill(worker, signal.SIGCONT)
    (spooled,) = wait_for(lambda: list(farm.folder.glob("held/*/spool/*.result")))
    agent.kill()
    agent.wait()
    spooled.write_bytes(spooled.read_bytes()[:-3])
    farm.restart_coordinator()
    farm.start_agent("held", device="cpu:scalar")
    assert finish(submitter)["coverage"]["executions"] == 20
    assert spooled.with_suffix(".result.damaged").exists()


@pytest.mark.parametrize("offset", ["-20y", "+20y"])
def test_an_agents_clock_decides_nothing(farm, monkeypatch, offset):
    farm.start_agent("a")
    with monkeypatch.context() as patch:
        shift_clock(patch, offset)
        farm.spawn("odd", *farm.agent_arguments("odd"), "--name", "odd")
    wait_for(lambda: "odd" in farm.connected())
    assert farm.run()["findings"] == []
    assert farm.log("odd")[:5] != farm.log("a")[:5], "the clock was not shifted"


def test_a_coordinators_clock_that_jumps_ahead_ends_a_run_with_no_pass(farm, monkeypatch):
    submitter, _, _ = hold_mid_task(farm)
    with monkeypatch.context() as patch:
        shift_clock(patch, "+1y")
        farm.restart_coordinator()
    assert finish(submitter, INCOMPLETE)["findings"] == []


def test_a_cloned_state_folder_is_no_second_witness(farm):
    farm.start_agent("a")
    shutil.copytree(farm.folder / "a", farm.folder / "clone")
    farm.spawn("clone", *farm.agent_arguments("clone"), "--name", "clone")
    wait_for(lambda: "if this state folder is a copy" in farm.log("clone"))
    assert farm.run_incomplete(suite=ONE_CASE)["coverage"]["roster"] == ["a"]


def test_two_agents_on_one_gpu_are_one_witness(farm, gpu):
    farm.start_agent("a", device=gpu)
    farm.spawn("second", *farm.agent_arguments("second", gpu), "--share-gpu")
    wait_for(lambda: "holds this device" in farm.log("second"))
    assert farm.run_incomplete(suite=ONE_CASE)["coverage"]["roster"] == ["a"]


def test_a_stray_read_costs_the_worker_and_one_try_but_no_verdict(farm, device):
    """On a GPU this is a sticky error, after which every call of that process fails."""
    farm.start_agent("a")
    agent = farm.start_agent("stray", "--inject", "stray", "--share-gpu", device=device)
    workers = children(agent)
    (retried,) = farm.run(suite=ONE_CASE)["coverage"]["retried"]
    assert ("illegal memory access" if "cuda" in device else "signal 11") in retried["reason"]
    assert not set(workers) & set(children(agent))


def test_a_gpu_that_runs_out_of_memory_gives_no_verdict_and_stays_usable(farm, gpu):
    farm.start_agent("a", "--share-gpu", device=gpu)
    farm.start_agent("b", "--cost-cap", 1000)
    hog = farm.adopt(subprocess.Popen([sys.executable, "-c", HOG], stdout=subprocess.PIPE))
    assert hog.stdout.readline() == b"full\n"
    large = "[[gemm]]\nm = 1\nn = 65536\nk = 65536\n"
    report = farm.run("--only", "a", "--only", "b", suite=large + ONE_CASE, expect=INCOMPLETE)
    hog.kill()
    hog.wait()
    assert "too little memory" in report["coverage"]["missing"][0]["reason"]
    assert (report["findings"], report["cases"][1]["verdict"]) == ([], "pass")
    again = farm.run("--only", "a", suite=large, expect=INCOMPLETE)
    assert again["coverage"]["ran"] == 1


def test_an_idle_agent_holds_no_gpu_and_little_memory(farm, gpu):
    agent = farm.start_agent("a", "--idle-timeout", "1s", device=gpu)
    farm.run(suite=None)
    wait_for(lambda: not children(agent))
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    assert str(agent.pid) not in subprocess.check_output(query, text=True).split()
    files = [file.readlink() for file in Path(f"/proc/{agent.pid}/fd").iterdir()]
    assert not [file for file in files if "nvidia" in str(file)]
    assert int(Path(f"/proc/{agent.pid}/statm").read_text().split()[1]) * 4096 < 50e6


def test_a_case_that_kills_every_worker_is_given_up_and_blames_no_device(farm):
    for name in ("a", "b"):
        farm.start_agent(name, "--inject", "crash")
    report = farm.run("--only", "a", "--only", "b", suite=ONE_CASE, expect=INCOMPLETE)
    assert report["findings"] == []
    assert farm.log("a").count("signal 6") == 3


def test_sigterm_finishes_and_delivers_the_task_in_hand(farm):
    submitter, agent, worker = hold_mid_task(farm)
    agent.terminate()
    wait_for(lambda: "stopping after the task in hand" in farm.log("held"))
    os.kill(worker, signal.SIGCONT)
    assert agent.wait() == PASS
    assert farm.newest_run()["tasks_done"] == 5
    farm.start_agent("held", device="cpu:scalar")
    assert finish(submitter)["coverage"]["retried"] == []


def test_cancel_ends_a_run_and_keeps_what_it_found(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("c", "--inject", "flip")
    submitter = farm.start_run('open_for = "1h"\n' + ONE_CASE)
    wait_for(lambda: farm.newest_run()["waiting_for"])
    assert "is cancelled" in run("cancel", 1, *farm.credentials("operator")).stdout
    assert kinds(finish(submitter, FAIL)) == {("device_fault", "c")}


def test_a_busy_node_is_covered_by_its_recent_result(farm, tmp_path):
    suite = 'require.within = "7d"\n' + ONE_CASE
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("busy", "--check", f"test ! -e {tmp_path}/job")
    farm.run(suite=suite)
    (tmp_path / "job").touch()
    report = wait_for(lambda: (it := farm.run(suite=suite))["coverage"]["carried_over"] and it)
    assert [gap["device"] for gap in report["coverage"]["recent"]] == ["busy"]


def test_a_data_folder_on_a_network_file_system_is_refused(tmp_path):
    """The table of mounts is staged, in a namespace of the test's own."""
    if subprocess.run(["unshare", "--mount", "mount", "-t", "tmpfs", "x", "/proc"]).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    table = f"1 0 8:1 / / rw - ext4 disk rw\n2 1 0:9 / {tmp_path} rw - nfs4 files:/ rw"
    stage = 'mount -t tmpfs x /proc; mkdir /proc/self; echo "$0" >/proc/self/mountinfo; exec "$@"'
    where = ["--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    staged = ["unshare", "--mount", "sh", "-ec", stage, table, *command("coordinator", *where)]
    result = subprocess.run(staged, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == BAD_INPUT
    assert "network file system (nfs4)" in result.stderr
    assert not (tmp_path / "data").exists()
