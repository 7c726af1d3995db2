"""Writes safetensors files and small Llama checkpoints, sound or otherwise."""

import json
import struct

import numpy as np

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 40,
    "intermediate_size": 72,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "vocab_size": 300,
    "rms_norm_eps": 1e-5,
}


def encode(array, dtype):
    if dtype == "BF16":
        return (array.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    return array.astype({"F32": "<f4", "F16": "<f2", "I8": "i1"}[dtype]).tobytes()


def pack(header, data):
    """A file with no padding after its header, so its data is seldom aligned."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def lay_out(tensors, dtype="F32", dtypes=None):
    """The header and the data."""
    header, data = {}, b""
    for name, array in tensors.items():
        own_type = (dtypes or {}).get(name, dtype)
        stored = encode(array, own_type)
        offsets = [len(data), len(data) + len(stored)]
        header[name] = {"dtype": own_type, "shape": list(array.shape), "data_offsets": offsets}
        data += stored
    return header, data


def save(path, tensors, dtype="F32", dtypes=None):
    path.write_bytes(pack(*lay_out(tensors, dtype, dtypes)))
    return path


def random_weights(config, seed=0):
    """Multiples of 1/256 up to 1/2, which every weight type holds exactly."""
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * config["head_dim"]
    keys = config["num_key_value_heads"] * config["head_dim"]
    linears = {
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], hidden)}
    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}"
        for norm in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"{prefix}.{norm}.weight"] = (hidden,)
        for name, shape in linears.items():
            shapes[f"{prefix}.{name}.weight"] = shape
            if config.get("mlp_bias" if name.startswith("mlp") else "attention_bias"):
                shapes[f"{prefix}.{name}.bias"] = shape[:1]
    shapes["model.norm.weight"] = (hidden,)
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    random = np.random.default_rng(seed)
    return {
        name: (random.integers(-128, 129, shape) / 256).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_checkpoint(folder, config=CONFIG, weights=None, dtype="BF16", dtypes=None):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    weights = random_weights(config) if weights is None else weights
    save(folder / "model.safetensors", weights, dtype, dtypes)
    return folder
