"""Quantised checkpoints give the digest of their decoded twins, or are refused with the cause."""

import json
import struct
from copy import deepcopy

import numpy as np
import pytest
from harness.binary import ROOT, generate, refusal, run_json
from harness.checkpoints import CONFIG, encode, pack, random_weights

SAMPLES = ROOT / "tests" / "data" / "quantized"
DENSE = sorted(path.stem for path in SAMPLES.iterdir() if "experts" not in path.name)
DOWN = "model.layers.0.mlp.down_proj"


def tensor(values, dtype="F32"):
    values = np.asarray(values)
    data = values.astype("<i4").tobytes() if dtype == "I32" else encode(values, dtype)
    return dtype, list(values.shape), data


class Sample:
    """A model of one layer, whose down_proj is that of a fixture."""

    def __init__(self, name):
        whole = (SAMPLES / f"{name}.safetensors").read_bytes()
        start = 8 + struct.unpack("<Q", whole[:8])[0]
        header, data = json.loads(whole[8:start]), whole[start:]
        self.quantization = json.loads(header.pop("__metadata__")["config"])
        self.stored = {
            name.removeprefix(DOWN): (e["dtype"], e["shape"], data[slice(*e["data_offsets"])])
            for name, e in header.items()
        }
        self.expected = self.stored.pop("expected")
        n, k = self.expected[1]
        self.config = CONFIG | {"num_hidden_layers": 1, "hidden_size": n, "intermediate_size": k}

    def write(self, folder, config=None, stored=None):
        weights = random_weights(self.config)
        del weights[f"{DOWN}.weight"]
        tensors = {name: tensor(value, "BF16") for name, value in weights.items()}
        tensors |= {DOWN + name: value for name, value in (stored or self.stored).items() if value}
        header, data = {}, b""
        for name, (dtype, shape, own) in tensors.items():
            offsets = [len(data), len(data) + len(own)]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            data += own
        folder.mkdir(parents=True)
        (folder / "model.safetensors").write_bytes(pack(header, data))
        config = {"quantization_config": self.quantization} if config is None else config
        (folder / "config.json").write_text(json.dumps(self.config | config))
        return folder

    def twin(self, folder):
        return self.write(folder, {}, {".weight": self.expected})


def digest(folder, arithmetic="ordered", device="cpu"):
    return generate(folder, [[1, 2, 3]], 2, device, ["--arithmetic", arithmetic])[0]["digest"]


def refuse(folder):
    return refusal("generate", "--model", folder, "--tokens", 1, "--new-tokens", 1, "--device=cpu")


@pytest.mark.parametrize("name", DENSE)
def test_a_checkpoint_gives_the_digest_of_its_decoded_twin(name, tmp_path):
    sample = Sample(name)
    assert digest(sample.write(tmp_path / "stored")) == digest(sample.twin(tmp_path / "twin"))


@pytest.mark.parametrize("arithmetic", ["ordered", "integer", "block"])
@pytest.mark.parametrize("name", ["compressed-mxfp4", "auto-gptq-4"])
def test_so_it_does_in_each_arithmetic(name, arithmetic, device, tmp_path):
    sample = Sample(name)
    stored, twin = sample.write(tmp_path / "stored"), sample.twin(tmp_path / "twin")
    assert digest(stored, arithmetic, device) == digest(twin, arithmetic)


def test_the_config_is_found_where_each_library_puts_it(tmp_path):
    sample = Sample("modelopt-nvfp4")
    ignored = {".input_scale": tensor(2.0), ".k_scale": tensor(3.0)}
    folder = sample.write(tmp_path / "own-file", {}, sample.stored | ignored)
    assert "is U8, but must be BF16" in refuse(folder)
    own = {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "NVFP4"}}
    (folder / "hf_quant_config.json").write_text(json.dumps(own))
    assert digest(folder) == digest(sample.twin(tmp_path / "twin"))
    unlabelled = Sample("awq").write(tmp_path / "unlabelled", {})
    assert 'qweight" is quantised, but no quantization_config' in refuse(unlabelled)


def test_a_weight_takes_the_one_scheme_that_fits_it(tmp_path):
    sample = Sample("compressed-int4-zeros")
    groups = sample.quantization["config_groups"]
    for other in ("int8-packed", "fp8-block", "nvfp4"):
        groups[other] = Sample(f"compressed-{other}").quantization["config_groups"]["group_0"]
    sample.quantization["format"] = "mixed-precision"
    assert digest(sample.write(tmp_path / "mixed")) == digest(sample.twin(tmp_path / "twin"))
    groups["near"] = deepcopy(groups["group_0"])
    groups["near"]["weights"]["group_size"] = 33
    assert "fits several of config_groups" in refuse(sample.write(tmp_path / "ambiguous"))
    del groups["near"], groups["group_0"]
    assert "fits none of config_groups" in refuse(sample.write(tmp_path / "unfit"))


def case_id(folder, tmp_path):
    (tmp_path / "suite.toml").write_text(
        f"[[model]]\nmodel = '{folder}'\ntokens = [1]\nnew_tokens = 1"
    )
    return run_json("local", tmp_path / "suite.toml")["cases"][0]["id"]


def test_a_case_changes_with_each_setting_that_changes_a_weight_and_no_other(tmp_path):
    def id_with(name, **settings):
        sample = Sample(name)
        sample.quantization |= settings
        return case_id(sample.write(tmp_path / f"{name}-{'-'.join(settings)}"), tmp_path)

    gptq = id_with("gptqmodel-4-v2")
    assert id_with("gptqmodel-4-v2", damp_percent=0.5) == gptq
    assert id_with("gptqmodel-4-v2", checkpoint_format="gptq") != gptq
    assert id_with("fp8-block", weight_block_size=[9, 17]) != id_with("fp8-block")


def test_a_submitter_without_weights_pins_what_its_agents_hold(empty_hub, farm, tmp_path):
    folder = Sample("modelopt-fp8-block").write(tmp_path / "models" / "tiny", {})
    (folder / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8_PB_WO"}}')
    for name in "ab":
        farm.start_agent(name, "--models", tmp_path / "models")
    empty_hub.add("org/tiny", folder)
    report = farm.run(suite="[[model]]\nmodel = 'org/tiny'\ntokens = [1]\nnew_tokens = 1")
    assert report["coverage"]["ran"] == 2
    (folder / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "INT8_SQ"}}')
    empty_hub.add("org/other", folder)
    assert '"INT8_SQ" is not supported' in refusal("pull", "org/other")
    assert not empty_hub.downloads("model.safetensors")


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("awq", {"quant_method": "bitsandbytes"}, '"bitsandbytes" quantised models are not'),
        ("awq", {"quant_method": None, "load_in_4bit": True}, '"bitsandbytes" quantised'),
        ("awq", {"version": "GEMV"}, 'version: "GEMV" is not supported'),
        ("awq", {"bits": 8}, "bits: reprofarm reads AWQ with 4 bits"),
        ("awq", {"group_size": 0}, "group_size: must be positive"),
        ("awq", {"group_size": 16}, 'scales" has shape [3, 32], but the quantisation config'),
        ("auto-gptq-4", {"checkpoint_format": "marlin"}, '"marlin" is not supported'),
        ("auto-gptq-4", {"bits": 5}, "2, 3, 4 or 8 bits"),
        ("auto-gptq-4", {"bits": 8}, 'qzeros" has shape [2, 4], but'),
        ("auto-gptq-4", {"rotation": "hadamard"}, "does not support rotated weights"),
        ("auto-gptq-4", {"dynamic": {"+:.*": {"bits": 8}}}, "settings of their own"),
        ("fp8-block", {"weight_block_size": [8]}, "must list a block's rows and its columns"),
        ("fp8-block", {"weight_block_size": [4, 16]}, "has shape [3, 3], but"),
        ("fp8-block", {"expert_dtype": "fp4"}, '"fp4" is not supported'),
        ("compressed-int4", {"format": "marlin-24"}, '"marlin-24" is not supported'),
        ("compressed-int4", {"format": "dense"}, '"dense" is not supported'),
        ("compressed-int4", {"transform_config": {"config_groups": {}}}, "SpinQuant"),
        ("compressed-int4", {"sparsity_config": {"format": "sparse-bitmask"}}, "sparse-bitmask"),
        ("modelopt-nvfp4", {"quant_algo": "NVFP4_AWQ"}, '"NVFP4_AWQ" is not supported'),
    ],
)
def test_other_settings_are_refused_by_name(name, settings, cause, tmp_path):
    sample = Sample(name)
    sample.quantization |= settings
    assert cause in refuse(sample.write(tmp_path / "model"))


@pytest.mark.parametrize(
    ("name", "ending", "value", "cause"),
    [
        ("auto-gptq-4", ".g_idx", tensor([0] * 63 + [2], "I32"), "puts column 63 in group 2"),
        ("auto-gptq-4", ".g_idx", tensor([-1] * 64, "I32"), "puts column 0 in group -1"),
        ("auto-gptq-4", ".g_idx", tensor([0] * 63, "I32"), "has shape [63]"),
        ("auto-gptq-4", ".g_idx", None, "is missing"),
        ("auto-gptq-4", ".bias", tensor(np.ones(32)), "is no part of the model"),
        ("awq", ".qweight", tensor(np.ones((96, 4))), "is F32, but"),
        ("awq", ".scales", tensor(np.full((3, 32), np.inf)), "holds a scale that is infinite"),
        ("fp8-block", ".weight_scale_inv", None, "is missing"),
        ("fp8-block", ".weight_scale_inv", tensor(np.ones((3, 3)), "I32"), "is I32, but"),
        ("compressed-int4", ".weight_shape", tensor([20, 95], "I32"), "says [20, 95]"),
        ("compressed-int4-zeros", ".weight_zero_point", None, "is missing"),
        ("compressed-mxfp4", ".weight_scale", ("U8", [20, 3], b"\xff" * 60), "holds a scale"),
        ("compressed-nvfp4", ".weight_global_scale", tensor([0.0]), "makes a scale infinite"),
        ("modelopt-nvfp4", ".weight_scale_2", tensor([]), "has shape [0]"),
        ("modelopt-nvfp4", ".pre_quant_scale", tensor(np.ones(48)), "is no part of the model"),
    ],
)
def test_a_malformed_tensor_is_named(name, ending, value, cause, tmp_path):
    sample = Sample(name)
    folder = sample.write(tmp_path / "model", stored=sample.stored | {ending: value})
    assert f'tensor "{DOWN}{ending}" {cause}' in refuse(folder)
