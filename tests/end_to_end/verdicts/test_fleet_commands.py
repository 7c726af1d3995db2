"""Acting on many devices at once, and following what a report says."""

import os
import re
import subprocess

import pytest
from harness.binary import BAD_INPUT, BINARY, FAIL, INCOMPLETE, PASS, refusal, run
from harness.farm import ONE_CASE
from harness.simulation import end_simulation, simulate

SELF_CHECKED = "[[gemm]]\nm = 2\nn = 64\nk = 64\narithmetic = 'integer'\nrepeats = 3"


def states(farm, *flags):
    return {it["name"]: it["state"] for it in farm.ask("devices", *flags)["devices"]}


def open_findings(farm, *flags):
    return [it["id"] for it in farm.ask("findings", *flags)["findings"]]


def follow(farm, advice):
    """Runs each command of the advice in a shell, as it is printed. A soak is cut short."""
    commands = re.findall(r"`(reprofarm [^`]+)`", advice)
    assert commands
    variables = {
        "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
        "REPROFARM_CREDENTIALS": str(farm.data / "operator.credentials"),
    }
    for line in commands:
        is_soak = line.startswith("reprofarm run soak ")
        whole = f"{line} --soak 1ms" if is_soak else line
        code = subprocess.call(whole, shell=True, cwd=farm.folder, env=os.environ | variables)
        assert code == (FAIL if is_soak else PASS), line


def test_nodes_and_labels_choose_devices_and_leave_a_quarantined_one_alone(farm):
    for name, rack in [("a0", "r1"), ("a1", "r1"), ("b0", "r1"), ("c0", "r2")]:
        farm.start_agent(name, "--label", f"node={name[0]}", "--label", f"rack={rack}")
    assert list(states(farm, "--node", "a", "--node", "c")) == ["a0", "a1", "c0"]
    assert list(states(farm, "--node", "b", "--node", "c", "--label", "rack=r1")) == ["b0"]
    assert list(states(farm, "--device", "a1", "--node", "c")) == ["a1", "c0"]

    assert farm.decide("device", "quarantine", "a1")["state"] == "quarantined"
    changed = farm.decide("device", "drain", "--node", "a", "--node", "b")["devices"]
    assert [it["name"] for it in changed] == ["a0", "b0"]
    farm.decide("device", "return", "--label", "rack=r1")
    before = states(farm)
    assert [name for name, state in before.items() if state != "in_service"] == ["a1"]
    assert len(farm.ask("device", "log", "--node", "a")["changes"]) == 3

    drain = ["device", "drain", "--reason", "x", *farm.credentials("operator")]
    assert "node=typo" in refusal(*drain, "--node", "a", "--node", "typo")
    assert '"typo"' in refusal(*drain, "a0", "typo")
    assert "name a DEVICE" in refusal(*drain)
    assert states(farm) == before

    report = farm.run("--label", "rack=r1", suite=ONE_CASE)
    assert (report["coverage"]["roster"], report["run"]["is_partial"]) == (["a0", "b0"], True)
    assert [it["device"] for it in report["coverage"]["left_out"]] == ["a1"]


def test_devices_with_one_reason_share_a_line_and_hide_no_other(farm, tmp_path):
    end_simulation(farm, simulate(farm, 64))
    farm.decide("device", "drain", "--node", "sim000", "--node", "sim001")
    farm.start_agent("without-memory", "--memory-limit", "20MB")
    farm.run("--timeout", "1s", suite="[[memory]]", expect=INCOMPLETE)
    report = ["report", 1, "--markdown", tmp_path / "summary.md", *farm.credentials("viewer")]
    text = run(*report, expect=INCOMPLETE).stdout
    (left_out,) = re.findall("^Left out: .*", text, re.MULTILINE)
    assert left_out.count("-gpu") == 16
    absent, own = re.findall("^Missing on .*", text, re.MULTILINE)
    assert "sim002-gpu7 and 40 more: its agent is not connected (1 case: memory 90%)" in absent
    assert "without-memory" in own
    assert (tmp_path / "summary.md").read_text().count("\n- Missing: ") == 2


@pytest.mark.parametrize("name", ["c", "it's $(odd)"])
def test_the_report_leads_with_the_wrong_device_and_its_advice_runs_as_printed(farm, name):
    farm.start_agent("a", "--label", "node=sound")
    farm.start_agent("b")
    farm.start_agent(name, "--inject", "flip", state="c")
    (finding,) = farm.run(suite=ONE_CASE, expect=FAIL)["findings"]
    text = run("report", 1, *farm.credentials("viewer"), expect=FAIL).stdout
    assert f"1 of 3 devices is wrong: {name}. On the others, 1 of 1 case matched." in text
    assert (open_findings(farm, "--device", name), open_findings(farm, "--node", "sound")) == (
        ["1-1"],
        [],
    )

    follow(farm, finding["next_step"])
    assert states(farm)[name] == "quarantined"
    assert farm.ask("report", 2, expect=FAIL)["coverage"]["roster"] == [name]
    assert "quarantined, blamed in 1-1" in run("devices", *farm.credentials("viewer")).stdout
    run("replay", farm.folder / "1-1.bundle", "--device", "cpu")


def test_the_advice_for_a_changed_program_approves_the_change(farm):
    suite = "[[gemm]]\nm = 2\nn = 3\nk = 4\narithmetic = 'vendor-fp32'\nthreads = 1"
    agents = {name: farm.start_agent(name) for name in "ab"}
    farm.run(suite=suite)
    farm.decide("baseline", "approve", 1)
    for name, agent in agents.items():
        farm.restart_agent(agent, name, "--inject", "flip")
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    follow(farm, finding["next_step"])
    farm.run(suite=suite)


def test_a_steady_failure_of_self_checks_is_explained_against_a_real_peer(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    agent = farm.start_agent("c")
    farm.run(suite=SELF_CHECKED)
    farm.restart_agent(agent, "c", "--inject", "flip")
    (finding,) = farm.run(suite=SELF_CHECKED, expect=FAIL)["findings"]
    assert finding["explanation"]["summary"].endswith("c is wrong, and a is right.")
    text = run("compare", 1, 2, *farm.credentials("viewer"), expect=FAIL).stdout
    assert "failed self-check" in text
    assert "000000000000" not in text


@pytest.mark.parametrize("has_peer", [True, False])
def test_a_device_that_fails_a_self_check_is_not_shown_as_agreeing(farm, has_peer):
    if has_peer:
        farm.start_agent("a")
    farm.start_agent("c", "--inject", "memory")
    report = farm.run(suite="[[memory]]", expect=FAIL)
    sides = report["findings"][0]["sides"]
    assert [(it["devices"], it["known_answer"], it["failed_self_check"]) for it in sides] == [
        (["a"] * has_peer, True, False),
        (["c"], False, True),
    ]
    assert sides[0]["digest"] == sides[1]["digest"]
    text = run("report", 1, *farm.credentials("viewer"), expect=FAIL).stdout
    assert re.search(r"^memory 90% +fail +failed self-check", text, re.MULTILINE)
    assert "\n  failed self-check  c (" in text
    assert ("1 of 2 devices is wrong: c" if has_peer else "The only device is wrong: c") in text
    case = report["cases"][0]["id"]
    for page in ("runs/1", "findings/1-1", "devices/c", f"cases/{case}", f"devices/c/cases/{case}"):
        assert b"failed self-check" in farm.get(f"/{page}").body, page


def test_a_lone_devices_bundle_says_that_it_has_no_peer(farm, tmp_path):
    farm.start_agent("c", "--inject", "flip")
    farm.run("--bundles", tmp_path, suite=SELF_CHECKED, expect=FAIL)
    for text in (
        run("explain", "1-1", *farm.credentials("viewer")).stdout,
        run("replay", tmp_path / "1-1.bundle", "--device", "cpu").stdout,
    ):
        assert "Peer:\n  None. The suspect is compared with another launch of its own." in text


def test_retiring_closes_a_cards_findings_until_it_comes_back(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("c", "--inject", "flip")
    farm.run(suite=ONE_CASE, expect=FAIL)
    farm.decide("device", "retire", "c")
    assert open_findings(farm) == []
    farm.run(suite=ONE_CASE)
    assert farm.api("overview")["verdict"] == "pass"

    operator = ["--reason", "x", *farm.credentials("operator")]
    assert "finding 1-1 proved c wrong" in refusal("device", "return", "c", *operator)
    assert open_findings(farm) == []
    farm.decide("device", "drain", "a")
    run("device", "return", "a", "c", *operator, expect=BAD_INPUT)
    assert states(farm) == {"a": "in_service", "b": "in_service"}
    farm.decide("device", "quarantine", "c")
    assert open_findings(farm) == ["1-1"]
