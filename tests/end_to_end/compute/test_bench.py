"""The benchmarks' rows. Their timings are never tested."""

import math

import pytest
from harness.binary import refusal, run, run_json


def arithmetics(device):
    gpu_only = ["vendor-bf16"] if "cuda" in device else []
    return ["ordered", "integer", "block", *gpu_only, "vendor-fp32", "layercast"]


def test_gemm_has_a_row_for_each_shape_and_arithmetic(device):
    result = run_json("bench", "gemm", "--device", device, "--m", "1,3", "--n", "64,96", "--k", 256)
    times = {(row["m"], row["arithmetic"], row["n"]): row["microseconds"] for row in result["rows"]}
    assert list(times) == [
        (m, name, n) for m in (1, 3) for name in arithmetics(device) for n in (64, 96)
    ]
    assert {"read_bytes_per_second", "peak_flops"} <= result.keys()
    assert len(result["summary"]) == 2 * (len(arithmetics(device)) - 1)
    for line in result["summary"]:
        speeds = [
            times[line["m"], line["against"], n] / times[line["m"], "ordered", n] for n in (64, 96)
        ]
        assert line["mean_speed"] == pytest.approx(math.sqrt(math.prod(speeds)))
        assert line["worst_speed"] == pytest.approx(min(speeds))


def test_gemm_takes_its_shapes_from_a_model():
    flags = ["--device", "cpu", "--m", 2, "--model", "seeded:tiny", "--arithmetic", "ordered"]
    lines = [line.split()[:3] for line in run("bench", "gemm", *flags).stdout.splitlines()[2:]]
    shapes = [(240, 144), (144, 144), (656, 144), (144, 328), (509, 144)]
    assert lines == [["2", str(n), str(k)] for n, k in shapes]


def test_model_has_a_row_for_each_batch_and_arithmetic(device):
    flags = ["--device", device, "--model", "seeded:tiny", "--batch", "1,3"]
    flags += ["--prompt-tokens", 9, "--new-tokens", 3]
    rows = run_json("bench", "model", *flags)["rows"]
    expected = [(batch, name) for batch in (1, 3) for name in arithmetics(device)]
    assert [(row["batch"], row["arithmetic"]) for row in rows] == expected
    assert all(row["peak_bytes"] > row["weight_bytes"] + row["cache_bytes"] for row in rows)
    weights = {row["arithmetic"]: row["step_weight_bytes"] for row in rows}
    assert weights["vendor-fp32"] == 2 * weights["layercast"]
    assert "of bandwidth" in run("bench", "model", *flags).stdout


def test_an_arithmetic_that_was_asked_for_must_exist():
    flags = ["--device", "cpu", "--arithmetic", "ordered,vendor-bf16"]
    assert "it needs a GPU" in refusal("bench", "gemm", *flags)
