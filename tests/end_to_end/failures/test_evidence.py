"""What an agent has computed reaches the coordinator, however its task ends."""

import os
import signal
import time
from pathlib import Path

import grpc
import pytest
from harness.binary import BAD_INPUT, FAIL, INCOMPLETE, PASS, wait_for
from harness.farm import ONE_CASE, children
from harness.programs import install
from harness.scripted import COMMAND, LEASE, gemm

SOAK = {"soak_ms": 100_000}
FAILED, INTERRUPTED = 4, 5
WRITES = "(out / 'result').write_text('the same')\n"
# The program's first execution succeeds, and the rest is for the later ones.
FIRST_SUCCEEDS = """
if not os.path.exists("ran"):
    open("ran", "w")
    sys.exit()
open("again", "w")
"""


def differs(outcome):
    return len(outcome.digests) > 1


def soak_with_a_fault(script, *flags):
    agent, worker = script.start_agent("--inject", "intermittent", *flags)
    script.give(gemm(), **SOAK)
    script.next_so_far(differs)
    return agent, worker


def test_a_restart_in_mid_soak_without_the_fault_does_not_pass(farm):
    farm.start_agent("sound")
    agent = farm.start_agent("flaky", "--inject", "intermittent")
    submitter = farm.start_run(ONE_CASE + "soak = '4s'")
    wait_for(lambda: list(farm.folder.glob("flaky/*/spool/*.result")))
    time.sleep(1)
    agent.kill()
    agent.wait()
    wait_for(lambda: "flaky" not in farm.connected())
    farm.start_agent("flaky")
    assert submitter.wait(timeout=120) == FAIL
    assert [it["devices"] for it in farm.ask("findings")["findings"]] == [["flaky"]]


def test_a_mismatch_is_spooled_and_sent_at_once_and_its_counts_follow(script):
    soak_with_a_fault(script)
    (spooled,) = script.spooled()
    assert differs(spooled.outcome)
    assert (spooled.outcome.is_partial, spooled.outcome.problem.kind) == (True, INTERRUPTED)
    later = script.next_so_far(lambda it: differs(it) and it.digests[1].count > 10)
    assert later.HasField("kept")
    assert later.input_digest
    assert later.threads > 0
    known = len(script.heard)
    time.sleep(2)
    assert sum(it.heartbeat.HasField("so_far") for it in script.heard[known:]) <= 3


def test_a_failed_self_check_is_sent_at_once(script):
    script.start_agent("--inject", "flip")
    script.give(gemm("integer"), **SOAK)
    assert len(script.next_so_far(lambda it: it.self_checks.failures).digests) == 1


def test_a_long_task_sends_its_first_digest_once_and_its_result_replaces_that(script):
    script.start_agent("--inject", "slow")
    script.give(gemm(), repeats=12)
    assert len(script.next_so_far().digests) == 1
    outcome = script.next_result()
    assert (outcome.is_partial, outcome.digests[0].count, outcome.drill_hits) == (False, 12, 12)
    assert [it.outcome for it in script.spooled()] == [outcome]
    assert sum(it.heartbeat.HasField("so_far") for it in script.heard) == 1


def test_a_short_clean_task_sends_only_its_result(script):
    script.start_agent()
    script.give(gemm(), repeats=20)
    assert not script.next_result().HasField("drill_hits")
    assert not any(it.heartbeat.HasField("so_far") for it in script.heard)


def test_after_a_reconnection_the_running_task_is_still_no_result(script):
    script.start_agent()
    script.give(gemm(), **SOAK)
    first = script.next_so_far()
    script.hang_up()
    script.next(lambda it: it.HasField("hello"))
    assert script.next_so_far() == first
    assert not any(it.HasField("result") for it in script.heard)


def test_what_a_killed_agent_spooled_is_a_result_at_its_next_start(script):
    agent, _ = soak_with_a_fault(script)
    agent.kill()
    agent.wait()
    script.start_agent()
    outcome = script.next_result()
    assert outcome.is_partial
    assert differs(outcome)
    script.say(receipt={"lease": LEASE})
    wait_for(lambda: not list(script.farm.folder.glob("state/*/spool/*.result")))


@pytest.mark.parametrize(
    ("sent", "kind"),
    [(signal.SIGKILL, INTERRUPTED), (signal.SIGUSR1, FAILED), (signal.SIGSTOP, FAILED)],
)
def test_a_worker_that_dies_or_hangs_leaves_its_evidence(script, sent, kind):
    _, worker = soak_with_a_fault(script, "--task-timeout", "2s")
    os.kill(worker, sent)
    outcome = script.next_result()
    assert (outcome.is_partial, outcome.problem.kind, len(outcome.digests)) == (False, kind, 2)


def test_a_revoked_task_is_delivered_as_far_as_it_got(script):
    soak_with_a_fault(script)
    script.say(revoked=LEASE)
    outcome = script.next_result()
    assert outcome.is_partial
    assert differs(outcome)
    script.next(lambda it: it.HasField("ready"))


def test_a_task_that_the_drain_limit_cuts_is_delivered_before_the_agent_leaves(script):
    agent, _ = soak_with_a_fault(script, "--drain-time", "1ms")
    agent.terminate()
    outcome = script.next_result()
    script.say(receipt={"lease": LEASE})
    assert outcome.is_partial
    assert differs(outcome)
    assert agent.wait(timeout=30) == PASS
    assert script.spooled() == []


def finish_behind_a_frozen_supervisor(script, *flags):
    """The outcome waits in the worker's socket."""
    agent, worker = script.start_agent(*flags)
    os.kill(worker, signal.SIGSTOP)
    script.give(gemm(), repeats=3)
    script.next(lambda it: it.heartbeat.HasField("lease"))
    agent.send_signal(signal.SIGSTOP)
    os.kill(worker, signal.SIGCONT)
    time.sleep(1)
    return agent


def test_a_finished_result_is_delivered_though_its_revocation_comes_first(script):
    agent = finish_behind_a_frozen_supervisor(script)
    script.say(revoked=LEASE)
    time.sleep(0.2)
    agent.send_signal(signal.SIGCONT)
    outcome = script.next_result()
    assert (outcome.is_partial, outcome.digests[0].count) == (False, 3)


def test_a_finished_result_is_kept_though_a_stop_signal_comes_first(script):
    agent = finish_behind_a_frozen_supervisor(script, "--drain-time", "1ms")
    agent.terminate()
    agent.send_signal(signal.SIGCONT)
    assert script.next_result().digests[0].count == 3
    assert agent.wait(timeout=30) == PASS
    assert "leaving with 1 result in" in script.farm.log("agent")
    assert len(script.spooled()) == 1


def test_an_agent_that_is_turned_away_spools_what_its_worker_has(script, tmp_path):
    source = WRITES + FIRST_SUCCEEDS + "time.sleep(60)"
    agent, _ = script.start_agent(*install(tmp_path / "program", source))
    script.give(COMMAND, repeats=2)
    wait_for((tmp_path / "program" / "again").exists, pause=0.01)
    script.hang_up(grpc.StatusCode.INVALID_ARGUMENT)
    assert agent.wait(timeout=30) == BAD_INPUT
    (spooled,) = script.spooled()
    assert [output.name for output in spooled.outcome.transcript.outputs] == ["result"]


def test_a_failure_during_the_drain_is_delivered(script, tmp_path):
    source = "open('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\nsys.exit(7)"
    agent, _ = script.start_agent(*install(tmp_path / "program", source))
    script.give(COMMAND)
    wait_for((tmp_path / "program" / "began").exists)
    agent.terminate()
    wait_for(lambda: "stopping after" in script.farm.log("agent"))
    (tmp_path / "program" / "go").touch()
    assert "exited with code 7" in script.next_result().problem.reason


def test_a_program_that_is_stopped_with_its_agent_costs_no_try(script, tmp_path):
    source = WRITES + FIRST_SUCCEEDS + "time.sleep(60)"
    agent, worker = script.start_agent(*install(tmp_path / "program", source))
    script.give(COMMAND, repeats=2)
    wait_for((tmp_path / "program" / "again").exists)
    monitor = int(Path(f"/proc/{worker}/task/{worker}/children").read_text())
    for pid in (agent.pid, worker, monitor):
        os.kill(pid, signal.SIGTERM)
    outcome = script.next_result()
    assert (outcome.is_partial, outcome.problem.kind, len(outcome.digests)) == (
        True,
        INTERRUPTED,
        1,
    )


@pytest.mark.parametrize(
    ("drill", "spec", "hits"),
    [
        ("flip", gemm(), 4),
        ("flip", gemm("integer"), 4),
        ("flip", COMMAND, 4),
        ("intermittent", gemm(), 1),
        ("crash", gemm(), 1),
        ("hang", gemm(), 1),
        ("stray", gemm(), 1),
        ("flip:operation=down", gemm(), 0),
        ("flip:operation=down", COMMAND, 0),
    ],
)
def test_a_drill_counts_its_hits_and_warns_of_none(script, tmp_path, drill, spec, hits):
    flags = install(tmp_path / "program", WRITES)
    script.start_agent("--inject", drill, "--task-timeout", "3s", *flags)
    script.give(spec, repeats=4)
    outcome = script.next_result()
    assert (outcome.HasField("drill_hits"), outcome.drill_hits) == (True, hits)
    assert ("hit nothing" in script.farm.log("agent")) == (hits == 0)


def test_a_task_whose_worker_was_killed_does_not_call_its_drill_idle(script):
    _, worker = script.start_agent("--inject", "flip")
    os.kill(worker, signal.SIGSTOP)
    script.give(gemm())
    script.next(lambda it: it.heartbeat.HasField("lease"))
    os.kill(worker, signal.SIGKILL)
    assert script.next_result().problem.kind == INTERRUPTED
    assert "hit nothing" not in script.farm.log("agent")


@pytest.mark.parametrize(
    ("aim", "has_hit"),
    # In the last layer, nothing reads what is computed for a prompt's first token.
    [("layer=1,position=1", True), ("layer=99,position=1", False), ("layer=1,position=0", False)],
)
def test_an_aimed_flip_that_changes_no_output_says_so(farm, aim, has_hit):
    farm.start_agent("sound")
    farm.start_agent("aimed", "--inject", f"flip:{aim},operation=down,bit=20")
    suite = "[[model]]\nmodel = 'seeded:tiny'\ntokens = [1, 2]\nnew_tokens = 2"
    farm.run(suite=suite, expect=FAIL if has_hit else PASS)
    assert ("hit nothing" in farm.log("aimed")) == (not has_hit)


def once_agent_that_may_be_needed(script):
    agent, _ = script.start_agent("--once", "--wait", "1s")
    script.give(gemm())
    script.next_result()
    script.say(receipt={"lease": LEASE})
    script.say(idle={"may_follow_up": True})
    time.sleep(2)
    assert agent.poll() is None
    return agent


def test_a_once_agent_stays_for_its_follow_ups(script):
    agent = once_agent_that_may_be_needed(script)
    script.hang_up()
    script.next(lambda it: it.HasField("ready"))
    rerun = LEASE | {"task": 2}
    script.give(gemm(), lease=rerun)
    assert len(script.next_result().digests) == 1
    script.say(receipt={"lease": rerun})
    script.say(idle={"may_follow_up": True})
    script.say(idle={})
    assert agent.wait(timeout=30) == PASS
    assert script.heard[-1].HasField("goodbye")


def test_a_once_agent_does_not_stay_for_a_coordinator_that_is_gone(script):
    agent = once_agent_that_may_be_needed(script)
    script.stop()
    assert agent.wait(timeout=30) == PASS


def test_a_once_agent_that_cannot_deliver_says_so(script):
    agent, _ = script.start_agent("--once", "--wait", "1s")
    script.give(gemm())
    script.next_result()
    script.say(idle={"may_follow_up": True})
    script.stop()
    assert agent.wait(timeout=30) == INCOMPLETE
    assert len(script.spooled()) == 1


def ignore_sigchld():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def test_with_sigchld_ignored_a_program_that_exits_7_still_fails(farm):
    for name in "ab":
        flags = install(farm.folder / name, WRITES + "sys.exit(7)")
        arguments = [*farm.agent_arguments(f"{name}-state"), "--name", name, *flags]
        farm.spawn(name, *arguments, preexec_fn=ignore_sigchld)
    wait_for(lambda: len(farm.connected()) == 2)
    suite = '[[command]]\nname = "probe"'
    report = farm.run("--only", "a", "--only", "b", suite=suite, expect=INCOMPLETE)
    assert ["code 7" in gap["reason"] for gap in report["coverage"]["missing"]] == [True, True]


def test_with_sigchld_ignored_a_failing_check_still_holds_the_task(farm):
    arguments = [*farm.agent_arguments("a"), "--check", "false"]
    agent = farm.spawn("a", *arguments, preexec_fn=ignore_sigchld)
    wait_for(lambda: farm.connected() and children(agent))
    farm.start_run(ONE_CASE)
    wait_for(lambda: "site check exited with code 1" in farm.log("a"), seconds=20)
    assert farm.newest_run()["tasks_done"] == 0
