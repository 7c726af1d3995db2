"""The decoder: its bits, and that nothing about how it is run changes them."""

import dataclasses

import numpy as np
import pytest
from harness.binary import INCOMPLETE, generate, run
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from oracle import ordered
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(1)
PROMPTS = [RANDOM.integers(0, 509, length).tolist() for length in (1, 63, 64, 5, 130)]
VARIATIONS = [
    ["--batch", 1],
    ["--batch", 2, "--prefill-chunk", 7],
    ["--prefill-chunk", 1],
    ["--prefill-chunk", 64, "--threads", 3],
    ["--no-cache"],
    ["--no-cache", "--batch", 3, "--prefill-chunk", 50],
]
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 100,
}


def outputs(sequences):
    return [(sequence["tokens"], sequence["digest"]) for sequence in sequences]


@pytest.fixture(scope="module")
def expected():
    weights = ordered.seeded_weights(ordered.TINY, 0)
    return [ordered.generate(ordered.TINY, weights, prompt, 4) for prompt in PROMPTS]


@pytest.mark.parametrize("flags", [[], *VARIATIONS], ids=lambda flags: " ".join(map(str, flags)))
def test_every_variation_equals_the_second_implementation(device, flags, expected):
    assert outputs(generate("seeded:tiny", PROMPTS, 4, device, flags)) == expected


def test_the_place_in_the_batch_changes_nothing(device, expected):
    assert outputs(generate("seeded:tiny", PROMPTS[::-1] * 2, 4, device)) == expected[::-1] * 2


def test_a_batch_of_more_tokens_than_one_pass_holds(device, expected):
    assert outputs(generate("seeded:tiny", PROMPTS * 17, 4, device)) == expected * 17


@pytest.mark.parametrize(
    ("settings", "oracle_settings"),
    [
        ({"attention_bias": True, "mlp_bias": True}, {}),
        ({"tie_word_embeddings": True, "head_dim": 256}, {"tied": True, "head_size": 256}),
        ({"rope_scaling": {"type": "linear", "factor": 3}}, {"scaling": "linear", "factor": 3}),
        (
            {"rope_parameters": {"rope_theta": 500.0, **LLAMA3}},
            {"theta": 500, "scaling": "llama3", "factor": 8, "original_context": 100},
        ),
    ],
    ids=["biases", "tied", "linear", "llama3"],
)
def test_checkpoints_equal_the_second_implementation(device, settings, oracle_settings, tmp_path):
    config = CONFIG | settings
    shape = {"hidden": 40, "feed_forward": 72, "heads": 4, "head_size": 6, "vocabulary": 300}
    oracle = dataclasses.replace(ordered.TINY, low=1, high=4, **(shape | oracle_settings))
    prompt = list(range(100, 170))
    folder = write_checkpoint(tmp_path / "model", config)
    expected = ordered.generate(oracle, random_weights(config), prompt, 3)
    assert outputs(generate(folder, [prompt], 3, device)) == [expected]


def test_the_digest_covers_logits_that_change_no_token(tmp_path):
    weights = random_weights(CONFIG)
    (clean,) = generate(write_checkpoint(tmp_path / "clean", weights=weights), [[1]], 4)
    weights["lm_head.weight"][299, 0] += 2**-20
    (nudged,) = generate(write_checkpoint(tmp_path / "nudged", CONFIG, weights, "F32"), [[1]], 4)
    assert nudged["tokens"] == clean["tokens"]
    assert nudged["digest"] != clean["digest"]


def test_logits_are_written_by_sequence_and_step(tmp_path):
    file = tmp_path / "logits.safetensors"
    sequences = generate("seeded:tiny", ["ab", [7], "c"], 5, flags=["--logits-out", file])
    assert [sequence["prompt_tokens"] for sequence in sequences] == [[97, 98], [7], [99]]
    assert load_file(file)["logits"].argmax(-1).tolist() == [s["tokens"] for s in sequences]


def test_logits_that_are_not_finite_give_no_digest(device, tmp_path):
    weights = random_weights(CONFIG)
    weights["model.norm.weight"][3] = np.nan
    flags = ["--model", write_checkpoint(tmp_path / "model", weights=weights), "--device", device]
    result = run("generate", *flags, "--tokens", 1, "--new-tokens", 1, expect=INCOMPLETE)
    assert result.stdout == ""
    assert "NaN" in result.stderr


def test_real_weights_give_the_same_bits_on_gpu_and_cpu(gpu, real_weights):
    expected = outputs(generate(real_weights, PROMPTS, 16))
    for flags in [[], *VARIATIONS]:
        assert outputs(generate(real_weights, PROMPTS, 16, gpu, flags)) == expected, flags


def test_the_largest_shape_gives_the_same_bits_on_gpu_and_cpu(gpu):
    """It needs 17 GB on each."""
    expected = outputs(generate("seeded:llama-3.1-8b", PROMPTS[:2], 4))
    for flags in [[], VARIATIONS[1], ["--no-cache"]]:
        assert outputs(generate("seeded:llama-3.1-8b", PROMPTS[:2], 4, gpu, flags)) == expected
