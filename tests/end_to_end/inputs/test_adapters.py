"""LoRA adapters: applied as peft applies them, pinned with their base, or refused by name."""

import json
import shutil

import numpy as np
import pytest
from harness.binary import FAIL, ROOT, generate, refusal, run
from harness.checkpoints import CONFIG, random_weights, save, write_checkpoint
from safetensors.numpy import load_file

SAMPLES = ROOT / "tests" / "data" / "adapters"
WEIGHTS = "adapter_model.safetensors"
UP = "model.layers.1.mlp.up_proj"


def digest(model):
    return generate(model, [[1, 2, 3]], 2)[0]["digest"]


def refuse(model):
    return refusal("generate", "--model", model, "--tokens", 1, "--new-tokens", 1, "--device=cpu")


def suite(model):
    return f"[[model]]\nmodel = '{model}'\ntokens = [1, 2]\nnew_tokens = 2"


def copy(name, folder, **settings):
    shutil.copytree(SAMPLES / name, folder, dirs_exist_ok=True)
    if settings:
        config = folder / "adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return folder


def beside_base(folder, **settings):
    return copy("llama-plain", copy("llama", folder), **settings)


@pytest.mark.parametrize("name", sorted(path.stem for path in SAMPLES.glob("*.safetensors")))
def test_an_adapter_gives_the_logits_of_peft(name, tmp_path):
    expected = load_file(SAMPLES / f"{name}.safetensors")
    prompt, logits = expected["prompt"].tolist(), expected["logits"]
    file = tmp_path / "logits.safetensors"
    flags = ["--ignore-eos", "--logits-out", file]
    alone = generate(SAMPLES / name, [prompt], len(logits), flags=flags)
    assert alone[0]["tokens"] == logits.argmax(-1).tolist()
    assert np.abs(load_file(file)["logits"][0] - logits).max() < 1e-4 * np.abs(logits).max()
    beside = copy(name, copy(name.partition("-")[0], tmp_path / "beside"))
    assert generate(beside, [prompt], len(logits), flags=flags) == alone


def add_adapter(folder, module, weight):
    """Writes an adapter for one module, and gives its weight as the manual defines it."""
    random = np.random.default_rng(0)
    a = random.standard_normal((5, weight.shape[1]), np.float32) / 4
    b = random.standard_normal((weight.shape[0], 5), np.float32) / 4
    prefix = f"base_model.model.{module}"
    save(folder / WEIGHTS, {f"{prefix}.lora_A.weight": a, f"{prefix}.lora_B.weight": b})
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 5, "lora_alpha": 7}')
    total = np.zeros_like(weight)
    for j in range(5):
        total += np.outer(b[:, j], a[j])
    return weight + total * np.float32(7 / 5)


def test_the_merge_has_the_bits_that_the_manual_defines(tmp_path):
    weights = random_weights(CONFIG)
    folder = write_checkpoint(tmp_path / "adapted")
    merged = weights | {f"{UP}.weight": add_adapter(folder, UP, weights[f"{UP}.weight"])}
    assert digest(folder) == digest(write_checkpoint(tmp_path / "twin", CONFIG, merged, "F32"))


def test_a_quantised_base_is_decoded_first_in_every_piece(tmp_path):
    config = CONFIG | {"vocab_size": 60_000}  # The head then takes two pieces.
    weights, random = random_weights(config), np.random.default_rng(1)
    numbers = random.integers(-128, 128, (60_000, 40)).astype(np.float32)
    scales = random.random((60_000, 1), np.float32) / 300
    groups = {"all": {"weights": {"strategy": "channel"}}}
    quantization = {"quant_method": "compressed-tensors", "config_groups": groups}
    folder = write_checkpoint(
        tmp_path / "adapted",
        config | {"quantization_config": quantization},
        weights | {"lm_head.weight": numbers, "lm_head.weight_scale": scales},
        dtypes={"lm_head.weight": "I8", "lm_head.weight_scale": "F32"},
    )
    merged = weights | {"lm_head.weight": add_adapter(folder, "lm_head", numbers * scales)}
    assert digest(folder) == digest(write_checkpoint(tmp_path / "twin", config, merged, "F32"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"use_dora": True}, "use_dora: reprofarm does not support DoRA"),
        ({"peft_type": "IA3"}, 'peft_type: "IA3" is not supported'),
        ({"task_type": "SEQ_CLS"}, 'task_type: "SEQ_CLS" is not supported'),
        ({"init_lora_weights": "pissa"}, '"pissa" is not supported'),
        ({"alora_invocation_tokens": [1]}, "activated LoRA"),
        ({"r": 0}, "r: must be an integer from 1 to 1024"),
        ({"r": 4}, "has shape [3, 24], but adapter_config.json with this base calls for [4, 24]"),
        ({"target_modules": ["q_proj"]}, 'v_proj.lora_A.weight" is for a module that is none'),
        ({"exclude_modules": ".*v_proj"}, "is for a module that is none of the targets"),
        ({"layers_to_transform": 0}, 'layers.1.self_attn.q_proj.lora_A.weight" is for a module'),
        ({"target_modules": "(q_proj"}, "target_modules: the pattern cannot be used"),
        ({"target_modules": "(.*.*)*(?<=x)"}, "the pattern takes too many steps"),
        ({"alpha_pattern": {"q_proj": 1, ".*_proj": 2}}, "another pattern gives model.layers.0"),
    ],
)
def test_settings_that_would_be_misread_are_refused(settings, cause, tmp_path):
    assert cause in refuse(beside_base(tmp_path / "model", **settings))


def test_tensors_that_find_no_place_are_refused(tmp_path):
    folder = beside_base(tmp_path / "model")
    tensors = load_file(folder / WEIGHTS)
    tower = {"base_model.model.vision_tower.fc.lora_A.weight": np.ones((3, 2))}
    for stored, cause in [
        (tensors | {f"base_model.model.{UP}.lora_magnitude_vector": np.ones(36)}, "is no part"),
        (tensors | {f"base_model.model.{UP}.lora_A.weight": np.ones((3, 24))}, "is missing"),
        (tensors | {"base_model.model.lm_head.weight": np.ones((38, 24))}, "has shape [38, 24]"),
        (tower, "has no tensor for the decoder"),
    ]:
        save(folder / WEIGHTS, stored)
        assert cause in refuse(folder)
    save(folder / WEIGHTS, tensors | tower)
    assert digest(folder) == digest(SAMPLES / "llama-plain")
    (folder / WEIGHTS).rename(folder / "adapter_model.bin")
    assert "adapter_model.bin is in another format" in refuse(folder)


def test_an_adapter_alone_says_why_it_has_no_base(tmp_path):
    assert 'adapter for "../llama"' in refuse(copy("llama-plain", tmp_path / "a"))
    for base, cause in [
        (None, "names no base model"),
        (".", "is itself only an adapter"),
        (str(beside_base(tmp_path / "both")), "has an adapter of its own"),
    ]:
        assert cause in refuse(copy("llama-plain", tmp_path / "a", base_model_name_or_path=base))


def test_a_node_without_the_adapter_or_with_another_is_an_input_mismatch(farm, tmp_path):
    model = beside_base(tmp_path / "same" / "tuned")
    beside_base(tmp_path / "stronger" / "tuned", lora_alpha=8)
    copy("llama", tmp_path / "plain" / "tuned")
    copy("llama-plain", tmp_path / "apart" / "tuned", lora_dropout=0.5)
    copy("llama", tmp_path / "apart" / "llama")
    for name in ("same", "stronger", "plain", "apart"):
        farm.start_agent(name, "--models", tmp_path / name)
    findings = farm.run(suite=suite(model), expect=FAIL)["findings"]
    assert {finding["kind"] for finding in findings} == {"input_mismatch"}
    assert {name for finding in findings for name in finding["devices"]} == {"stronger", "plain"}


def test_an_agent_reads_no_base_outside_its_folders(farm, tmp_path):
    base = copy("llama", tmp_path / "private" / "llama")
    for name, path in {"a": str(base), "b": "../../private/llama"}.items():
        model = copy("llama-plain", tmp_path / name / "tuned", base_model_name_or_path=path)
        farm.start_agent(name, "--models", tmp_path / name)
    coverage = farm.run_incomplete(suite=suite(model))["coverage"]
    assert coverage["ran"] == 0
    assert "the base ../../private/llama of the adapter" in json.dumps(coverage)


@pytest.fixture
def hub(empty_hub, tmp_path):
    empty_hub.add("maker/llama", SAMPLES / "llama")
    tuned = copy("llama-plain", tmp_path / "tuned", base_model_name_or_path="maker/llama")
    empty_hub.add("org/tuned", tuned)
    shutil.copy(SAMPLES / "llama" / "config.json", tuned)
    empty_hub.add("org/with-config", tuned)
    empty_hub.add("org/beside", beside_base(tmp_path / "beside", base_model_name_or_path="no/such"))
    return empty_hub


@pytest.mark.parametrize("name", ["org/tuned", "org/with-config", "org/beside"])
def test_a_hub_name_brings_its_adapter_and_its_base_once(hub, name, monkeypatch):
    expected = digest(SAMPLES / "llama-plain")
    assert digest(name) == expected
    asked = len(hub.requests)
    assert digest(name) == expected
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run("pull", name)
    assert len(hub.requests) == asked


def test_an_agent_pulls_a_base_only_if_its_flags_allow_that_name(hub, farm, tmp_path):
    for name, patterns in {"a": ["org/*"], "b": ["org/*", "maker/*"]}.items():
        (tmp_path / name).mkdir()
        flags = [f"--pull={pattern}" for pattern in patterns]
        farm.start_agent(name, "--models", tmp_path / name, *flags)
    coverage = farm.run_incomplete(suite=suite("org/tuned"))["coverage"]
    assert coverage["ran"] == 1
    assert "the base maker/llama of the adapter org/tuned" in json.dumps(coverage)
    assert len(hub.downloads("model.safetensors")) == 1
    assert not (tmp_path / "a" / "models--maker--llama").exists()
