"""The vendors' arithmetics on a real farm, and the report of a model's drift."""

import contextlib
import json
import sqlite3
from xml.etree import ElementTree

from harness.binary import FAIL, INCOMPLETE, ROOT, generate, run, run_json
from harness.farm import sides

PROMPTS = ["one", "three", "seventeen"]

# cpu:scalar gives OpenBLAS one thread whatever the variation says, so the two back ends form two
# groups here on any host.
GEMM = "[[gemm]]\nm = 5\nn = 70\nk = 300\narithmetic = 'vendor-fp32'\nthreads = 2\n"


def model_suite(*arithmetics):
    return (
        f"[[model]]\nmodel = 'seeded:tiny'\nprompts = {PROMPTS}\nnew_tokens = 4\n"
        f"ignore_eos = true\nbatch = [1, 3]\narithmetic = {list(arithmetics)}\n"
    )


def test_a_fault_inside_a_group_is_one_finding(farm):
    farm.start_agent("a")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("c", device="cpu:scalar")
    suite = model_suite("layercast")
    assert farm.run("--only", "b", "--only", "c", suite=suite)["coverage"]["unwitnessed"] == []

    farm.start_agent("faulty", "--inject", "flip", device="cpu:scalar")
    [finding] = farm.run(suite=suite + "threads = 2", expect=FAIL)["findings"]
    assert (finding["kind"], finding["devices"]) == ("device_fault", ["faulty"])
    assert sides(finding) == [["b", "c"], ["faulty"]]


def test_a_difference_between_groups_fails_only_a_case_that_must_agree_everywhere(farm, tmp_path):
    for name in "ab":
        farm.start_agent(f"plain-{name}", device="cpu:scalar")
        farm.start_agent(f"fast-{name}", "--inject", "flip")
    report = farm.run("--junit", tmp_path / "junit.xml", suite=GEMM)
    [case] = report["cases"]
    assert case["groups_differ"]
    assert [(group["platform"].split(", ")[-1], sides(group)) for group in case["groups"]] == [
        ("1 thread", [["plain-a", "plain-b"]]),
        ("2 threads", [["fast-a", "fast-b"]]),
    ]
    assert all("OpenBLAS" in group["platform"] for group in case["groups"])
    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert junit.findall(".//failure") + junit.findall(".//error") == []
    assert "fails nothing" in junit.findtext(".//system-out")
    assert "fails nothing" in run("report", report["run"]["id"], *farm.credentials("viewer")).stdout

    [finding] = farm.run(suite=GEMM + "agree = 'everywhere'", expect=FAIL)["findings"]
    assert finding["kind"] == "architecture_divergence"


def test_a_device_alone_in_its_group_never_reads_as_checked(farm):
    farm.start_agent("a", device="cpu:scalar")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("odd")
    everyone = ["--only", "a", "--only", "b", "--only", "odd"]
    coverage = farm.run(*everyone, suite=GEMM, expect=INCOMPLETE)["coverage"]
    assert [gap["device"] for gap in coverage["unwitnessed"]] == ["odd"]
    assert (coverage["ran"], coverage["executions"]) == (3, 2)

    report = farm.run(suite="require.allow_missing = '34%'\n" + GEMM)
    text = run("report", report["run"]["id"], *farm.credentials("viewer")).stdout
    assert "Not checked on odd: no second witness" in text
    assert "2 checked executions on 2 devices" in text


def test_drift_finds_a_flipped_logit_from_one_transcript_for_each_digest(farm):
    farm.start_agent("a", device="cpu:scalar")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("faulty", "--inject", "flip")
    drift = farm.run(suite=model_suite("ordered"), expect=FAIL)["drift"]
    none, every = {"prompts": 0, "first_step": 0}, {"prompts": 3, "first_step": 1}
    assert [(row["across"], row["tokens"], row["logits"]) for row in drift] == [
        *[("variations", none, none)] * 2,
        *[("architectures", none, every)] * 2,
    ]
    [database] = farm.data.glob("*.db")
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM transcripts").fetchone() == (2,)


def test_local_reports_the_drift_that_generate_shows(device, tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text(model_suite("ordered", "vendor-bf16", "vendor-fp32"))
    report = run_json("local", suite, "--device", device, expect=INCOMPLETE)
    rows = {row["arithmetic"]: row for row in report["drift"]}
    for arithmetic, row in rows.items():
        flags = ["--arithmetic", arithmetic, "--ignore-eos", "--batch"]
        one, three = (generate("seeded:tiny", PROMPTS, 4, device, [*flags, n]) for n in (1, 3))
        for column, key in [("tokens", "tokens"), ("logits", "digest")]:
            differing = sum(a[key] != b[key] for a, b in zip(one, three, strict=True))
            assert row[column]["prompts"] == differing
    assert rows["ordered"]["logits"]["prompts"] == 0
    reasons = [gap["reason"] for gap in report["coverage"]["not_expected"]]
    assert reasons == ([] if "vendor-bf16" in rows else ["vendor-bf16 needs a GPU"])
    assert report["coverage"]["missing"] == []


def test_the_shipped_drift_suite_prints_its_table(tmp_path):
    shipped = ROOT / "deploy" / "suites"
    prompts = (shipped / "drift.jsonl").read_text()
    assert len({json.loads(line)["prompt"] for line in prompts.splitlines()}) == 32
    (tmp_path / "drift.jsonl").write_text(prompts)
    suite = (shipped / "drift.toml").read_text()
    suite = suite.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "seeded:tiny")
    (tmp_path / "drift.toml").write_text(suite.replace("new_tokens = 64", "new_tokens = 2"))
    text = run("local", tmp_path / "drift.toml", "--device", "cpu", expect=INCOMPLETE).stdout
    ordered, *vendors = [line for line in text.splitlines() if "3 variations on" in line]
    assert ordered.split()[-7:] == ["32", "0", "(0%)", "-", "0", "(0%)", "-"]
    assert [line.split()[3] for line in vendors] == ["vendor-fp32", "layercast"]
