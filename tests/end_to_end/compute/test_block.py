"""`block` arithmetic, from the command line and through the farm."""

import functools
import json
import re

import numpy as np
import pytest
from harness.binary import FAIL, ROOT, generate, refusal
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from harness.products import multiply
from oracle import block, ordered
from oracle.checkpoint import read_checkpoint
from oracle.elementary import inverse_root
from oracle.seeded import seeded_weights

BLOCK = ["--arithmetic", "block"]
SHAPES = json.loads((ROOT / "model" / "config" / "shapes.json").read_text())
# The long prompt's steps cross into a third key block, where a window of 70 has left the first.
PROMPTS = [np.random.default_rng(0).integers(0, 509, 255).tolist(), [9]]
NEW_TOKENS = 3
SOAKS = {
    "gemm": "[[gemm]]\nm = 5\nn = 70\nk = 300\n",
    "attention": "[[operation]]\nkind = 'attention'\nrows = 130\ncolumns = 6\n",
}


def by_oracle(config, weights, prompts, new_tokens):
    arithmetic = {"linear": block.product, "attend": block.attention}
    return [ordered.generate(config, weights, it, new_tokens, **arithmetic) for it in prompts]


def by_binary(model, prompts, new_tokens, device, flags=()):
    sequences = generate(model, prompts, new_tokens, device, [*BLOCK, *flags])
    return [(sequence["tokens"], sequence["digest"]) for sequence in sequences]


@functools.cache
def seeded_by_oracle(shape):
    return by_oracle(SHAPES[shape], seeded_weights(SHAPES[shape], 0), PROMPTS, NEW_TOKENS)


def worked_values(table):
    """The numbers in each row of that table of docs/block.md, with one array for each code span."""
    section = (ROOT / "docs" / "block.md").read_text().split("## Worked values")[1]
    rows = re.findall(r"(?m)(?:^\|.*\n)+", section)[table].splitlines()[2:]
    number = r"(?<!\w)-?\d[\d.]*"
    return [
        [np.array([re.findall(number, span)], np.float32) for span in re.findall("`(.*?)`", row)]
        for row in rows
    ]


def test_the_worked_product_and_functions_are_right(device, tmp_path):
    first, second, (x, w, y), *powers = worked_values(0)
    for vector, integers, scale in (first, second):
        assert [it.tolist() for it in block.by_norm(vector)] == [integers.tolist(), scale.tolist()]
    assert block.product(x, w) == multiply({"x": x, "w": w}, "block", device, tmp_path) == y
    assert [block.exp2(t) == power for t, power in powers] == [True, True]


def test_the_worked_attention_is_right(device, farm):
    q, keys, values, out = np.stack(worked_values(1), axis=1)
    expected = block.attention(q, keys, values, range(2), inverse_root(2), None, None)
    assert out.tolist() == expected.tolist()
    farm.start_agent("tested", device=device)
    farm.start_agent("witness")
    suite = "[[operation]]\nkind = 'attention'\nrows = 2\ncolumns = 2\narithmetic = 'block'"
    (case,) = farm.run(suite=suite)["cases"]
    assert case["approvable"] == ordered.product_digest(out)


@pytest.mark.parametrize("outlier", [1, 1000])
def test_gaussian_inputs_are_close_to_binary64(device, outlier, tmp_path):
    random = np.random.default_rng(outlier)
    x = random.standard_normal((16, 4096), np.float32)
    x[:, random.integers(0, 4096, 8)] *= outlier
    w = (0.02 * random.standard_normal((256, 4096))).astype(np.float16)
    y = multiply({"x": x, "w": w}, "block", device, tmp_path)
    assert y.tobytes() == block.product(x, w.astype(np.float32)).tobytes()
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    assert np.linalg.norm(y - exact) / np.linalg.norm(exact) < 2e-3


@pytest.mark.parametrize("shape", [name for name in SHAPES if name.startswith("tiny")])
def test_each_family_equals_the_second_implementation(device, shape):
    assert by_binary(f"seeded:{shape}", PROMPTS, NEW_TOKENS, device) == seeded_by_oracle(shape)


# These have sinks, a head of more than 256 elements, and a gated delta layer. All have experts.
@pytest.mark.parametrize("name", ["gpt-oss", "gemma4-experts", "qwen3.5-moe"])
def test_a_stored_family_equals_the_second_implementation(device, name):
    folder, prompts = ROOT / "tests" / "data" / "families" / name, [list(range(45)) * 3]
    assert by_binary(folder, prompts, 2, device) == by_oracle(*read_checkpoint(folder), prompts, 2)


# Gemma 2 has a window in every other layer, and a cap.
@pytest.mark.parametrize(
    "flags",
    [["--batch", 1], ["--prefill-chunk", 1], ["--prefill-chunk", 100], ["--no-cache"]],
    ids=["alone", "chunk-1", "chunk-100", "no-cache"],
)
def test_no_variation_changes_a_bit(device, flags):
    ours = by_binary("seeded:tiny-gemma2", PROMPTS, NEW_TOKENS, device, flags)
    assert ours == seeded_by_oracle("tiny-gemma2")


# The rounded head is FP16 too, so it could be mistaken for the embedding.
def test_a_tied_fp16_embedding_is_not_rounded(device, tmp_path):
    config, prompts = CONFIG | {"tie_word_embeddings": True}, [[5, 6, 7]]
    weights = random_weights(config)
    folder = write_checkpoint(tmp_path / "tied", config, weights, "F16")
    ours = by_binary(folder, prompts, 2, device)
    assert ours == by_oracle(config, weights, prompts, 2)

    embedding = weights["model.embed_tokens.weight"]
    integers, scales = block.by_norm(embedding)
    rounded = {"model.embed_tokens.weight": integers.astype(np.float32) * scales}
    assert ours != by_oracle(CONFIG, weights | rounded | {"lm_head.weight": embedding}, prompts, 2)


def test_a_real_checkpoint_has_the_cpus_digest_on_a_gpu_and_the_tokens_of_ordered(
    gpu, real_weights
):
    prompts = [[504, 3575, 282], [1]]
    ours = by_binary(real_weights, prompts, 2, gpu)
    assert ours == by_binary(real_weights, prompts, 2, "cpu", ["--batch", 1])
    assert [tokens for tokens, _ in ours] == [
        sequence["tokens"] for sequence in generate(real_weights, prompts, 2)
    ]


@pytest.mark.parametrize(
    ("kind", "arithmetic"),
    [("rmsnorm", "block"), ("attention", "integer"), ("attention_step", "vendor-fp32")],
)
def test_an_operation_is_refused_an_arithmetic_that_does_not_change_it(kind, arithmetic, tmp_path):
    suite = tmp_path / "same.toml"
    suite.write_text(
        f"[[operation]]\nkind = '{kind}'\nrows = 2\ncolumns = 6\narithmetic = '{arithmetic}'"
    )
    message = f"same.toml:1: {arithmetic} arithmetic computes this operation as ordered does"
    assert message in refusal("local", suite)


def test_a_soak_raises_nothing(device, farm):
    farm.start_agent("soaked", device=device)
    farm.start_agent("witness")
    suite = "".join(f"{case}arithmetic = 'block'\nsoak = '200ms'\n" for case in SOAKS.values())
    report = farm.run(suite=suite)
    assert report["findings"] == []
    assert report["coverage"]["executions"] > 2 * report["coverage"]["ran"]


@pytest.mark.parametrize("case", SOAKS)
def test_a_soak_catches_a_lone_devices_intermittent_fault(device, case, farm):
    farm.start_agent("alone", "--inject", "intermittent", device=device)
    suite = SOAKS[case] + "arithmetic = 'block'\nsoak = '200ms'"
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    assert (finding["kind"], finding["devices"]) == ("unstable", ["alone"])
    assert finding["explanation"]["ruling"] == "suspect_is_wrong"
