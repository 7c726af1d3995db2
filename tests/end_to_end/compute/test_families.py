"""Each model family, on checkpoints that transformers wrote (tests/oracle/make_families.py)."""

import json
import shutil

import numpy as np
import pytest
from harness.binary import ROOT, generate, refusal
from harness.checkpoints import save
from safetensors.numpy import load_file

FAMILIES = ROOT / "tests" / "data" / "families"
NAMES = sorted(folder.name for folder in FAMILIES.iterdir())
PROMPT = list(range(1, 61))
ABSENT = object()


def digests(sequences):
    return [sequence["digest"] for sequence in sequences]


def digest(folder):
    return digests(generate(folder, [PROMPT * 2], 2))


@pytest.fixture
def restyled(tmp_path_factory):
    """A copy of a checkpoint, with other keys in its config."""

    def copy(name, **settings):
        folder = shutil.copytree(FAMILIES / name, tmp_path_factory.mktemp(name) / "model")
        config = json.loads((folder / "config.json").read_text()) | settings
        config = {key: value for key, value in config.items() if value is not ABSENT}
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return copy


@pytest.mark.parametrize("name", NAMES)
def test_logits_are_those_of_transformers_with_one_digest_everywhere(name, device, tmp_path):
    folder, file = FAMILIES / name, tmp_path / "logits.safetensors"
    expected = load_file(folder / "expected.safetensors")
    theirs = expected.pop("logits")
    prompts = [expected[key].tolist() for key in sorted(expected)]
    steps = theirs.shape[1]
    sequences = generate(folder, prompts, steps, device, ["--logits-out", file])
    assert [sequence["tokens"] for sequence in sequences] == theirs.argmax(-1).tolist()
    errors = np.abs(load_file(file)["logits"] - theirs).max(-1) / np.abs(theirs).max(-1)
    assert errors.max() < 1e-4

    assert digests(sequences) == digests(
        generate(folder, prompts, steps, "cpu:scalar", ["--batch", 1])
    )
    other_way = ["--no-cache", "--prefill-chunk", 33]
    assert digests(sequences) == digests(generate(folder, prompts, steps, device, other_way))


@pytest.mark.parametrize("family", ["mistral", "qwen2", "qwen3", "gemma2", "gpt2"])
def test_each_tiny_seeded_shape_has_one_digest(family, device):
    model, prompts = f"seeded:tiny-{family}", [PROMPT * 3, [7]]
    expected = digests(generate(model, prompts, 3, "cpu:scalar", ["--no-cache"]))
    assert digests(generate(model, prompts, 3, device)) == expected


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("gpt2")])
def test_the_config_reads_the_same_as_transformers_4_wrote_it(name, restyled):
    config = json.loads((FAMILIES / name / "config.json").read_text())
    scaling = dict(config["rope_parameters"])
    old = {"rope_parameters": ABSENT, "rope_theta": int(scaling.pop("rope_theta"))}
    old["rope_scaling"] = None if scaling["rope_type"] == "default" else scaling
    scaling["type"] = scaling.pop("rope_type")
    if name == "ministral":
        old["model_type"] = "mistral"
    else:
        old["layer_types"] = ABSENT
    assert digest(restyled(name, **old)) == digest(FAMILIES / name)


def test_a_window_counts_only_where_transformers_uses_it(restyled):
    unlisted = {"layer_types": ABSENT}
    switched_off = digest(restyled("qwen2", use_sliding_window=False, **unlisted))
    assert switched_off != digest(FAMILIES / "qwen2")
    assert switched_off == digest(restyled("qwen2", max_window_layers=2, **unlisted))
    assert digest(restyled("llama2", sliding_window=4)) == digest(FAMILIES / "llama2")


def test_an_absent_window_is_4096_and_a_null_one_is_none(restyled):
    def past_4096(window):
        folder = restyled("mistral", sliding_window=window, max_position_embeddings=5000)
        return digests(generate(folder, [PROMPT * 69], 1))

    assert past_4096(ABSENT) == past_4096(4096) != past_4096(None)


def test_absent_keys_take_the_familys_own_defaults(restyled):
    def complaint(folder):
        return refusal(
            "generate", "--model", folder, "--tokens", 1, "--new-tokens", 1, "--device", "cpu"
        )

    assert "calls for [384, 24]" in complaint(restyled("qwen3", head_dim=ABSENT))
    assert "calls for [768, 24]" in complaint(restyled("gemma2", head_dim=ABSENT))
    assert "8 does not divide" in complaint(restyled("mistral", num_key_value_heads=ABSENT))
    assert "32 does not divide" in complaint(restyled("qwen2", num_key_value_heads=ABSENT))
    assert '"lm_head.weight" is missing' in complaint(
        restyled("llama3", tie_word_embeddings=ABSENT)
    )
    same = {
        "tie_word_embeddings": ABSENT,
        "hidden_activation": ABSENT,
        "hidden_act": "gelu",
        "rms_norm_eps": ABSENT,
    }
    assert digest(restyled("gemma2", **same)) == digest(FAMILIES / "gemma2")
    usual = {
        "attn_logit_softcapping": 50,
        "final_logit_softcapping": 30,
        "query_pre_attn_scalar": 256,
    }
    assert digest(restyled("gemma2", **dict.fromkeys(usual, ABSENT))) == digest(
        restyled("gemma2", **usual)
    )


def test_gpt2_reads_the_same_with_bare_names_and_mask_buffers(restyled):
    folder = restyled("gpt2", tie_word_embeddings=ABSENT)
    weights = load_file(folder / "model.safetensors")
    bare = {name.removeprefix("transformer."): array for name, array in weights.items()}
    masks = {"h.0.attn.bias": np.ones((1, 1, 4, 4)), "h.0.attn.masked_bias": np.array(-1e4)}
    save(folder / "model.safetensors", bare | masks)
    assert digest(folder) == digest(FAMILIES / "gpt2")


def test_learned_positions_are_a_hard_limit():
    flags = ["--model", FAMILIES / "gpt2", "--tokens", 1, "--device", "cpu"]
    assert "exceed the model's 160 positions" in refusal("generate", *flags, "--new-tokens", 160)
