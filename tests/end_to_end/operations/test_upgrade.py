"""The findings, waivers and baselines of format 1 go on working after its migration."""

import shutil

import pytest
from formats.freeze_findings import APPROVED_CASE, FLAKY_CASE, ONE_CASE, VENDOR_CASE
from harness.binary import FAIL, ROOT, refusal


@pytest.fixture
def upgraded(unstarted_farm):
    archive = ROOT / "tests" / "data" / "formats" / "findings" / "1.tar.xz"
    shutil.unpack_archive(archive, unstarted_farm.folder)
    unstarted_farm.start_coordinator("--roster-expiry", "1s")
    return unstarted_farm


def start(farm, name, *flags):
    farm.start_agent(name, *flags, device="cpu:scalar")


def test_a_waiver_covers_only_what_its_operator_saw(upgraded):
    (finding,) = (it for it in upgraded.ask("findings")["findings"] if it["id"] == "2-1")
    assert finding["waiver"]["arithmetics"] == ["vendor-fp32"]
    start(upgraded, "a")
    start(upgraded, "b")
    start(upgraded, "waived", "--inject", "flip")
    assert upgraded.run(suite=ONE_CASE, expect=FAIL)["findings"][0]["id"] == "2-1"


def test_a_waiver_goes_on_excusing_what_it_was_given_for(upgraded):
    start(upgraded, "a")
    start(upgraded, "b")
    start(upgraded, "excused", "--inject", "flip")
    (finding,) = upgraded.run(suite=VENDOR_CASE)["findings"]
    assert (finding["id"], finding["waiver"]["note"]["reason"]) == ("5-1", "a test")


def test_a_refuted_digest_stays_refuted(upgraded):
    start(upgraded, "a", "--inject", "flip")
    start(upgraded, "b", "--inject", "flip")
    assert upgraded.run(suite=ONE_CASE, expect=FAIL)["findings"][0]["devices"] == ["a", "b"]


def test_an_intermittent_card_has_no_vote_and_needs_its_soak(upgraded):
    start(upgraded, "a")
    start(upgraded, "b")
    start(upgraded, "flaky")
    report = upgraded.run(suite=FLAKY_CASE)
    assert [gap["device"] for gap in report["coverage"]["open_faults"]] == ["flaky"]
    upgraded.decide("device", "quarantine", "flaky")
    operator = ["--reason", "a test", *upgraded.credentials("operator")]
    assert "it has had 8" in refusal("device", "return", "flaky", *operator)


def test_a_baseline_is_still_a_witness(upgraded):
    start(upgraded, "a")
    upgraded.run(suite="require.baseline = true\n" + APPROVED_CASE)
