"""Small models and inputs that are the same in every process."""

import inspect
import zlib

import torch
import transformers

VOCABULARY = 211
# No size is a whole number of the kernels' tiles.
_TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 72,
    "intermediate_size": 300,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
_DECODER = _TEXT | {"num_key_value_heads": 2, "head_dim": 24}
_WINDOWS = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 3}
_DELTA = {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
_DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
FAMILIES = {
    "llama": ("LlamaForCausalLM", _DECODER),
    "qwen3-moe": ("Qwen3MoeForCausalLM", _DECODER | _EXPERTS | {"moe_intermediate_size": 40}),
    "gemma3": ("Gemma3ForCausalLM", _DECODER | _WINDOWS),
    "gpt-oss": ("GptOssForCausalLM", _DECODER | _WINDOWS | _EXPERTS | {"intermediate_size": 40}),
    "bert": ("BertForMaskedLM", _TEXT),
    "vit": ("ViTForImageClassification", _TEXT | {"image_size": 48, "patch_size": 4}),
    # It has a cap on its scores.
    "gemma2": ("Gemma2ForCausalLM", _DECODER | _WINDOWS | {"attn_logit_softcapping": 2.0}),
    # Its weights are transposed, and its positions learned.
    "gpt2": ("GPT2LMHeadModel", _TEXT),
    # It has an attention of its own, with ALiBi.
    "bloom": ("BloomForCausalLM", _TEXT),
    "qwen3.5": (
        "Qwen3_5ForCausalLM",
        _DECODER | _DELTA | {"layer_types": ["linear_attention", "full_attention"]},
    ),
}
PROMISED = ["llama", "qwen3-moe", "gemma3", "gpt-oss", "bert", "vit"]
DECODERS = [name for name in FAMILIES if name not in ("bert", "vit")]


def numbers(*shape, seed=0, size=1.0):
    """FP32 numbers between -size and size. Those of torch.randn depend on the processor."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-(2**23), 2**23, shape, generator=generator) * 2.0**-23 * size


def tokens(*shape, seed=0):
    return torch.randint(1, VOCABULARY, shape, generator=torch.Generator().manual_seed(seed))


def fill(model):
    for name, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and "norm" in name.lower() and name.endswith("weight")
        values = numbers(*weight.shape, seed=zlib.crc32(name.encode()), size=0.2)
        weight.data = (values + 1 if is_gain else values).to(weight.dtype)
    return model.eval()


def build(family, dtype=torch.float32, device="cpu", **changes):
    name, settings = FAMILIES[family]
    kind = getattr(transformers, name)
    config = kind.config_class(**settings | changes)
    return fill(kind._from_config(config, dtype=dtype)).to(device)


def inputs_for(model, length=150):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": numbers(2, 3, 48, 48).to(model.device, model.dtype)}
    return {"input_ids": tokens(2, length).to(model.device)}


def padded(rows, side, device="cpu"):
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side).to(device)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def continuing(model, cache):
    """The argument that gives the model a cache, whose name depends on the version."""
    is_renamed = "cache" in inspect.signature(model.forward).parameters
    return {"cache" if is_renamed else "past_key_values": cache}


def bits(tensor):
    """Equal bits, unlike equal values, tell -0 from +0. All NaNs count as one."""
    if not tensor.is_floating_point():
        return tensor.cpu()
    return tensor.detach().cpu().double().nan_to_num(1e300, torch.inf, -torch.inf).view(torch.int64)


def assert_same_bits(a, b):
    assert (a.dtype, a.shape) == (b.dtype, b.shape)
    differing = int((bits(a) != bits(b)).sum())
    assert differing == 0, f"{differing} of {a.numel()} elements differ"


def assert_same_numbers(a, b):
    """Like assert_same_bits, but two outputs that are all NaN do not pass."""
    assert a.isfinite().all()
    assert_same_bits(a, b)


def relative_error(actual, expected):
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    return float((actual - expected).norm() / expected.norm())
