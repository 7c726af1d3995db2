"""Baselines, waivers, findings over several runs, and the comparison of two runs."""

from harness.binary import FAIL, INCOMPLETE, refusal, run
from harness.farm import ONE_CASE, kinds


def test_an_approved_run_is_a_witness_until_it_is_undone(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run("--only", "a", suite=ONE_CASE, expect=INCOMPLETE)
    operator = ["--reason", "x", *farm.credentials("operator")]
    assert "two witnesses" in refusal("baseline", "approve", 1, *operator)
    farm.run(suite="require.baseline = true\n" + ONE_CASE, expect=INCOMPLETE)
    approval = farm.decide("baseline", "approve", 2, "--by", "the night shift")
    assert approval["cases"] == ["gemm 2x3x4 bf16"]
    farm.run("--only", "a", suite="require.baseline = true\n" + ONE_CASE)

    farm.decide("baseline", "undo", approval["id"])
    farm.run("--only", "a", suite=ONE_CASE, expect=INCOMPLETE)
    (listed,) = farm.ask("baseline", "list")["approvals"]
    assert (listed["note"]["by"], listed["undone"]["reason"]) == ("the night shift", "a test")
    assert farm.ask("report", 3)["verdict"] == "pass"
    assert "undone already" in refusal("baseline", "undo", approval["id"], *operator)
    assert "wrong role" in refusal(
        "baseline", "approve", 2, "--reason", "x", *farm.credentials("viewer")
    )


def test_when_all_move_it_is_a_regression_which_a_new_approval_closes(farm):
    agents = {name: farm.start_agent(name) for name in "ab"}
    farm.run(suite=ONE_CASE)
    farm.decide("baseline", "approve", 1)
    for name, agent in agents.items():
        farm.restart_agent(agent, name, "--inject", "flip")
    assert kinds(farm.run(suite=ONE_CASE, expect=FAIL)) == {("regression",)}

    (moved,) = farm.ask("compare", 1, 2, expect=FAIL)["moved"]
    assert (moved["case"], moved["devices"]) == ("gemm 2x3x4 bf16", ["a", "b"])
    farm.decide("baseline", "approve", 2)
    assert farm.ask("findings")["findings"] == []
    farm.run(suite=ONE_CASE)


def test_one_cause_is_one_finding_until_it_is_waived_or_closed(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    bad = farm.start_agent("bad", "--inject", "flip")
    (first,) = farm.run(expect=FAIL)["findings"]
    (second,) = farm.run(suite=ONE_CASE, expect=FAIL)["findings"]
    assert (second["id"], second["first_seen"], second["last_run"]) == (
        "1-1",
        first["first_seen"],
        2,
    )

    farm.decide("baseline", "waive", "1-1", "--until", "2999-01-01")
    (waived,) = farm.run(suite=ONE_CASE)["findings"]
    assert (waived["fails"], waived["waiver"]["until"]) == (False, "2999-01-01T23:59:59Z")
    farm.decide("baseline", "waive", "1-1", "--until", "2001-01-01")
    farm.run(suite=ONE_CASE, expect=FAIL)

    farm.restart_agent(bad, "bad")
    farm.run(suite=ONE_CASE)
    assert "1-1" in run("findings", *farm.credentials("viewer")).stdout
    farm.decide("close", "1-1")
    assert farm.ask("findings")["findings"] == []
    assert farm.ask("findings", "--all")["findings"][0]["closed"]["reason"] == "a test"


def test_a_waiver_leaves_no_pass_without_two_sound_witnesses(farm):
    farm.start_agent("a")
    farm.start_agent("bad", "--inject", "flip")
    farm.run(suite=ONE_CASE, expect=FAIL)
    farm.decide("baseline", "waive", "1-1", "--until", "2999-01-01")
    report = farm.run("--only", "a", "--only", "bad", suite=ONE_CASE, expect=INCOMPLETE)
    assert "too few devices agreed" in report["coverage"]["shortfalls"][0]


def test_compare_gates_on_the_same_devices(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("c")
    farm.run()
    farm.start_agent("new")
    assert farm.run("--same-devices-as", 1)["coverage"]["roster"] == ["a", "b", "c"]
    comparison = farm.ask("compare", 1, 2)
    assert (comparison["compared"], comparison["changes"], comparison["moved"]) == (12, [], [])
    assert [ratio["name"] for ratio in comparison["device_timings"]] == ["a", "b", "c"]

    farm.decide("device", "retire", "c")
    farm.run("--same-devices-as", 1)
    assert [gap["device"] for gap in farm.ask("compare", 1, 3, expect=INCOMPLETE)["missing"]] == [
        "c"
    ]
    farm.run(suite=ONE_CASE)
    text = run("compare", 1, 4, *farm.credentials("viewer"), expect=INCOMPLETE).stdout
    assert "no result in common" in text
    assert "there is no run 9" in refusal("compare", 1, 9, *farm.credentials("viewer"))
