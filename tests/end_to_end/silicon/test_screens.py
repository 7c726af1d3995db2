"""Screens and sweeps of a lone device, and the drills that disturb them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness.binary import FAIL, INCOMPLETE, refusal, run, run_json, wait_for
from harness.farm import ONE_CASE, children, finish, kinds

CORES = sorted(os.sched_getaffinity(0))


@pytest.fixture(params=["cpu", "cuda:0"])
def place(request):
    """A device, one of its multiprocessors, and one of its units."""
    if request.param != "cpu":
        return request.getfixturevalue("gpu"), 17, "tensor-f16"
    if len(CORES) < 2:
        pytest.skip("this machine or build has no second core")
    return "cpu", CORES[-1], "fp64"


def only_finding(report):
    (finding,) = report["findings"]
    return finding, finding["suspects"][0]["locations"]


def test_a_lone_device_passes_on_all_its_multiprocessors(farm, place):
    farm.start_agent("lone", device=place[0])
    report = farm.run(suite="[[screen]]\nseed = 7\nrepeats = 2\n[[memory]]")
    (reach,) = report["coverage"]["reach"]
    assert reach["screens"]["sms_reached"] == reach["screens"]["sms"] > 1
    assert len(reach["units"]) == len(report["cases"]) >= 5
    if place[0] == "cpu":
        assert reach["units"] == ["fp32", "fp64", "integer", "conversions", "memory"]
        assert reach["sweep"]["swept_bytes"] == 256 << 20
    else:
        assert reach["sweep"]["swept_bytes"] >= 0.85 * reach["sweep"]["memory_bytes"]


def test_the_digest_does_not_depend_on_the_number_of_multiprocessors(tmp_path):
    (tmp_path / "suite.toml").write_text("[[screen]]\nunit = 'fp32'")
    local = ["local", tmp_path / "suite.toml", "--device", "cpu"]
    one = run_json(*local, preexec_fn=lambda: os.sched_setaffinity(0, CORES[:1]))
    assert one["coverage"]["reach"][0]["screens"] == {"sms": 1, "sms_reached": 1}
    digests = [it["cases"][0]["cells"][0]["sides"][0]["digest"] for it in (one, run_json(*local))]
    assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("drill", "bands"),
    [("flip:", list(range(16))), ("zero:", list(range(16))), ("flip:band=5,", [5])],
)
def test_a_faulty_multiprocessor_is_named_with_its_unit_and_bands(farm, place, drill, bands):
    device, sm, unit = place
    farm.start_agent("lone", "--inject", f"{drill}sm={sm},unit={unit}", device=device)
    report = farm.run(suite=ONE_CASE + "seed = 'fresh'\n[[screen]]", expect=FAIL)
    finding, locations = only_finding(report)
    assert (finding["kind"], finding["units"]) == ("device_fault", [unit])
    assert locations["sms"] == [{"sm": sm, "unit": unit, "bands": bands}]
    assert f" {sm} in {unit} (" in finding["summary"]
    assert report["coverage"]["reach"][0]["wrong_units"] == [unit]


def test_a_fault_in_all_multiprocessors_alike_misses_the_known_answer(farm, place):
    farm.start_agent("lone", "--inject", "flip:band=0,unit=integer", device=place[0])
    finding, locations = only_finding(farm.run(suite="[[screen]]", expect=FAIL))
    assert (finding["case"], locations["sms"]) == ("screen integer", [])
    assert "known answer" in finding["summary"]


def test_a_soak_finds_one_wrong_launch_among_many(farm, place):
    device, sm, _ = place
    unit, every, soak = ("fp64", 5, "1s") if device == "cpu" else ("shuffles", 100_000, "15s")
    farm.start_agent("lone", "--inject", f"flip:sm={sm},unit={unit},every={every}", device=device)
    suite = f"[[screen]]\nunit = '{unit}'\nrepeats = 2\nsoak = '{soak}'"
    finding, locations = only_finding(farm.run(suite=suite, expect=FAIL))
    (recurrence,) = finding["recurrences"]
    assert recurrence["wrong"] == recurrence["executions"] // every
    assert (finding["kind"], [it["sm"] for it in locations["sms"]]) == ("unstable", [sm])


def test_a_wrong_word_of_memory_is_named_with_its_offset_and_bit(farm, place):
    offset = (200 << 20) + 8 if place[0] == "cpu" else (5 << 30) + 8
    farm.start_agent("lone", "--inject", f"memory:offset={offset},bit=41", device=place[0])
    finding, locations = only_finding(farm.run(suite="[[memory]]\n[[screen]]", expect=FAIL))
    assert locations["memory"] == [{"offset": offset, "bits": [41], "step": "pattern"}]
    assert f"memory offset {offset} (bit 41, pattern)" in finding["summary"]


def test_zeroed_outputs_of_a_product_are_found(farm, place):
    farm.start_agent("lone", "--inject", "zero", device=place[0])
    assert kinds(farm.run(suite=ONE_CASE + "seed = 'fresh'", expect=FAIL)) == {
        ("device_fault", "lone")
    }


def test_a_drill_at_a_multiprocessor_that_is_not_there_is_reported_as_idle(farm, place):
    farm.start_agent("lone", "--inject", "flip:sm=5000", device=place[0])
    assert farm.run(suite="[[screen]]\nunit = 'fp32'")["idle_drills"] == ["lone"]


def test_too_little_free_memory_costs_coverage(farm):
    farm.start_agent("lone", "--memory-limit", "20MB")
    report = farm.run("--only", "lone", suite="[[memory]]", expect=INCOMPLETE)
    assert "too little memory" in report["coverage"]["missing"][0]["reason"]


def test_a_sweep_leaves_a_card_that_other_work_holds_nearly_alone(farm, gpu):
    hold = "import sys, torch; x = torch.empty(8 << 30, dtype=torch.uint8, device='cuda')"
    job = [sys.executable, "-c", hold + "; print(flush=True); sys.stdin.read()"]
    holder = farm.adopt(subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    assert holder.stdout.readline() == b"\n"
    farm.start_agent("lone", "--share-gpu", device=gpu)
    coverage = farm.run(suite="[[memory]]")["coverage"]
    assert coverage["reach"][0]["sweep"]["swept_bytes"] <= 256 << 20
    assert "other work holds the card" in coverage["limited"][0]["reason"]


def test_the_xid_of_a_stray_read_is_a_programs_and_no_finding(farm, gpu):
    farm.start_agent("lone", "--inject", "stray", device=gpu)
    (device,) = farm.run(suite="[[screen]]\nunit = 'fp32'")["devices"]
    assert (device["conditions"]["xids"], device["conditions"]["program_xids"][:1]) in [
        ([], [13]),
        ([], [31]),
    ]


def test_a_pulsed_soak_is_idle_between_its_phases(farm):
    (worker,) = children(farm.start_agent("lone"))

    def ticks():
        return sum(map(int, Path(f"/proc/{worker}/stat").read_text().split()[13:15]))

    def works():
        before = ticks()
        time.sleep(0.3)
        return ticks() - before > 2

    submitter = farm.start_run("[[screen]]\nunit = 'fp32'\nsoak = '6s'\npulse = '2s'")
    for is_working in (True, False, True):
        wait_for(lambda expected=is_working: works() == expected, seconds=20, pause=0)
    finish(submitter)


def test_quick_names_the_units_that_a_cpu_lacks():
    text = run("local", "--device", "cpu").stdout
    assert "screen conversions seed 1009" in text
    assert "only a GPU has that unit (15 cases" in text


@pytest.mark.parametrize(
    ("drill", "message"),
    [
        ("flip:unit=tensor-bf61", 'did you mean "tensor-bf16"'),
        ("flip:band=16", "aim a flip like this"),
        ("flip:every=0", "aim a flip like this"),
        ("flip:sm=1,operation=down", "aim a flip like this"),
        ("memory:offset=3", "a multiple of 8"),
        ("memory:sm=1", "memory:offset=4096"),
        ("slow:sm=1", "can be aimed"),
    ],
)
def test_a_drill_with_wrong_settings_is_refused(drill, message, tmp_path):
    assert message in refusal("agent", "--device", "cpu", "--state", tmp_path, "--inject", drill)


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("[[screen]]\nunit = 'shufles'", ':2: unknown unit "shufles"; did you mean "shuffles"'),
        ("[[screen]]\narithmetic = 'block'", 'unknown key "arithmetic"'),
        ("[[screen]]\nseed = 'new'", 'a whole number or "fresh"'),
        ("[[screen]]\npulse = '1s'", 'needs a "soak"'),
        ("[[memory]]\nshare = 90", 'from "1%" to "100%"'),
        ("[[memory]]\nshare = '0%'", 'from "1%" to "100%"'),
        (ONE_CASE + "values = 'exact'\narithmetic = 'block'", "has no exact values"),
        (ONE_CASE + "seed = 'fresh'\narithmetic = 'vendor-fp32'", 'needs values = "exact"'),
        (
            "[[operation]]\nkind = 'gelu'\nrows = 1\ncolumns = 1\nvalues = 'exact'",
            "only a [[gemm]]",
        ),
        ("[[gemm]]\nm = 99999\nn = 99999\nk = 8\nvalues = 'exact'", "more work"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(suite, message, tmp_path):
    (tmp_path / "suite.toml").write_text(suite)
    assert message in refusal("local", tmp_path / "suite.toml", "--device", "cpu")
