"""What one run means for the next, and what is said before a run ends."""

import shutil
import signal

from harness.binary import FAIL, INCOMPLETE, refusal, run, run_json, wait_for
from harness.farm import ONE_CASE, finish, kinds

REPEATED = ONE_CASE + "repeats = 8\n"


def test_two_cards_proved_faulty_neither_pass_nor_give_a_baseline_the_next_night(farm):
    farm.start_agent("good")
    for name in ("bad1", "bad2"):
        farm.start_agent(name, "--inject", "flip")
    assert kinds(farm.run(suite=ONE_CASE, expect=FAIL)) == {("device_fault", "bad1", "bad2")}
    farm.decide("device", "drain", "good")
    report = farm.run(suite=ONE_CASE, expect=FAIL)
    assert [(it["id"], it["devices"]) for it in report["findings"]] == [("1-1", ["bad1", "bad2"])]
    operator = ["--reason", "a test", *farm.credentials("operator")]
    assert "two witnesses" in refusal("baseline", "approve", 2, *operator)


def test_a_proof_reaches_a_card_that_gave_the_digest_in_an_earlier_run(farm):
    for name in ("bad1", "bad2"):
        farm.start_agent(name, "--inject", "flip")
    farm.run(suite=ONE_CASE)
    farm.start_agent("good")
    farm.run("--only", "good", "--only", "bad1", suite=ONE_CASE, expect=FAIL)
    wait_for(lambda: farm.ask("runs")["runs"][-1]["verdict"] == "fail")
    findings = farm.ask("findings")["findings"]
    proved = {it["device"] for one in findings for it in one["suspects"] if it["is_proved"]}
    assert proved == {"bad1", "bad2"}


def test_a_card_returns_to_service_after_its_soak_or_by_force(farm):
    farm.start_agent("a")
    agent = farm.start_agent("flaky", "--inject", "intermittent")
    farm.run(suite=REPEATED, expect=FAIL)
    farm.restart_agent(agent, "flaky")
    both = ["--only", "a", "--only", "flaky"]
    returning = ["device", "return", "flaky", "--reason", "a test", *farm.credentials("operator")]

    farm.decide("device", "quarantine", "flaky")
    assert "clean executions" in refusal(*returning)
    run(*returning, "--force")
    assert "by force" in run("device", "log", "flaky", *farm.credentials("viewer")).stdout
    assert farm.ask("findings")["findings"]

    farm.decide("device", "quarantine", "flaky")
    farm.run(*both, suite=ONE_CASE + "repeats = 200\n", expect=INCOMPLETE)
    run(*returning)
    assert farm.ask("findings")["findings"] == []


def test_every_format_names_the_devices_left_out(unstarted_farm, tmp_path):
    farm = unstarted_farm
    farm.start_coordinator("--roster-expiry", "1s")
    for name in ("a", "b", "sick", "resting"):
        farm.start_agent(name)
    farm.start_agent("small", "--cost-cap", "1")
    farm.start_agent("gone").terminate()
    farm.decide("device", "quarantine", "sick")
    farm.decide("device", "drain", "resting")
    wait_for(lambda: any(it["is_expired"] for it in farm.ask("devices")["devices"]))
    files = {flag: tmp_path / flag for flag in ("junit", "markdown", "html")}
    flags = [word for flag, path in files.items() for word in (f"--{flag}", path)]
    report = farm.run(*flags, suite=ONE_CASE)

    reasons = {"gone": "expired", "resting": "drained", "sick": "quarantined", "small": "capped"}
    left_out = report["coverage"]["left_out"]
    assert {gap["device"]: gap["reason"].split()[0].strip(",") for gap in left_out} == reasons
    text = run("report", 1, *farm.credentials("viewer")).stdout
    for shown in (text, *(path.read_text() for path in files.values())):
        assert all(device in shown and why in shown for device, why in reasons.items())
    assert b'reprofarm_devices_expired{architecture="' in farm.get("/metrics").body


def test_a_fault_is_announced_while_a_device_is_absent(farm):
    farm.start_agent("absent").kill()
    farm.start_agent("good")
    farm.start_agent("bad", "--inject", "flip")
    submitter = farm.start_run(ONE_CASE)
    wait_for(lambda: [it for it in farm.ask("findings")["findings"] if it["devices"] == ["bad"]])
    wait_for(lambda: "device_fault" in farm.log("run"))
    assert b'reprofarm_device_findings{device="bad"' in farm.get("/metrics").body
    assert farm.newest_run()["state"] == "running"
    submitter.terminate()
    finish(submitter, expect=FAIL)


def test_run_reports_no_other_runs_verdict_after_a_restore(farm, tmp_path):
    farm.start_agent("a")
    farm.start_agent("b")
    run("backup", tmp_path / "backup", *farm.credentials("operator"))
    submitter = farm.start_run("require.devices = 3\n" + ONE_CASE)
    assert farm.newest_run()["id"] == 1
    submitter.send_signal(signal.SIGSTOP)  # It must not ask until the number has been given again.

    farm.coordinator.kill()
    farm.coordinator.wait()
    shutil.rmtree(farm.data)
    shutil.move(tmp_path / "backup", farm.data)
    farm.start_coordinator()
    wait_for(lambda: len(farm.connected()) == 2)
    assert farm.run(suite=ONE_CASE)["run"]["id"] == 1
    submitter.send_signal(signal.SIGCONT)
    assert submitter.wait(60) == INCOMPLETE
    assert "restored from a backup" in farm.log("run")


def test_under_local_one_processor_is_one_witness_for_a_vendors_library(tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text(ONE_CASE + "arithmetic = 'vendor-fp32'\nthreads = 1\n")
    report = run_json(
        "local", suite, "--device", "cpu", "--device", "cpu:scalar", expect=INCOMPLETE
    )
    assert any("one processor" in it for it in report["coverage"]["shortfalls"])


def test_a_device_that_crashes_at_every_first_try_has_an_error(farm):
    farm.start_agent("good")
    farm.start_agent("shaky", "--inject", "stray")
    suite = f"[[gemm]]\nm = {list(range(1, 11))}\nn = 3\nk = 4\n"
    assert kinds(farm.run(suite=suite, expect=FAIL)) == {("device_error", "shaky")}
