"""Computes many results on one device, for comparison with those of another.

As a program it is a [[command]], whose parameters are the arguments of `compute`.
"""

import reprofarm
import safetensors.torch
import torch
import transformers

from . import models, operators

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# FP16 and `ordered` add little to the other cases, so they have fewer.
CASES = [(name, dtype, "block") for name in models.FAMILIES for dtype in ("fp32", "bf16")]
CASES += [("llama", "fp16", "block"), ("gpt-oss", "bf16", "ordered"), ("bert", "fp32", "ordered")]
TEXT = [504, 3575, 282, 4649, 314, 7042, 28, 284]


def of_operators(device):
    for name, call in (operators.CALLS | operators.TIES).items():
        for label, dtype in DTYPES.items():
            x, y = (models.numbers(6, 10, 37, seed=i, size=3).to(device, dtype) for i in (1, 2))
            with reprofarm.reproducible():
                result = call(x, y)
            yield f"operator {name} {label}", result


def of_model(model, label):
    yield f"{label} logits", model(**models.inputs_for(model)).logits
    if model.config.model_type in ("llama", "gpt_oss"):
        prompts = models.padded([models.tokens(25), models.tokens(4, seed=1)], "left", model.device)
        torch.manual_seed(0)
        options = {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "max_new_tokens": 5}
        yield f"{label} sampled", model.generate(**prompts, **options)


@torch.no_grad()
def compute(device, patched, checkpoint=None, promised_only=False):
    prepare = reprofarm.patch if patched else lambda model, _: model
    results = dict(of_operators(device)) if patched and not promised_only else {}
    for family, dtype, arithmetic in CASES:
        if family in models.PROMISED or (patched and not promised_only):
            model = prepare(models.build(family, DTYPES[dtype], device), arithmetic)
            results.update(of_model(model, f"{family} {dtype} {arithmetic}"))
    if checkpoint:
        model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint)
        model = prepare(model.to(device), "block")
        results["checkpoint logits"] = model(torch.tensor([TEXT], device=device)).logits
    return {name: tensor.cpu().contiguous() for name, tensor in results.items()}


if __name__ == "__main__":
    computed = compute(reprofarm.device(), **reprofarm.parameters())
    safetensors.torch.save_file(computed, reprofarm.output() / "results.safetensors")
