"""`integer` arithmetic, from the command line and through the farm."""

import json

import numpy as np
import pytest
from harness.binary import FAIL, ROOT, generate, refusal
from harness.products import multiply
from oracle import integer, ordered
from oracle.checkpoint import read_checkpoint
from oracle.seeded import seeded_weights

INTEGER = ["--arithmetic", "integer"]
SHAPES = json.loads((ROOT / "model" / "config" / "shapes.json").read_text())
SOAK = """
[[gemm]]
m = 5
n = 70
k = 300
arithmetic = "{}"
soak = "300ms"
"""


@pytest.mark.parametrize("outlier", [1, 1000])
def test_gaussian_inputs_are_close_to_binary64_in_any_column_order(device, outlier, tmp_path):
    random = np.random.default_rng(outlier)
    x = random.standard_normal((16, 4096), np.float32)
    x[:, random.integers(0, 4096, 8)] *= outlier
    w = (0.02 * random.standard_normal((256, 4096))).astype(np.float16)
    y = multiply({"x": x, "w": w}, "integer", device, tmp_path)
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    assert np.linalg.norm(y - exact) / np.linalg.norm(exact) < 3e-5
    order = random.permutation(4096)
    shuffled = {"x": np.ascontiguousarray(x[:, order]), "w": np.ascontiguousarray(w[:, order])}
    assert multiply(shuffled, "integer", device, tmp_path).tobytes() == y.tobytes()


# GPT-2's head is tied, and its embedding must not be rounded with it.
@pytest.mark.parametrize("shape", ["tiny", "tiny-gpt2"])
def test_a_model_equals_the_second_implementation_in_every_variation(device, shape):
    prompts, weights = [[5, 6, 7], [9]], seeded_weights(SHAPES[shape], 0)
    expected = [
        ordered.generate(SHAPES[shape], weights, prompt, 2, linear=integer.product)
        for prompt in prompts
    ]
    for flags in [[], ["--batch", 1], ["--prefill-chunk", 2], ["--no-cache"]]:
        sequences = generate(f"seeded:{shape}", prompts, 2, device, INTEGER + flags)
        assert [(sequence["tokens"], sequence["digest"]) for sequence in sequences] == expected


# These have sinks, a head of more than 256 elements, and a gated delta layer. All have experts.
@pytest.mark.parametrize("name", ["gpt-oss", "gemma4-experts", "qwen3.5-moe"])
def test_a_stored_family_equals_the_second_implementation(device, name):
    folder, prompt = ROOT / "tests" / "data" / "families" / name, list(range(23))
    expected = ordered.generate(*read_checkpoint(folder), prompt, 2, linear=integer.product)
    (sequence,) = generate(folder, [prompt], 2, device, INTEGER)
    assert (sequence["tokens"], sequence["digest"]) == expected


def test_a_real_checkpoint_has_one_digest_and_the_tokens_of_ordered(device, real_weights):
    def decode(on, flags):
        return generate(real_weights, [[504, 3575, 282], [1]], 2, on, flags)

    ours = decode(device, INTEGER)
    assert ours == decode("cpu", [*INTEGER, "--batch", 1])
    assert [row["tokens"] for row in ours] == [row["tokens"] for row in decode("cpu", [])]


def test_a_suite_with_too_large_a_k_is_refused(tmp_path):
    suite = tmp_path / "deep.toml"
    suite.write_text(f"[[gemm]]\nm = 1\nn = 1\nk = {2**25 + 1}\narithmetic = 'integer'")
    assert "deep.toml:1: with integer arithmetic, k is 33554433" in refusal("local", suite)


def test_a_soak_checks_fresh_launches_and_raises_nothing(device, farm):
    farm.start_agent("soaked", device=device)
    farm.start_agent("witness")
    report = farm.run(suite=SOAK.format("integer"))
    assert report["coverage"]["executions"] == 2
    assert report["coverage"]["self_checks"] > 2


@pytest.mark.parametrize(
    ("drill", "kind"), [("flip", "device_fault"), ("intermittent", "unstable")]
)
def test_a_lone_device_catches_its_own_corruption(device, drill, kind, farm):
    farm.start_agent("alone", "--inject", drill, device=device)
    (finding,) = farm.run(suite=SOAK.format("integer"), expect=FAIL)["findings"]
    assert (finding["kind"], finding["devices"]) == (kind, ["alone"])


def test_a_soak_of_another_arithmetic_compares_every_launch(device, farm):
    farm.start_agent("alone", "--inject", "intermittent", device=device)
    (finding,) = farm.run(suite=SOAK.format("ordered"), expect=FAIL)["findings"]
    assert finding["kind"] == "unstable"
    right, wrong = (side["executions"] for side in finding["sides"])
    assert wrong == (right + wrong + 2) // 4


def test_a_soak_that_cannot_end_before_the_deadline_is_refused(farm):
    arguments = farm.run_arguments(SOAK.format("integer").replace("300ms", "3h"))
    assert "soaks each device for 3h, so it needs a longer --timeout" in refusal(*arguments)
