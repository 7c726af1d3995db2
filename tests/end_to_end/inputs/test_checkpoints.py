"""Checkpoints as people store them: each is read rightly, or refused with the cause."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness.binary import generate, refusal, run, run_json
from harness.checkpoints import CONFIG, random_weights, save, write_checkpoint

WEIGHTS = random_weights(CONFIG)
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
UP = "model.layers.1.mlp.up_proj.weight"


def digest(folder, *flags):
    return generate(folder, [[1, 2, 3]], 2, flags=flags)[0]["digest"]


def refuse(folder, *prompt):
    flags = prompt or ["--tokens", 1]
    return refusal("generate", "--model", folder, *flags, "--new-tokens", 1, "--device", "cpu")


def without(name):
    return {key: value for key, value in WEIGHTS.items() if key != name}


def renamed(weights, old, new):
    return {name.replace(old, new, 1): value for name, value in weights.items()}


def wrapped(weights):
    return renamed(weights, "model.", "model.language_model.")


def shard(folder):
    (folder / "model.safetensors").unlink()
    weight_map = {name: f"model-0000{i % 2}.safetensors" for i, name in enumerate(WEIGHTS)}
    for file in set(weight_map.values()):
        save(folder / file, {name: WEIGHTS[name] for name in WEIGHTS if weight_map[name] == file})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "model")


def test_the_same_weights_saved_another_way_give_the_same_digest(model, tmp_path):
    buffers = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(3)}
    others = [
        write_checkpoint(tmp_path / "f16", dtype="F16"),
        write_checkpoint(tmp_path / "mixed", dtypes={HEAD: "F32", "model.norm.weight": "F16"}),
        write_checkpoint(tmp_path / "buffers", weights=WEIGHTS | buffers),
        shard(write_checkpoint(tmp_path / "sharded")),
    ]
    (others[-1] / "consolidated.safetensors").write_text("never read")
    assert {digest(folder) for folder in others} == {digest(model)}


def test_names_are_read_as_other_tools_write_them(model, tmp_path):
    towers = dict.fromkeys(["model.new_tower.norm.weight", "vision_tower.w", "mtp.w"], np.ones(2))
    forms = [
        renamed(WEIGHTS, "", "_orig_mod."),
        renamed(WEIGHTS, ".mlp.", "._orig_mod.mlp._orig_mod."),
        renamed(WEIGHTS, "model.", "") | {"score.weight": np.ones(2)},
        WEIGHTS | {"v_head.summary.weight": np.ones(2), "reward.bias": np.ones(1)},
        wrapped(WEIGHTS) | towers,
        renamed(WEIGHTS, "", "language_model.") | towers,
        renamed(WEIGHTS, "model.", "language_model.") | towers,
    ]
    folders = [write_checkpoint(tmp_path / str(i), weights=form) for i, form in enumerate(forms)]
    assert {digest(folder) for folder in folders} == {digest(model)}


@pytest.mark.parametrize("arithmetic", ["ordered", "integer", "block"])
def test_projections_of_one_input_may_differ_in_type(model, tmp_path, arithmetic):
    dtypes = {name: "F32" for name in WEIGHTS if "q_proj" in name or "v_proj" in name}
    mixed = write_checkpoint(tmp_path / "mixed", dtypes=dtypes | {UP: "F16"})
    assert digest(mixed, "--arithmetic", arithmetic) == digest(model, "--arithmetic", arithmetic)


def test_keys_that_change_nothing_are_passed_over(model, tmp_path):
    extras = {"limit": [0, float("inf")], "note": "NaN", "odd": float("nan"), "torch_dtype": "int8"}
    folder = write_checkpoint(tmp_path / "extras", CONFIG | extras)
    (folder / "generation_config.json").write_text('{"do_sample": true, "repetition_penalty": 9}')
    assert digest(folder) == digest(model)


def test_the_config_can_name_the_weights_file(model, tmp_path):
    folder = write_checkpoint(
        tmp_path / "named", CONFIG | {"transformers_weights": "w.safetensors"}
    )
    (folder / "model.safetensors").rename(folder / "w.safetensors")
    save(folder / "model.safetensors", random_weights(CONFIG, seed=1))
    assert digest(folder) == digest(model)


def test_a_single_file_beside_an_index_wins_with_a_warning(model, tmp_path):
    folder = shard(write_checkpoint(tmp_path / "both"))
    save(folder / "model.safetensors", random_weights(CONFIG, seed=1))
    assert digest(folder) != digest(model)
    result = run("generate", "--model", folder, "--tokens", 1, "--new-tokens", 1, "--device", "cpu")
    assert "model.safetensors.index.json is not read" in result.stderr


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_git_lfs_pointer_is_explained(model, file):
    (model / file).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert f"{file}: is a Git LFS pointer" in refuse(model, "--prompt", "a")


def test_a_download_that_was_cut_anywhere_is_explained(model):
    whole = (model / "model.safetensors").read_bytes()
    for length in (0, 7, 100, len(whole) // 2, len(whole) - 1):
        (model / "model.safetensors").write_bytes(whole[:length])
        assert "the download is incomplete" in refuse(model)


def test_tied_embeddings_follow_transformers(model, tmp_path):
    tied = CONFIG | {"tie_word_embeddings": True}
    copied = write_checkpoint(tmp_path / "copied", weights=WEIGHTS | {HEAD: WEIGHTS[EMBEDDING]})
    only_head = without(EMBEDDING) | {HEAD: WEIGHTS[EMBEDDING]}
    assert digest(write_checkpoint(tmp_path / "a", tied, without(HEAD))) == digest(copied)
    assert digest(write_checkpoint(tmp_path / "b", tied, only_head)) == digest(copied)
    assert digest(write_checkpoint(tmp_path / "c", tied, WEIGHTS)) == digest(model)


def test_both_spellings_of_rope_theta_are_read(model, tmp_path):
    old = CONFIG | {"rope_theta": 500, "rope_scaling": None}
    new = CONFIG | {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
    assert digest(write_checkpoint(tmp_path / "old", old)) != digest(model)
    assert digest(write_checkpoint(tmp_path / "new", new)) == digest(tmp_path / "old")


def test_a_hub_name_is_found_through_the_caches_links(model, tmp_path, monkeypatch):
    repository = tmp_path / "home" / "hub" / "models--org--name"
    snapshot = repository / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    expected = digest(model)
    blobs = model.rename(repository / "blobs")
    for blob in blobs.iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    assert digest("org/name") == expected
    assert '"org/other" is neither a folder nor in' in refuse("org/other")
    (blobs / "model.safetensors").unlink()
    assert "is a link to ../../blobs/model.safetensors, which is missing" in refuse("org/name")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "mamba"}, 'model_type: "mamba" models are not supported; these are: gemma'),
        ({"quantization": {"bits": 4}}, "quantization: reprofarm does not support MLX"),
        ({"is_causal": False}, "is_causal: only causal decoders"),
        ({"layer_types": ["full_attention"]}, "lists 1 layer, but the model has 2"),
        ({"layer_types": ["linear_attention"] * 2}, '"linear_attention" layers are not supported'),
        ({"layer_types": ["sliding_attention"] * 2}, "the model has no sliding window"),
        ({"per_layer_config": {"1": {"head_dim": 4}}}, "layers with settings of their own"),
        ({"rope_theta": float("inf")}, "rope_theta: must be a number"),
        ({"quantization_config": {"quant_method": "hqq"}}, '"hqq" quantised models'),
        ({"hidden_act": "gelu"}, 'hidden_act: "gelu" is not supported'),
        ({"hidden_size": None}, 'the key "hidden_size" is missing'),
        ({"vocab_size": "300"}, "vocab_size: must be an integer"),
        ({"num_key_value_heads": 3}, "num_key_value_heads: 3 does not divide"),
        ({"head_dim": 7}, "is 7; it must be even"),
        ({"head_dim": 514}, "is 514; it must be even and from 2 to 512"),
        ({"rope_scaling": {"rope_type": "axial"}}, 'rope_type: RoPE scaling "axial"'),
        ({"rope_scaling": {"type": "llama3"}}, 'rope_scaling: the key "factor" is missing'),
        ({"partial_rotary_factor": 0.5}, "partial rotation is not supported"),
        ({"rope_parameters": {"full_attention": {}}}, "by layer type are not supported"),
    ],
)
def test_a_config_that_would_be_misread_is_refused(settings, cause, tmp_path):
    message = refuse(write_checkpoint(tmp_path / "model", CONFIG | settings, WEIGHTS))
    assert "config.json: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("weights", "dtypes", "cause"),
    [
        (without(HEAD), {}, f'"{HEAD}" is missing'),
        (WEIGHTS | {UP: WEIGHTS[UP].T}, {}, f'"{UP}" has shape [40, 72], but config.json calls'),
        (WEIGHTS | {"model.norm.bias": np.ones(40)}, {}, '"model.norm.bias" is no part'),
        (WEIGHTS, {UP: "I8"}, f'"{UP}" is I8'),
        (WEIGHTS | {"model.wpe.weight": np.ones(40)}, {}, '"model.wpe.weight" is no part'),
        (WEIGHTS | {"lm_head.bias": np.ones(300)}, {}, '"lm_head.bias" is no part'),
        (WEIGHTS | {"norm.weight": np.ones(40)}, {}, '"norm.weight" is in the checkpoint twice'),
        (wrapped(WEIGHTS | {"model.x": np.ones(1)}), {}, '"model.language_model.x" is no part'),
    ],
)
def test_tensors_that_do_not_fit_the_config_are_refused(weights, dtypes, cause, tmp_path):
    folder = write_checkpoint(tmp_path / "model", weights=weights, dtypes=dtypes)
    assert f"model.safetensors: tensor {cause}" in refuse(folder)


def test_broken_sets_of_shards_are_explained(model):
    index = shard(model) / "model.safetensors.index.json"
    (model / "model-00001.safetensors").unlink()
    assert "model-00001.safetensors: cannot open it" in refuse(model)
    index.write_text(json.dumps({"weight_map": {HEAD: "../model.safetensors"}}))
    assert "lies outside the model's folder" in refuse(model)
    index.unlink()
    assert "has shards but no model.safetensors.index.json" in refuse(model)
    (model / "model-00000.safetensors").rename(model / "pytorch_model.bin")
    assert "pytorch_model.bin is in another format" in refuse(model)


def test_broken_json_is_refused_with_its_line(model):
    (model / "config.json").write_text('{\n"model_type": "llama",\n}')
    assert "config.json: is not valid JSON: parse error at line 3" in refuse(model)


def test_only_text_needs_a_tokenizer(model):
    assert "tokenizer.json is missing" in refuse(model, "--prompt", "hello")
    (model / "tokenizer.json").write_text('{"model": {"type": "Unigram"}}')
    assert 'tokenizer.json: model.type: "Unigram" is not' in refuse(model, "--prompt", "hello")
    assert generate(model, [[1]], 1)[0]["text"] == ""


def test_a_prompt_must_fit_the_model(model):
    assert "token 300 is outside the model's vocabulary" in refuse(model, "--tokens", "1,300")
    assert "exceed the model's 2048 positions" in refuse(model, "--tokens", ",".join("1" * 2048))


def test_stop_tokens_come_from_where_transformers_takes_them(model, tmp_path):
    whole = generate(model, [[1]], 3)[0]["tokens"]
    stop = {"eos_token_id": whole[0]}
    for name, settings in {"outer": stop, "inner": {"text_config": CONFIG | stop}}.items():
        folder = write_checkpoint(tmp_path / name, CONFIG | settings)
        assert generate(folder, [[1]], 3)[0]["tokens"] == whole[:1]
        (folder / "generation_config.json").write_text('{"do_sample": false}')
        assert generate(folder, [[1]], 3)[0]["tokens"] == whole


def test_chat_files_are_pulled_and_an_older_snapshot_works_without_them(empty_hub, model):
    names = ["chat_template.jinja", "chat_template.json", "tokenizer_config.json"]
    expected = digest(model)
    names.append("additional_chat_templates/tool_use.jinja")
    (model / names[-1]).parent.mkdir()
    for name in [*names, "special_tokens_map.json"]:
        (model / name).write_text("{}")
    empty_hub.add("org/tiny", model)
    snapshot = Path(run_json("pull", "org/tiny")["folder"])
    assert {path.name for path in snapshot.iterdir()} == {path.name for path in model.iterdir()}
    for name in names:
        (snapshot / name).unlink()
    empty_hub.requests.clear()
    assert digest("org/tiny") == expected
    assert not empty_hub.requests
