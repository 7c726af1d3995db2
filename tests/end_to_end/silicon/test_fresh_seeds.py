"""`seed = "fresh"`: new inputs in each run, which the coordinator checks itself."""

import pytest
from harness.binary import FAIL, wait_for
from harness.farm import kinds

# The first is too large for the coordinator to compute whole.
SAMPLED = "[[gemm]]\nm = 300\nn = 1000\nk = 500\nseed = 'fresh'\n"
WHOLE = "[[operation]]\nkind = 'attention'\nrows = 9\ncolumns = 8\nseed = 'fresh'\n"
SCREEN = "[[screen]]\nunit = 'fp32'\nseed = 'fresh'\n"


def digests(report):
    return [case["cells"][0]["sides"][0]["digest"] for case in report["cases"]]


def test_each_run_has_new_inputs_which_its_report_lets_one_repeat(farm):
    farm.start_agent("lone")
    first, second = (farm.run(suite=SAMPLED + WHOLE + SCREEN) for _ in range(2))
    assert not set(digests(first)) & set(digests(second))
    assert [bool(case["known_answer"]) for case in first["cases"]] == [False, True, True]

    farm.start_agent("peer")
    seed = first["cases"][0]["fresh_seed"]
    again = farm.run(suite=SAMPLED.replace("'fresh'", str(seed)))
    assert first["cases"][0]["name"].endswith(f"seed {seed}")
    assert (again["cases"][0]["id"], *digests(again)) == (
        first["cases"][0]["id"],
        digests(first)[0],
    )


@pytest.mark.parametrize("arithmetic", ["ordered", "integer", "block", "tensor-tf32"])
def test_a_lone_device_passes_on_the_sample_and_a_fleet_that_is_wrong_alike_fails(farm, arithmetic):
    suite = SAMPLED + f"arithmetic = '{arithmetic}'\nweights = 'f16'\nvalues = 'cancelling'"
    farm.start_agent("sound", "--emulate", "sm_80")
    farm.run(suite=suite)
    for name in "ab":
        farm.start_agent(name, "--emulate", "sm_80", "--inject", "flip")
    report = farm.run("--only", "a", "--only", "b", suite=suite, expect=FAIL)
    assert {name for _, *names in kinds(report) for name in names} == {"a", "b"}
    assert all(it["is_proved"] for finding in report["findings"] for it in finding["suspects"])


def test_a_finding_goes_on_under_the_next_seed_and_a_clean_one_counts_towards_its_end(farm):
    agent = farm.start_agent("lone", "--inject", "flip")
    ids = {farm.run(suite=SCREEN, expect=FAIL)["findings"][0]["id"] for _ in range(2)}
    assert ids == {"1-1"}
    farm.decide("device", "quarantine", "lone")
    farm.restart_agent(agent, "lone")
    farm.run("--only", "lone", suite=SCREEN)
    farm.decide("device", "return", "lone")
    assert farm.ask("findings")["findings"] == []


def test_baselines_comparisons_and_recent_results_allow_for_fresh_cases(farm):
    fixed = "[[gemm]]\nm = 2\nn = 3\nk = 4\n"
    farm.start_agent("stays")
    leaves = farm.start_agent("leaves")
    farm.run(suite=fixed + SAMPLED)
    assert len(farm.decide("baseline", "approve", 1)["cases"]) == 1
    farm.run(suite="require.baseline = true\n" + fixed + SAMPLED)
    assert farm.ask("compare", 1, 2)["missing"] == []

    leaves.terminate()
    wait_for(lambda: farm.connected() == ["stays"])
    report = farm.run(suite="require.within = '1d'\n" + fixed + SAMPLED)
    assert report["coverage"]["carried_over"] == 2
