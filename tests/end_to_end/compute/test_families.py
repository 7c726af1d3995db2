"""Each model family, on checkpoints that transformers wrote (tests/fixtures/make_families.py)."""

import json
import shutil

import numpy as np
import pytest
from harness.binary import ROOT, generate, refusal, run
from harness.checkpoints import save
from safetensors.numpy import load_file

FAMILIES = ROOT / "tests" / "data" / "families"
NAMES = sorted(folder.name for folder in FAMILIES.iterdir())
SHAPES = json.loads((ROOT / "model" / "config" / "shapes.json").read_text())
TINY_SHAPES = [shape for shape in SHAPES if shape.startswith("tiny-")]
# These have no RoPE, or came with transformers 5.
NOT_IN_4 = ("gpt2", "gemma4", "qwen3.5")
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


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("arithmetic", ["integer", "block"])
def test_the_other_arithmetics_are_close_with_one_digest(name, arithmetic, device, tmp_path):
    file = tmp_path / "logits.safetensors"
    expected = load_file(FAMILIES / name / "expected.safetensors")
    theirs = expected.pop("logits")[:, 0]
    prompts = [expected[key].tolist() for key in sorted(expected)]
    flags = ["--arithmetic", arithmetic]
    sequences = generate(FAMILIES / name, prompts, 2, device, [*flags, "--logits-out", file])
    errors = np.abs(load_file(file)["logits"][:, 0] - theirs).max(-1) / np.abs(theirs).max(-1)
    assert errors.max() < (1e-3 if arithmetic == "integer" else 2e-2)
    other_way = [*flags, "--batch", 1, "--prefill-chunk", 33]
    assert digests(sequences) == digests(generate(FAMILIES / name, prompts, 2, "cpu", other_way))


@pytest.mark.parametrize("shape", TINY_SHAPES)
def test_each_tiny_seeded_shape_has_one_digest_in_every_variation(shape, device):
    """In chunks of 7, the first prompt is longer than the ring of a window."""
    model, prompts = f"seeded:{shape}", [PROMPT * 5, [7], PROMPT[:9]]
    for arithmetic in ("ordered", "integer", "block"):
        flags = ["--arithmetic", arithmetic]
        expected = digests(generate(model, prompts, 3, "cpu", [*flags, "--batch", 1]))
        variations = [["--prefill-chunk", 7]]
        if "cuda" in device:
            variations += [[], ["--no-cache"], ["--batch", 1]]
        for variation in variations:
            assert digests(generate(model, prompts, 3, device, flags + variation)) == expected


@pytest.mark.parametrize("shape", ["tiny-gpt-oss", "tiny-qwen3.5-moe", "tiny-gemma4"])
def test_a_vendors_arithmetic_runs_experts_too(shape, device, tmp_path):
    def logits(arithmetic):
        file = tmp_path / f"{arithmetic}.safetensors"
        flags = ["--arithmetic", arithmetic, "--logits-out", file]
        generate(f"seeded:{shape}", [PROMPT[:9], [7]], 2, device, flags)
        return load_file(file)["logits"]

    np.testing.assert_allclose(logits("vendor-fp32"), logits("ordered"), atol=1e-2)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(NOT_IN_4)])
def test_the_config_reads_the_same_as_transformers_4_wrote_it(name, restyled):
    config = json.loads((FAMILIES / name / "config.json").read_text())
    text = config.get("text_config", config)
    scaling = text.pop("rope_parameters")
    if "full_attention" in scaling:
        if name == "gemma3":
            text["rope_local_base_freq"] = scaling["sliding_attention"]["rope_theta"]
        scaling = scaling["full_attention"]
    text["rope_theta"] = int(scaling.pop("rope_theta"))
    if "partial_rotary_factor" in scaling:
        text["partial_rotary_factor"] = scaling.pop("partial_rotary_factor")
    scaling["type"] = scaling.pop("rope_type")
    text["rope_scaling"] = None if scaling["type"] == "default" else scaling
    if name == "ministral":
        text["model_type"] = "mistral"
    elif name == "gemma3":
        text |= {"layer_types": None, "sliding_window_pattern": 2}
    elif name != "olmo3":
        text["layer_types"] = None
    folder = restyled(name)
    (folder / "config.json").write_text(json.dumps(config))
    assert digest(folder) == digest(FAMILIES / name)


def test_gemma3s_wrapper_leaves_out_a_cap_on_logits_as_in_transformers(restyled):
    text = json.loads((FAMILIES / "gemma3" / "config.json").read_text())["text_config"]
    capped = restyled("gemma3", text_config=text | {"final_logit_softcapping": 2})
    assert digest(capped) == digest(FAMILIES / "gemma3")


def test_gemma4_reads_the_same_without_its_settings_for_each_layer(restyled):
    published = {
        "per_layer_config": ABSENT,
        "global_head_dim": 264,
        "num_global_key_value_heads": 1,
    }
    assert digest(restyled("gemma4-experts", **published)) == digest(FAMILIES / "gemma4-experts")


def test_keys_and_values_of_a_layer_that_shares_a_cache_are_passed_over(restyled):
    embedding = "model.language_model.embed_tokens.weight"

    def with_keys_in(layer):
        folder = restyled("gemma4")
        name = f"model.language_model.layers.{layer}.self_attn.v_norm.weight"
        save(folder / "extra.safetensors", {name: np.ones(8, np.float32)})
        (folder / "model.safetensors").rename(folder / "rest.safetensors")
        index = {"weight_map": {name: "extra.safetensors", embedding: "rest.safetensors"}}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        return folder

    assert digest(with_keys_in(2)) == digest(FAMILIES / "gemma4")
    flags = ["--tokens", 1, "--new-tokens", 1, "--device", "cpu"]
    assert "is no part of the model" in refusal("generate", "--model", with_keys_in(1), *flags)


def test_experts_read_the_same_stacked_or_one_by_one(restyled):
    folder = restyled("qwen3-moe-sparse")
    weights = load_file(folder / "model.safetensors")
    prefix = "model.layers.1.mlp.experts"

    def stack(*modules):
        rows = [[weights.pop(f"{prefix}.{e}.{it}.weight") for it in modules] for e in range(5)]
        return np.stack([np.concatenate(of_expert) for of_expert in rows])

    stacked = {
        f"{prefix}.gate_up_proj": stack("gate_proj", "up_proj"),
        f"{prefix}.down_proj": stack("down_proj"),
    }
    save(folder / "model.safetensors", weights | stacked)
    assert digest(folder) == digest(FAMILIES / "qwen3-moe-sparse")


def test_a_sequence_may_not_grow_across_the_length_where_its_rope_changes():
    def command(name, prompt, new):
        tokens = ",".join(["1"] * prompt)
        return [
            "generate",
            "--model",
            FAMILIES / name,
            "--device",
            "cpu",
            "--tokens",
            tokens,
            "--new-tokens",
            new,
        ]

    run(*command("phi4-longrope", 60, 5))
    assert "ask for at most 5 new tokens" in refusal(*command("phi4-longrope", 60, 6))
    run(*command("phi4-longrope", 65, 6))
    assert "exceed the model's 256 positions" in refusal(*command("llama-dynamic", 250, 7))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        (
            "mixtral",
            {"num_experts_per_tok": 5},
            "num_experts_per_tok: must be an integer from 1 to 4",
        ),
        ("qwen3.5-moe", {"shared_expert_intermediate_size": 12}, "that of the other experts, 10"),
        ("qwen3.5-moe", {"linear_key_head_dim": 6}, "must be a multiple of 4"),
        ("qwen3-moe", {"layer_types": ["linear_attention"] * 2}, "layers are not supported"),
        ("gemma4-experts", {"num_kv_shared_layers": 1}, "no earlier layer of its kind"),
        (
            "gemma4-experts",
            {"per_layer_config": {"1": {"hidden_size": 8}}},
            "cannot differ by layer",
        ),
        ("gemma4-experts", {"use_bidirectional_attention": "all"}, "only causal decoders"),
        ("phi4-longrope", {"head_dim": 16}, "lists 3 factors, but a head rotates 6 pairs"),
        (
            "olmo3",
            {"rope_scaling": {"rope_type": "linear", "factor": np.nan}},
            "rope_scaling.factor",
        ),
        (
            "llama2",
            {"rope_scaling": {"rope_type": "linear", "factor": np.inf}},
            "rope_scaling.factor",
        ),
        ("olmo3", {"rope_parameters": {"rope_theta": 9}}, "needs a part for full_attention"),
        ("granite", {"partial_rotary_factor": 0.5}, "partial rotation is not supported"),
        ("mistral3", {"text_config": {"model_type": "ministral3"}}, '"ministral3" models are not'),
    ],
)
def test_a_setting_that_would_not_be_followed_is_refused(name, settings, cause, restyled):
    flags = ["--tokens", 1, "--new-tokens", 1, "--device", "cpu"]
    assert cause in refusal("generate", "--model", restyled(name, **settings), *flags)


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
