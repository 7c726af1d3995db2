"""A [[command]] that records every module of a transformers model, in one forward pass."""

import reprofarm
import torch
import transformers

given = reprofarm.parameters()
dtype = getattr(torch, given.get("dtype", "float32"))
model = transformers.AutoModelForCausalLM.from_pretrained(given["model"], dtype=dtype)
model.to(reprofarm.device())
if "patch" in given:
    reprofarm.patch(model, given["patch"])
with reprofarm.record(model):
    model(torch.tensor([given["tokens"]], device=reprofarm.device()))
reprofarm.note_versions("transformers")
