"""Runs on a real farm, to each verdict."""

import hashlib
from xml.etree import ElementTree

from harness.binary import FAIL, INCOMPLETE, PASS, generate, run, wait_for
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from harness.farm import ONE_CASE, SMALL_SUITE, kinds, sides
from oracle import cases


def model_suite(folder):
    return f"[[model]]\nmodel = '{folder}'\ntokens = [1, 2]\nnew_tokens = 2"


def test_two_back_ends_pass_with_the_digests_that_the_definition_gives(farm):
    farm.start_agent("fast")
    farm.start_agent("plain", device="cpu:scalar")
    report = farm.run()
    assert (report["verdict"], report["findings"]) == ("pass", [])
    assert (report["coverage"]["expected"], report["coverage"]["ran"]) == (6, 6)
    assert report["coverage"]["executions"] == 2 * (4 + 4 + 2)

    sequences = generate("seeded:tiny", ["one", "three"], 3)
    expected = [cases.gemm_digest(m, 70, 300) for m in (1, 65)]
    expected.append(
        hashlib.sha256(b"".join(bytes.fromhex(s["digest"]) for s in sequences)).hexdigest()
    )
    for case, digest in zip(report["cases"], expected, strict=True):
        for cell in case["cells"]:
            assert [side["digest"] for side in cell["sides"]] == [digest]
            assert {"warm_up_microseconds", "median_microseconds"} <= set(cell["timing"])
    assert all("compiler" in device["environment"] for device in report["devices"])
    assert farm.ask("report", report["run"]["id"]) == report
    assert farm.newest_run() == report["run"]


def test_a_flipped_bit_fails_the_run_and_stands_on_its_own_side(farm, device, tmp_path):
    farm.start_agent("a")
    farm.start_agent("b", device="cpu:scalar")
    farm.start_agent("faulty", "--inject", "flip", device=device)
    report = farm.run("--junit", tmp_path / "junit.xml", expect=FAIL)
    (finding,) = report["findings"]
    assert (sides(finding), finding["devices"]) == ([["a", "b"], ["faulty"]], ["faulty"])
    assert len(finding["cases"]) == 3
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase/failure")) == 3
    text = run("report", report["run"]["id"], *farm.credentials("viewer"), expect=FAIL).stdout
    assert "against faulty" in text


def test_known_answers_check_a_lone_device(farm):
    agent = farm.start_agent("lone")
    assert all(case["known_answer"] for case in farm.run(suite=None)["cases"])
    agent.terminate()
    assert agent.wait() == 0
    farm.start_agent("lone-again", "--inject", "flip", state="lone")
    assert kinds(farm.run(suite=None, expect=FAIL)) == {("device_fault", "lone-again")}


def test_an_intermittent_fault_is_unstable(farm):
    farm.start_agent("a")
    farm.start_agent("flaky", "--inject", "intermittent")
    report = farm.run(suite=ONE_CASE + "repeats = 8", expect=FAIL)
    assert kinds(report) == {("unstable", "flaky")}
    assert report["findings"][0]["recurrences"] == [
        {"device": "flaky", "wrong": 3, "executions": 12}
    ]


def test_a_crashing_or_hanging_worker_is_replaced_and_never_gives_a_digest(farm):
    farm.start_agent("a")
    farm.start_agent("crashes", "--inject", "crash")
    farm.start_agent("hangs", "--inject", "hang", "--task-timeout", "500ms")
    report = farm.run(suite=ONE_CASE, expect=FAIL)
    assert kinds(report) == {("device_error", "crashes"), ("device_error", "hangs")}
    reasons = [gap["reason"] for gap in report["coverage"]["missing"]]
    assert "killed by signal 6" in reasons[0]
    assert "hung" in reasons[1]
    assert farm.connected() == ["a", "crashes", "hangs"]


def test_no_agent_is_incomplete(farm, tmp_path):
    report = farm.run("--timeout", "1s", "--junit", tmp_path / "junit.xml", expect=INCOMPLETE)
    assert "no device is on the roster" in report["coverage"]["shortfalls"][0]
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase/error")) == 4


def test_one_witness_is_incomplete(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    report = farm.run("--only", "a", expect=INCOMPLETE)
    assert report["coverage"]["ran"] == 3
    assert "one witness is too few" in report["coverage"]["shortfalls"][0]


def test_a_missing_device_of_the_roster_is_incomplete_unless_allowed_or_not_selected(farm):
    farm.start_agent("a", "--label", "pool=up")
    farm.start_agent("b", "--label", "pool=up")
    farm.start_agent("gone").kill()
    wait_for(lambda: "gone" not in farm.connected())
    report = farm.run("--timeout", "3s", expect=INCOMPLETE)
    assert "gone" in [gap["device"] for gap in report["coverage"]["missing"]]
    farm.run(suite="require.allow_missing = '34%'\n" + SMALL_SUITE)
    assert farm.run(suite="select.pool = 'up'\n" + SMALL_SUITE)["coverage"]["roster"] == ["a", "b"]


def test_a_stale_copy_of_the_model_reads_as_that(farm, tmp_path):
    model = write_checkpoint(tmp_path / "fresh" / "llama")
    write_checkpoint(tmp_path / "stale" / "llama", weights=random_weights(CONFIG, seed=1))
    farm.start_agent("a", "--models", model.parent)
    farm.start_agent("b", "--models", tmp_path / "stale", "--models", model.parent)
    farm.start_agent("c", "--models", tmp_path / "stale")
    report = farm.run(suite=model_suite(model), expect=FAIL)
    assert kinds(report) == {("input_mismatch", "c")}
    assert sides(report["findings"][0]) == [["a", "b"], ["c"]]


def test_an_agent_reads_no_model_outside_its_own_folders(farm, tmp_path):
    model = write_checkpoint(tmp_path / "private" / "llama")
    (tmp_path / "allowed").mkdir()
    farm.start_agent("a", "--models", tmp_path / "allowed")
    report = farm.run("--only", "a", suite=model_suite(model), expect=INCOMPLETE)
    assert "not in the agent's --models folders" in report["coverage"]["missing"][0]["reason"]


def test_a_lack_of_memory_costs_one_case(farm, device):
    farm.start_agent("a", "--cost-cap", 0, device=device)
    too_big = f"[[gemm]]\nm = 1\nn = {2**20}\nk = {2**20}\n"
    coverage = farm.run("--only", "a", suite=too_big + ONE_CASE, expect=INCOMPLETE)["coverage"]
    assert "too little memory: the case needs" in coverage["missing"][0]["reason"]
    assert coverage["ran"] == 1


def test_an_agent_for_every_gpu_is_checked_against_the_known_answers(gpu, farm):
    launcher = farm.spawn("all", *farm.agent_arguments("all", "all"), "--label", "a=b", "--quiet")
    wait_for(farm.connected)
    report = farm.run(suite=None)
    devices = [device for device in report["devices"] if device["id"].startswith("GPU-")]
    assert devices[0]["labels"] == {"a": "b"}
    assert {"driver", "sm_count", "nvcc", "jit"} <= set(devices[0]["environment"])
    launcher.terminate()
    assert launcher.wait() == PASS
