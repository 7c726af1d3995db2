"""The decoder: its bits, and that nothing about how it is run changes them."""

import functools
import json

import numpy as np
import pytest
from harness.binary import INCOMPLETE, ROOT, generate, run
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from oracle import ordered
from oracle.checkpoint import read_checkpoint
from oracle.seeded import seeded_weights
from safetensors.numpy import load_file

SHAPES = json.loads((ROOT / "model" / "config" / "shapes.json").read_text())
FAMILIES = ROOT / "tests" / "data" / "families"
RANDOM = np.random.default_rng(1)
PROMPTS = [RANDOM.integers(0, 509, length).tolist() for length in (1, 63, 64, 5, 130)]
# From position 133 on, a window of 70 leaves the whole first block of keys behind.
LONG_PROMPT = RANDOM.integers(0, 509, 133).tolist()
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
    weights = seeded_weights(SHAPES["tiny"], 0)
    return [ordered.generate(SHAPES["tiny"], weights, prompt, 4) for prompt in PROMPTS]


@pytest.mark.parametrize("flags", [[], *VARIATIONS], ids=lambda flags: " ".join(map(str, flags)))
def test_every_variation_equals_the_second_implementation(device, flags, expected):
    assert outputs(generate("seeded:tiny", PROMPTS, 4, device, flags)) == expected


def test_the_place_in_the_batch_changes_nothing(device, expected):
    assert outputs(generate("seeded:tiny", PROMPTS[::-1] * 2, 4, device)) == expected[::-1] * 2


def test_a_batch_of_more_tokens_than_one_pass_holds(device, expected):
    assert outputs(generate("seeded:tiny", PROMPTS * 17, 4, device)) == expected * 17


@functools.cache
def expected_of_shape(shape):
    return ordered.generate(SHAPES[shape], seeded_weights(SHAPES[shape], 0), LONG_PROMPT, 2)


@pytest.mark.parametrize("family", ["mistral", "qwen2", "qwen3", "gemma2", "gpt2", "qwen3.5-moe"])
def test_each_seeded_family_equals_the_second_implementation(device, family):
    sequences = generate(f"seeded:tiny-{family}", [LONG_PROMPT], 2, device)
    assert outputs(sequences) == [expected_of_shape(f"tiny-{family}")]


@functools.cache
def prompt_and_expected_of_checkpoint(folder, length=None):
    config, weights = read_checkpoint(folder)
    vocabulary = config.get("text_config", config)["vocab_size"]
    prompt = [token % vocabulary for token in LONG_PROMPT[:length]]
    return prompt, ordered.generate(config, weights, prompt, 2)


@pytest.mark.parametrize("name", sorted(folder.name for folder in FAMILIES.iterdir()))
def test_each_stored_family_equals_the_second_implementation(device, name):
    prompt, expected = prompt_and_expected_of_checkpoint(FAMILIES / name)
    assert outputs(generate(FAMILIES / name, [prompt], 2, device)) == [expected]


# The original context is 64. With two steps, these prompts feed the model 64 and 66 tokens.
@pytest.mark.parametrize("length", [63, 65])
def test_longrope_equals_the_second_implementation_on_each_side_of_its_threshold(device, length):
    folder = FAMILIES / "phi4-longrope"
    prompt, expected = prompt_and_expected_of_checkpoint(folder, length)
    assert outputs(generate(folder, [prompt], 2, device)) == [expected]


@pytest.mark.parametrize(
    "settings",
    [
        {"attention_bias": True, "mlp_bias": True},
        {"tie_word_embeddings": True, "head_dim": 256},
        {"rope_scaling": {"type": "linear", "factor": 3}},
        {"rope_parameters": {"rope_theta": 500.0, **LLAMA3}},
    ],
    ids=["biases", "tied", "linear", "llama3"],
)
def test_checkpoints_equal_the_second_implementation(device, settings, tmp_path):
    config = CONFIG | settings
    prompt = list(range(100, 170))
    folder = write_checkpoint(tmp_path / "model", config)
    expected = ordered.generate(config, random_weights(config), prompt, 3)
    assert outputs(generate(folder, [prompt], 3, device)) == [expected]


def test_a_stop_token_ends_a_sequence_as_in_the_second_implementation(device, tmp_path):
    weights, prompts = random_weights(CONFIG), [[2, 3], [1]]
    unstopped, _ = ordered.generate(CONFIG, weights, prompts[0], 2)
    stop_tokens = unstopped[-1:]
    expected = [ordered.generate(CONFIG, weights, prompt, 4, stop_tokens) for prompt in prompts]
    assert [len(tokens) for tokens, _ in expected] == [2, 4]
    folder = write_checkpoint(tmp_path / "model", CONFIG | {"eos_token_id": stop_tokens})
    assert outputs(generate(folder, prompts, 4, device)) == expected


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
