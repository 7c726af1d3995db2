"""A real checkpoint, against transformers and the tokenizers library."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from harness.binary import BINARY, generate
from harness.checkpoints import CONFIG, write_checkpoint
from oracle import transformers_reference as reference
from safetensors.numpy import load_file

PIECES = [
    *[
        "the",
        " quick",
        "Über",
        "naïve",
        "e\u0301",
        "don't",
        "I'LL",
        "x_1",
        "==",
        "->",
        "#",
        "1234567",
    ],
    *[
        "½",
        "٣",
        "漢字",
        "한국어",
        "привет",
        "🙂",
        "👩‍🚀",
        "\x01",
        "\x7f",
        "\u180e",
        "\u00a0",
        "\u3000",
    ],
    *[" ", "  ", "\t", "\n", "\r\n", "\n\n ", "<|im_end|>", "<|im_", "<repo_name>", "--", "[a,b]"],
]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def test_tokens_and_logits_are_those_of_transformers(smollm2):
    theirs = load_file(reference.FIXTURE)
    ours = reference.summarize(reference.decode_with_reprofarm(BINARY, "cpu"))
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


def restyle_as_llama3(tokenizer):
    """The components of Llama 3 and Qwen, over SmolLM2's vocabulary."""
    from tokenizers import Regex, normalizers, pre_tokenizers, processors

    tokenizer.normalizer = normalizers.NFC()
    split = pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated")
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level])
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.model.ignore_merges = True


@pytest.mark.parametrize("restyle", [None, restyle_as_llama3])
def test_the_tokenizer_equals_the_tokenizers_library(smollm2, restyle, tmp_path):
    from huggingface_hub import try_to_load_from_cache
    from tokenizers import Tokenizer

    text = Path(try_to_load_from_cache(smollm2, "tokenizer.json")).read_text()
    tokenizer = Tokenizer.from_str(text)
    if restyle:
        restyle(tokenizer)
        text = tokenizer.to_str()
    vocabulary = {"vocab_size": len(json.loads(text)["model"]["vocab"])}
    folder = write_checkpoint(tmp_path / "model", CONFIG | vocabulary)
    (folder / "tokenizer.json").write_text(text)

    choose = random.Random(1)
    texts = ["".join(choose.choices(PIECES, k=choose.randint(1, 12))) for _ in range(2000)]
    texts = [text for text in texts + reference.PROMPTS if tokenizer.encode(text).ids]
    for text, sequence in zip(texts, generate(folder, texts, 2), strict=True):
        assert sequence["prompt_tokens"] == tokenizer.encode(text).ids, repr(text)
        assert sequence["text"] == tokenizer.decode(sequence["tokens"], skip_special_tokens=False)
