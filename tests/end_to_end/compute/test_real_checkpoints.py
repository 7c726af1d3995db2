"""Real checkpoints, against what transformers gave for them."""

import numpy as np
import pytest
from fixtures import transformers_reference as reference
from harness.binary import BINARY, generate
from harness.downloads import GPT2, SMOLLM2, download_checkpoint
from safetensors.numpy import load_file

CHAT = "<|im_start|>user\nSay hi.<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize("model", [SMOLLM2, GPT2])
def test_tokens_and_logits_are_those_of_transformers(model):
    theirs = load_file(reference.fixture_of(model))
    decoded = reference.decode_with_reprofarm(download_checkpoint(model), BINARY, "cpu")
    ours = reference.summarize(decoded)
    assert ours["tokens"].shape == (20, 64)
    np.testing.assert_array_equal(ours["tokens"], theirs["tokens"])
    tolerance = 1e-4 * theirs["magnitude"]
    assert (np.abs(ours["largest"] - theirs["largest"]) <= tolerance).all()
    assert (np.abs(ours["sampled"] - theirs["sampled"]) <= tolerance[..., None]).all()


def test_the_whole_checkpoint_passes_through_the_farm_on_two_back_ends(smollm2, farm):
    farm.start_agent("fast", device="cpu")
    farm.start_agent("plain", device="cpu:scalar")
    prompts = ["The capital of France is", "def fibonacci(n):"]
    suite = f"[[model]]\nmodel = '{smollm2}'\nprompts = {prompts}\nnew_tokens = 3\nbatch = [1, 2]"
    report = farm.run(suite=suite)
    assert report["coverage"]["ran"] == 2
    assert generate(smollm2, prompts[:1], 2)[0]["text"] == " Paris."


def test_a_chat_turn_stops_at_its_end(smollm2):
    (answer,) = generate(smollm2, [CHAT], 200)
    assert answer["text"].index("<|im_end|>") == len(answer["text"]) - len("<|im_end|>")
