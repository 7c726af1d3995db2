"""The kinds of values, the other operations, users' own tensors and the built-in suites."""

import itertools

import numpy as np
import pytest
from harness.binary import FAIL, refusal, run_json
from harness.checkpoints import save
from oracle import block, cases, integer, ordered

VALUES = list(cases.PATTERNS)
OWN = "[[gemm]]\ntensors = 'own.safetensors'\n"


def digests(farm, device, suite):
    farm.start_agent("tested", device=device)
    farm.start_agent("witness")
    return [case["approvable"] for case in farm.run(suite=suite)["cases"]]


def test_each_kind_of_values_equals_the_second_implementation(farm, device):
    types = ["bf16", "f16", "f32"]
    suite = "[[gemm]]\nm = 3\nn = 5\nk = 131\narithmetic = ['ordered', 'integer', 'block']\n"
    assert digests(farm, device, f"{suite}weights = {types}\nvalues = {VALUES}") == [
        cases.gemm_digest(3, 5, 131, weights, values, linear)
        for linear, weights, values in itertools.product(
            [ordered.product, integer.product, block.product], types, VALUES
        )
    ]


def test_each_operation_equals_the_second_implementation(farm, device):
    by_row, attention = (
        ["rmsnorm", "layernorm", "silu", "gelu", "softcap"],
        ["attention", "attention_step"],
    )
    suite = f"[[operation]]\nkind = {by_row}\nrows = 3\ncolumns = 301\nvalues = {VALUES}\n"
    suite += f"[[operation]]\nkind = {attention}\nrows = 70\ncolumns = 6\nvalues = {VALUES}\n"
    expected = [cases.row_operation_digest(kind, 3, 301, it) for kind in by_row for it in VALUES]
    expected += [
        cases.attention_digest(kind, 70, 6, 4, 2, it) for kind in attention for it in VALUES
    ]
    assert digests(farm, device, suite + "heads = 4\nkey_heads = 2") == expected


def test_block_attention_equals_the_second_implementation(farm, device):
    kinds, sizes = ["attention", "attention_step"], [6, 128]
    suite = f"[[operation]]\nkind = {kinds}\nrows = 261\ncolumns = {sizes}\nvalues = {VALUES}\n"
    assert digests(farm, device, suite + "heads = 4\nkey_heads = 2\narithmetic = 'block'") == [
        cases.attention_digest(kind, 261, size, 4, 2, values, block.attention)
        for kind, size, values in itertools.product(kinds, sizes, VALUES)
    ]


@pytest.mark.parametrize("arithmetic", ["ordered", "block"])
def test_a_flip_in_an_operation_case_is_explained(farm, arithmetic):
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", "flip")
    suite = "[[operation]]\nkind = 'attention'\nrows = 70\ncolumns = 6\nheads = 2\n"
    suite += f"arithmetic = '{arithmetic}'"
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    assert (finding["devices"], finding["explanation"]["rows"]["count"]) == (["faulty"], 70)


@pytest.fixture
def own_tensors(tmp_path):
    """Several chunks long."""
    random = np.random.default_rng(0)
    shapes = {"x": (2, 1100), "w": (2000, 1100), "bias": (2000,)}
    return save(
        tmp_path / "own.safetensors",
        {name: random.random(it, np.float32) for name, it in shapes.items()},
    )


def test_own_tensors_are_uploaded_once_and_a_damaged_copy_is_fetched_again(
    farm, device, own_tensors
):
    expected = run_json("gemm", own_tensors, "--device", "cpu:scalar")["digest"]
    assert digests(farm, device, OWN) == [expected]
    (copy,) = (farm.folder / "tested" / "uploads").iterdir()
    assert copy.read_bytes() == own_tensors.read_bytes()
    copy.write_bytes(b"damaged")

    def stored():
        return sum(file.stat().st_size for file in farm.data.glob("farm.db*"))

    before = stored()
    report = farm.run(suite=OWN)
    assert report["cases"][0]["approvable"] == expected
    assert "was damaged" in report["coverage"]["retried"][0]["reason"]
    assert stored() - before < own_tensors.stat().st_size / 2


def test_a_file_with_a_stray_tensor_is_refused(farm, tmp_path):
    one = np.ones((1, 1), np.float32)
    save(tmp_path / "own.safetensors", {"x": one, "w": one, "bais": one[0]})
    assert "suite.toml:2: " in refusal(*farm.run_arguments(OWN))


def test_the_soak_suite_checks_a_lone_gpu(gpu):
    coverage = run_json("local", "soak", "--soak", "5s", "--device", gpu)["coverage"]
    assert min(coverage["self_checks"], coverage["executions"]) > 100


def test_the_nightly_suite_passes_on_a_gpu_and_the_cpu(gpu):
    report = run_json("local", "nightly", "--device", gpu, "--device", "cpu")
    (gap,) = report["coverage"]["not_expected"]
    assert (gap["device"][:3], gap["reason"]) == ("cpu", "only a GPU has that unit")
    assert report["coverage"]["ran"] == 2 * len(report["cases"]) - len(gap["cases"])
