"""The steps of `patch` for the modules of transformers."""

from __future__ import annotations

import copy
import functools
from typing import Any

import transformers
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ..._errors import Error, Uncovered
from ..linear import linear
from ..methods import Guarded, guard_method
from ..scope import NotCovered, Scope, Site, Unguarded, current
from ..weights import PackedWeight
from . import buffers, generation, norms, positions, recurrent, residual, rope
from .rebinding import call_rebound, rebound_forward

_OLDEST_VERSION = (5, 17)
_NAME = "reprofarm"


def _takes_our_attention(model: Any) -> bool:
    """Any other model keeps its own attention, whose operators the guard then covers."""
    takes_booleans = model._supports_sdpa or model._supports_attention_backend
    return bool(takes_booleans and model._can_set_attn_implementation())


def _has_experts_interface(module: Any) -> bool:
    names = ("config", "has_bias", "is_transposed", "_apply_gate")
    return all(hasattr(module, name) for name in names)


def _give_own_configs(modules: list[nn.Module]) -> None:
    """Other models may have been built from the same config objects."""
    copies: dict[int, Any] = {}
    for module in modules:
        for name, value in list(vars(module).items()):
            if isinstance(value, PretrainedConfig):
                vars(module)[name] = copy.deepcopy(value, copies)


def prepare(modules: list[tuple[Site, Any]], report: list[Uncovered] | None) -> None:
    """Refuses what cannot be covered, and then sets the configs and the buffers."""
    models = [(site, module) for site, module in modules if isinstance(module, PreTrainedModel)]
    if not any(isinstance(vars(it).get("config"), PretrainedConfig) for _, it in modules):
        return
    if tuple(map(int, transformers.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise Error(f"reprofarm needs transformers 5.17 or later, not {transformers.__version__}")
    from . import interfaces

    for site, model in models:
        if layers := recurrent.uncovered_layers(model):
            Scope(site, report).refuse(layers, "they may have other bits with a cache than without")
            break
        if reason := positions.UNCOVERED.get(model.config.model_type):
            Scope(site, report).refuse("the position encoding", reason)
            break
    # The innermost model comes last, and is the one that built a module.
    owners = {id(module): model for _, model in models for module in model.modules()}
    tables = [
        (module, buffers.recomputed(owners[id(module)], module, site, report))
        for site, module in modules
        if id(module) in owners
    ]

    for module, own in tables:
        module._buffers.update(own)
    _give_own_configs([module for _, module in modules])
    interfaces.register()
    for _, model in models:
        if _takes_our_attention(model):
            model.config._attn_implementation_internal = _NAME
        elif model.config._attn_implementation not in ("eager", "sdpa"):
            model.config._attn_implementation_internal = "eager"
    heads = [model.get_output_embeddings() for _, model in models]
    # PEFT wraps a layer that it adapts.
    head_ids = {id(getattr(head, "base_layer", head)) for head in heads}
    for site, module in modules:
        site.makes_logits = id(module) in head_ids and isinstance(module, nn.Linear)
        if _has_experts_interface(module):
            module.config._experts_implementation_internal = _NAME


def _transposed_linear(module: Any, x: Tensor) -> Any:
    """GPT-2's linear layer, whose weights are [K,N]."""
    with Unguarded():
        try:
            return linear(current(), x, module.weight, module.bias, is_transposed=True)
        except NotCovered as reason:
            current().refuse("linear", str(reason))
            return Conv1D.forward(module, x)


def _save_unless_rounded(model: nn.Module, save: Any, *args: Any, **kwargs: Any) -> Any:
    """It refuses before any file is written."""
    for weight in model.parameters():
        if isinstance(weight, PackedWeight) and weight.packed.arithmetic == "block":
            weight.refuse("save_pretrained")
    return save(*args, **kwargs)


def adapt_methods(forwards: dict[nn.Module, Guarded]) -> None:
    """Takes each module that has just been patched, with its new `forward`."""
    layers: set[nn.Module] = set()
    narrowing: set[nn.Module] = set()
    for module, forward in forwards.items():
        if isinstance(module, PreTrainedModel):
            _adapt_model(module, forward)
            own_layers, own_norms = residual.layers_and_norms(module)
            layers.update(own_layers)
            narrowing.update(own_norms)
    for module, forward in forwards.items():
        kind: Any = type(module)
        if kind is Conv1D:
            _replace(module, forward, functools.partial(_transposed_linear, module))
        elif recurrent.is_gated_delta(module):
            _replace(
                module, forward, functools.partial(call_rebound, module, recurrent.replacements)
            )
        elif _is_stock(module, forward) and rebound_forward(kind, rope.replacements):
            forward.run = functools.partial(call_rebound, module, rope.replacements)
        elif positions.has_changing_rope(module):
            forward.run = positions.CheckRopeLength(module, forward.run)
        elif fused := norms.fused(module, forward.run, module in narrowing):
            forward.run = fused
        if module in layers:
            forward.run = functools.partial(residual.widen_input, forward.run)
        if module in narrowing:
            forward.run = functools.partial(residual.narrow_output, module, forward.run)


def _is_stock(module: Any, forward: Guarded) -> bool:
    return getattr(forward.run, "__func__", None) is type(module).forward


def _replace(module: Any, forward: Guarded, own: Any) -> None:
    if "_old_forward" in vars(module):  # A hook of accelerate calls this.
        module._old_forward = own
    else:
        forward.run = own


def _adapt_model(module: Any, forward: Guarded) -> None:
    if positions.counts_padding(module):
        forward.run = positions.SkipLeftPadding(forward.run)
    vars(module)["save_pretrained"] = functools.partial(
        _save_unless_rounded, module, module.save_pretrained
    )
    if module.can_generate():
        generate = guard_method(module, "generate", forward.site)
        generate.run = generation.Generate(generate.run)
        vars(module)["_valid_auto_compile_criteria"] = generation.never_compile
    for name in ("compute_transition_scores", "get_image_features", "get_text_features"):
        if hasattr(module, name):
            guard_method(module, name, forward.site)


def weights_to_pack(module: Any) -> dict[str, bool]:
    if type(module) is Conv1D:
        return {"weight": True}
    if not _has_experts_interface(module) or module.config._experts_implementation != _NAME:
        return {}
    from . import interfaces

    return dict.fromkeys(interfaces.expert_weight_names(module), module.is_transposed)
