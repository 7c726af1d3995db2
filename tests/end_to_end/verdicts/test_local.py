"""`reprofarm local`, and the command line at large."""

import os
import re
import signal
import subprocess
import urllib.error
import urllib.request

import pytest
from harness.binary import BINARY, INCOMPLETE, PASS, ROOT, refusal, run, run_json, wait_for
from harness.checkpoints import write_checkpoint
from harness.farm import SMALL_SUITE, children

COMMANDS = ["local", "coordinator", "agent", "run", "devices", "runs", "report", "gemm", "generate"]
VECTOR = ROOT / "tests" / "data" / "vectors" / "bf16.safetensors"
CPUS = ["--device", "cpu", "--device", "cpu:scalar"]


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite.toml").write_text(SMALL_SUITE)
    return tmp_path / "suite.toml"


def test_the_built_in_suite_passes_and_leaves_nothing_behind(tmp_path):
    report = run_json("local", *CPUS, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert report["verdict"] == "pass"
    assert report["coverage"]["ran"] == 2 * len(report["cases"])
    assert list(tmp_path.iterdir()) == []


def test_the_gpu_and_the_cpu_pass_as_separate_agents(gpu):
    report = run_json("local")
    assert {gpu, "cpu:scalar"} <= set(report["coverage"]["roster"])
    gaps = report["coverage"]["not_expected"]
    assert {(it["device"][:3], it["reason"]) for it in gaps} == {
        ("cpu", "only a GPU has that unit")
    }
    lacking = sum(len(it["cases"]) for it in gaps)
    assert report["coverage"]["ran"] == len(report["devices"]) * len(report["cases"]) - lacking


def test_a_gpu_that_goes_untested_makes_it_incomplete(gpu, suite):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    report = run_json("local", suite, env=hidden, expect=INCOMPLETE)
    assert "went untested" in report["coverage"]["shortfalls"][0]


def test_data_keeps_the_history_and_models_are_found_beside_the_suite(tmp_path):
    write_checkpoint(tmp_path / "suites" / "llama")
    suite = tmp_path / "suites" / "suite.toml"
    suite.write_text("[[model]]\nmodel = 'llama'\ntokens = [1]\nnew_tokens = 2")
    first, second = (run_json("local", suite, *CPUS, "--data", tmp_path / "d") for _ in range(2))
    assert (first["run"]["id"], second["run"]["id"]) == (1, 2)
    assert [d["id"] for d in first["devices"]] == [d["id"] for d in second["devices"]]


def test_cases_above_every_cost_cap_are_incomplete(suite):
    report = run_json("local", suite, *CPUS, "--cost-cap", "1e5", expect=INCOMPLETE)
    assert [case["verdict"] for case in report["cases"]] == ["pass", "incomplete", "incomplete"]
    assert "above its cost cap" in report["coverage"]["not_expected"][0]["reason"]


def test_serve_keeps_the_page_up_and_then_exits_with_the_verdict(unstarted_farm, suite):
    local = unstarted_farm.spawn("local", "local", suite, *CPUS, "--serve")
    wait_for(lambda: "Still serving" in unstarted_farm.log("local"))
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor)
    address = unstarted_farm.page_of("local")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        browser.open(address + "runs/1")
    with browser.open(re.findall(r"http://\S+", unstarted_farm.log("local"))[-1]) as page:
        assert page.url == address
    with browser.open(address + "runs/1") as page:
        assert "3 of 3 cases matched" in page.read().decode()
    local.send_signal(signal.SIGINT)
    assert local.wait(timeout=30) == PASS


def test_an_agent_that_dies_ends_the_run_as_incomplete(unstarted_farm, suite):
    suite.write_text("[[gemm]]\nm = 100\nn = 1000\nk = 1000\nrepeats = 900")
    local = unstarted_farm.spawn("local", "local", suite, "--device", "cpu:scalar")
    wait_for(lambda: "Run 1" in unstarted_farm.log("local"))
    os.kill(children(local)[0], signal.SIGKILL)
    assert local.wait(timeout=60) == INCOMPLETE


@pytest.mark.parametrize("name", [*COMMANDS, "bench gemm"])
def test_help_has_an_example(name):
    assert f"Example:\n  reprofarm {name}" in run(*name.split(), "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Usage"),
        (["lokal"], 'unknown command "lokal"; did you mean "local"?'),
        (["gemm", VECTOR, "--devise", "cpu"], 'unknown flag "--devise"; did you mean "--device"?'),
        (["gemm", VECTOR], "--device is required"),
        (["gemm", VECTOR, "--device", "cpu", "--device", "cpu"], "--device"),
        (["gemm", VECTOR, "--device", "tpu"], '--device tpu: no device "tpu"'),
        (["gemm", VECTOR, "--device", "cuda:99"], "--device cuda:99: "),
        (["gemm", VECTOR, "--device", "cpu", "--arithmetic", "x"], "--arithmetic: unknown"),
        (["gemm", VECTOR, "--device", "cpu", "--out", "/no/y"], "/no/y: cannot write it"),
        (["gemm", "absent", "--device", "cpu"], "absent: cannot open it"),
        (["generate", "--model", "m", "--device", "cpu", "--new-tokens", 0], "--new-tokens: "),
        (
            ["generate", "--model", "m", "--device", "cpu", "--new-tokens", 1],
            "at least one --prompt",
        ),
        (["bench", "gemm", "--device", "cpu", "--m", "1,,2"], '--m: "" is not an integer'),
        (["local", "absent.toml"], "absent.toml: cannot open it"),
        (["local", "quik"], 'no file or built-in suite "quik"; did you mean "quick"?'),
        (["local", "--timeout", "30"], '--timeout: "30" is not a duration'),
        (["local", "--device", "cuda:99"], "--device cuda:99: "),
        (["local", "a.toml", "b.toml"], 'unexpected argument "b.toml"'),
        (["coordinator", "--data", "d", "--listen", "7420"], '--listen: "7420" is not an address'),
        (["agent", "--device", "cpu", "--state", "s", "--label", "x"], "is not KEY=VALUE"),
        (["agent", "--device", "cpu", "--state", "s", "--inject", "flop"], 'did you mean "flip"'),
        (["devices"], "--credentials is required"),
    ],
)
def test_a_bad_flag_is_refused_with_the_cause(arguments, cause, tmp_path):
    assert cause in refusal(*arguments, cwd=tmp_path)


def test_unknown_names_on_a_farm_are_refused(farm):
    assert "there is no run 7" in refusal("report", 7, *farm.credentials("viewer"))
    assert 'no device "x"' in refusal(*farm.run_arguments(SMALL_SUITE), "--only", "x")
    assert "--device cuda:99: " in refusal(*farm.agent_arguments("a", "cuda:99"))
    assert farm.ask("devices") == {"devices": []}


def test_the_binary_needs_only_glibc():
    libraries = re.findall(r"(lib\w+)\.so", subprocess.check_output(["ldd", BINARY], text=True))
    assert "libc" in libraries
    assert set(libraries) <= {"libc", "libm", "libdl", "libpthread", "librt"}
