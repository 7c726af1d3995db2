"""Has peft write LoRA adapters for two small models, with the logits that it then gives in FP32.

It needs torch, transformers and peft. The tests read what it leaves in tests/data/adapters.

    python tests/oracle/make_adapters.py
"""

import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[1] / "data" / "adapters"
PROMPT = [3, 14, 15, 9, 26]
NEW_TOKENS = 6

BASES = {
    "llama": transformers.LlamaConfig(
        vocab_size=37,
        num_hidden_layers=2,
        hidden_size=24,
        intermediate_size=36,
        num_attention_heads=3,
        num_key_value_heads=1,
        tie_word_embeddings=True,
    ),
    "gpt2": transformers.GPT2Config(vocab_size=37, n_layer=2, n_embd=12, n_head=2, n_positions=16),
}
# Each name starts with that of its base.
ADAPTERS: dict[str, dict[str, Any]] = {
    "llama-plain": {"target_modules": ["q_proj", "v_proj"]},
    "llama-patterns": {
        "target_modules": "all-linear",
        "use_rslora": True,
        "rank_pattern": {"k_proj": 1, r"^model\.layers\.1\.mlp\.(up|down)_proj": 5},
        "alpha_pattern": {"layers.0.self_attn.o_proj": 2.5},
    },
    "llama-regex": {"target_modules": r".*\.1\.(?!self_attn).*_proj"},
    "llama-layers": {"target_modules": ["o_proj"], "layers_to_transform": [1]},
    "llama-embedding": {"target_modules": ["embed_tokens"]},
    "llama-head": {"target_modules": ["lm_head"]},
    "llama-copies": {"target_modules": ["up_proj"], "modules_to_save": ["embed_tokens", "norm"]},
    "gpt2-biases": {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "bias": "all"},
}


def load(base: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(FOLDER / base, dtype=torch.float32)


def make_base(name: str) -> None:
    model = transformers.AutoModelForCausalLM.from_config(BASES[name])
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter) / 4)
    model.bfloat16().save_pretrained(FOLDER / name)
    (FOLDER / name / "generation_config.json").unlink()


def make_adapter(name: str) -> None:
    base, folder = name.partition("-")[0], FOLDER / name
    config = peft.LoraConfig(r=3, lora_alpha=4, task_type="CAUSAL_LM", **ADAPTERS[name])
    model = peft.get_peft_model(load(base), config)
    for key, parameter in model.named_parameters():
        # peft also saves the base's own tensor beside an adapter of the embedding or the head.
        if parameter.requires_grad or key.endswith("embed_tokens.base_layer.weight"):
            parameter.add_(torch.randn_like(parameter) / 4)
    model.peft_config["default"].base_model_name_or_path = f"../{base}"
    model.save_pretrained(folder, save_embedding_layers=name in ("llama-embedding", "llama-head"))
    (folder / "README.md").unlink()

    model = peft.PeftModel.from_pretrained(load(base), folder)
    tokens, logits = list(PROMPT), []
    for _ in range(NEW_TOKENS):
        logits.append(model(torch.tensor([tokens])).logits[0, -1])
        tokens.append(int(logits[-1].argmax()))
    expected = {"prompt": torch.tensor(PROMPT), "logits": torch.stack(logits)}
    save_file(expected, FOLDER / f"{name}.safetensors")


def main() -> None:
    torch.set_grad_enabled(False)
    shutil.rmtree(FOLDER, ignore_errors=True)
    for name in [*BASES, *ADAPTERS]:
        torch.manual_seed(0)
        (make_base if name in BASES else make_adapter)(name)


if __name__ == "__main__":
    main()
