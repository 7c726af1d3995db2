"""Processes that die, freeze and come back."""

import os
import signal
from pathlib import Path

from harness.binary import INCOMPLETE, PASS, run, wait_for
from harness.farm import SMALL_SUITE, children, finish, hold_mid_task


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_result_waits_in_the_spool_while_both_ends_are_killed(farm):
    submitter, agent, worker = hold_mid_task(farm)
    farm.coordinator.kill()
    farm.coordinator.wait()
    os.kill(worker, signal.SIGCONT)
    (spooled,) = wait_for(lambda: list((farm.folder / "held").glob("*/spool/*.result")))
    agent.kill()
    agent.wait()

    farm.start_coordinator()
    farm.start_agent("held", device="cpu:scalar")
    assert finish(submitter)["coverage"]["executions"] == 20
    assert not spooled.exists()
    assert farm.log("held").count("gemm 1x70x300") == 0, "the spooled task was computed again"
    assert len(farm.ask("runs")["runs"]) == 1


def test_a_killed_workers_task_is_done_again(farm):
    submitter, _, worker = hold_mid_task(farm)
    os.kill(worker, signal.SIGKILL)
    (retried,) = finish(submitter)["coverage"]["retried"]
    assert (retried["device"], len(retried["cases"])) == ("held", 1)


def test_a_killed_agent_takes_its_worker_along_and_its_task_is_leased_again(farm):
    submitter, agent, worker = hold_mid_task(farm)
    agent.kill()
    wait_for(lambda: not is_running(worker))
    farm.start_agent("held", device="cpu:scalar")
    assert finish(submitter)["coverage"]["retried"] == []


def test_a_frozen_agent_loses_its_lease_and_comes_back(unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator("--lease-time", "2s")
    submitter, agent, worker = hold_mid_task(farm)
    agent.send_signal(signal.SIGSTOP)
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: "held" not in farm.connected())
    agent.send_signal(signal.SIGCONT)
    assert finish(submitter)["coverage"]["executions"] == 20


def test_interrupting_a_run_cancels_it_and_frees_the_device(unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator("--lease-time", "6s")
    submitter, _, worker = hold_mid_task(farm)
    submitter.send_signal(signal.SIGINT)
    assert finish(submitter, INCOMPLETE)["run"]["state"] == "cancelled"
    wait_for(lambda: not is_running(worker))
    farm.run()


def test_history_and_identities_outlive_a_restart(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    report = farm.run()
    secrets = farm.secrets("operator")
    farm.coordinator.terminate()
    assert farm.coordinator.wait(timeout=30) == PASS
    assert "cannot reach" in run("runs", *farm.credentials("viewer"), expect=INCOMPLETE).stderr
    run(*farm.run_arguments(SMALL_SUITE), "--timeout", "1s", expect=INCOMPLETE)

    farm.start_coordinator()
    assert farm.secrets("operator") == secrets
    assert farm.ask("report", report["run"]["id"]) == report
    assert farm.run()["coverage"]["roster"] == ["a", "b"]


def test_once_agents_do_the_waiting_work_and_leave(farm):
    submitter = farm.start_run("require.devices = 2\n" + SMALL_SUITE)
    farm.newest_run()
    for name in ("first", "second"):
        run(*farm.agent_arguments(name), "--name", name, "--once")
    assert finish(submitter)["coverage"]["roster"] == ["first", "second"]


def test_a_once_agent_waits_a_bounded_time(farm):
    arguments = [*farm.agent_arguments("a"), "--once", "--wait", "300ms"]
    run(*arguments)
    farm.coordinator.kill()
    assert "cannot reach" in run(*arguments, expect=INCOMPLETE).stderr


def test_the_supervisor_never_loads_the_driver(gpu, farm):
    agent = farm.start_agent("a", "--share-gpu", device=gpu)
    (worker,) = children(agent)
    assert "libcuda" in Path(f"/proc/{worker}/maps").read_text()
    assert "libcuda" not in Path(f"/proc/{agent.pid}/maps").read_text()
