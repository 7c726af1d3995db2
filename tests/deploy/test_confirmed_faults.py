"""Which findings make Slurm's health check drain a node."""

import copy
import json

import pytest
from clusters.tools import call, require
from harness.binary import FAIL, ROOT
from harness.farm import Farm

SUITE = "[[gemm]]\nm = 3\nn = 70\nk = 300\nrepeats = 2\n"


@pytest.fixture(scope="module")
def real_answers(tmp_path_factory):
    """What a farm says of a drill in a case with no known answer."""
    require("jq")
    farm = Farm(tmp_path_factory.mktemp("farm"))
    try:
        farm.start_coordinator()
        farm.start_agent("good", "--label", "node=n1")
        farm.start_agent("bad", "--label", "node=n2", "--inject", "flip")
        farm.start_agent("twin", "--label", "node=n3", "--inject", "flip")
        farm.run(suite=SUITE, expect=FAIL)
        return [farm.ask("devices"), farm.ask("findings")]
    finally:
        farm.stop()


def faults(answers):
    rule = ROOT / "deploy" / "slurm" / "confirmed_faults.jq"
    return call("jq", "--raw-output", "--from-file", rule, input=json.dumps(answers)).splitlines()


def test_a_recomputed_fault_names_every_node_that_gave_the_refuted_digest(real_answers):
    assert sorted(faults(real_answers)) == [
        "n2\tfinding 1-1, device_fault on bad (drill)",
        "n3\tfinding 1-1, device_fault on twin (drill)",
    ]


@pytest.mark.parametrize(
    ("change", "drains"),
    [
        ({"is_proved": False}, False),
        ({"cleared": {"by": "someone"}}, False),
        ({"kinds": ["unstable"]}, True),
        ({"kinds": ["unstable"], "wrong_in_run": 1, "wrong": 1, "executions": 9}, False),
        ({"wrong_in_run": 1, "wrong": 1, "executions": 1}, True),
        ({"wrong_in_run": 1, "wrong": 1, "executions": 1, "sides": []}, False),
        ({"kinds": ["environment_divergence"]}, False),
        ({"kinds": ["architecture_divergence"]}, False),
        ({"kinds": ["regression"]}, False),
        ({"kinds": ["device_error"], "topic": "errors", "is_proved": False}, False),
        ({"kinds": ["device_error"], "topic": "card_reports", "is_proved": False}, True),
        ({"fails": False}, True),
        ({"waiver": {"until": "2999-01-01T00:00:00Z"}}, False),
        ({"waiver": {"until": "2020-01-01T00:00:00.500Z"}}, True),
    ],
)
def test_only_a_proved_fault_of_the_card_that_recurred_drains(real_answers, change, drains):
    answers = copy.deepcopy(real_answers)
    (finding,) = answers[1]["findings"]
    for key, value in change.items():
        for part in [finding] if key in finding else finding["suspects"]:
            assert key in part
            part[key] = value
    assert len(faults(answers)) == 2 * drains


def test_a_retired_device_drains_nothing(real_answers):
    assert faults([{"devices": []}, real_answers[1]]) == []
