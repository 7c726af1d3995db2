"""`patch`, and the same arithmetic for code outside a model."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import nn

from .._errors import CompilationError, Uncovered
from .._library import ARITHMETICS, library
from . import kernels
from .guard import guarded, refuse_compilation
from .methods import Guarded, guard_method
from .rules.functions import UNSEEN
from .scope import Scope, Site, state
from .weights import Packed, PackedWeight

Model = TypeVar("Model", bound=nn.Module)


def _check_arithmetic(arithmetic: str) -> None:
    if arithmetic not in ARITHMETICS:
        raise ValueError(f'the arithmetic is {arithmetic!r}, and must be "block" or "ordered"')


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, and is a {type(model).__name__}")
    for name, module in model.named_modules():
        if type(module).__name__ == "OptimizedModule" or module._compiled_call_impl is not None:
            raise CompilationError(
                f"{name or 'the model'} is compiled, which would bypass the patch; "
                "use the model as it was before torch.compile"
            )


def _transformers_support() -> ModuleType | None:
    """No model can be one of transformers unless that has been imported."""
    if "transformers.modeling_utils" not in sys.modules:
        return None
    from .hf import adapt

    return adapt


def arithmetic_of(module: nn.Module) -> str | None:
    forward = vars(module).get("forward")
    return forward.site.arithmetic if isinstance(forward, Guarded) else None


def guard_modules(model: nn.Module, arithmetic: str, report: list[Uncovered] | None) -> None:
    """All of `patch` that leaves the weights alone. Nothing changes if the model is refused."""
    modules = [
        (Site(name or type(module).__name__, arithmetic), module)
        for name, module in model.named_modules()
        if arithmetic_of(module) is None
    ]
    for site, module in modules:
        if isinstance(module, torch.jit.ScriptModule):
            Scope(site, report).refuse("a TorchScript module", UNSEEN)
    modules = [it for it in modules if not isinstance(it[1], torch.jit.ScriptModule)]
    support = _transformers_support()
    if support is not None:
        support.prepare(modules, report)
    forwards = {
        module: guard_method(module, "forward", site)
        for site, module in modules
        if getattr(module.forward, "__func__", None) is not nn.Module.forward
    }
    if support is not None:
        support.adapt_methods(forwards)


def _weights_to_pack(module: nn.Module) -> dict[str, bool]:
    """The names of the module's weights that only products read, and whether each is transposed."""
    if type(module) is nn.Linear:
        return {"weight": False}
    support = _transformers_support()
    return {} if support is None else support.weights_to_pack(module)


def _unpack_state(module: nn.Module, state_dict: dict[str, Any], prefix: str, _: Any) -> None:
    for name, weight in module._parameters.items():
        if isinstance(weight, PackedWeight):
            state_dict[prefix + name] = weight.originals("Saving the model, or its state_dict,")


def _convert_all_or_nothing(
    module: nn.Module, convert: Callable[[torch.Tensor], torch.Tensor], *args: Any, **kwargs: Any
) -> Any:
    """Takes the place of `Module._apply`, on which `to` and `half` are built.

    That would cast the embedding, and only then meet a packed weight that refuses.
    """
    packed = {it.dtype: it for it in module.parameters() if isinstance(it, PackedWeight)}
    for dtype, weight in packed.items():
        if (wanted := convert(torch.empty(0, dtype=dtype, device=weight.device)).dtype) != dtype:
            weight.refuse(f"A cast to {wanted}")
    return type(module)._apply(module, convert, *args, **kwargs)


def _pack_weights(model: nn.Module, arithmetic: str) -> None:
    """Packs one weight at a time, so that no more than that one is ever held twice."""
    uses = collections.defaultdict(list)
    for prefix, module in model.named_modules():
        packable = _weights_to_pack(module)
        for name, weight in module.named_parameters(recurse=False):
            uses[id(weight)].append((module, name, packable.get(name), f"{prefix}.{name}"))
    for owners in uses.values():
        module, name, is_transposed, full_name = owners[0]
        weight = getattr(module, name)
        # A weight that is tied to an embedding stays as it is.
        if is_transposed is None or any(owner[2] != is_transposed for owner in owners):
            continue
        is_usable = weight.device.type in ("cpu", "cuda") and kernels.is_supported(weight.dtype)
        if not is_usable or not kernels.is_plain(weight) or weight.numel() == 0:
            continue
        packed = Packed.of(weight.mT if is_transposed else weight, arithmetic)
        stand_in = PackedWeight(packed, is_transposed, full_name.lstrip("."))
        parameter = nn.Parameter(stand_in, requires_grad=False)
        for module, name, *_ in owners:
            setattr(module, name, parameter)
            module._register_state_dict_hook(_unpack_state)
    for module in model.modules():
        vars(module)["_apply"] = functools.partial(_convert_all_or_nothing, module)


def patch(model: Model, arithmetic: str = "block", *, trainable: bool = False) -> Model:
    """Makes the model's forward pass and `generate` give the same bits on every GPU and CPU.

    It changes the model in place, and returns it. `arithmetic` is "block", which runs on tensor
    cores, or "ordered", which rounds no input. Unless `trainable`, the linear layers' weights are
    replaced by packed ones, and no parameter needs a gradient any more.
    """
    _check_arithmetic(arithmetic)
    check_model(model)
    library()
    if state.scope is not None:
        raise RuntimeError("call reprofarm.patch outside a patched model and `reproducible`")
    if others := {arithmetic_of(module) for module in model.modules()} - {None, arithmetic}:
        raise ValueError(f"the model is already patched with {others.pop()}; load it again")
    for weight in model.parameters():
        if trainable and isinstance(weight, PackedWeight):
            weight.refuse("trainable=True")
    # Opening a GPU allocates, which it could not do later inside a CUDA graph.
    for device in {weight.device for weight in model.parameters() if weight.is_cuda}:
        kernels.place(device)
    with torch.inference_mode(False), torch.no_grad():
        guard_modules(model, arithmetic, report=None)
        if not trainable:
            model.requires_grad_(False)
            _pack_weights(model, arithmetic)
    return model


@contextlib.contextmanager
def reproducible(arithmetic: str = "block") -> Iterator[None]:
    """Gives the torch code inside the block the arithmetic of a patched model.

    Use it for what you compute from a model's outputs, such as log-probabilities or pooling.
    """
    _check_arithmetic(arithmetic)
    refuse_compilation()
    site, scope = Site("a block of reprofarm.reproducible", arithmetic), state.scope
    if scope is None:
        with guarded(Scope(site)):
            yield
        return
    outer, scope.site = scope.site, site
    try:
        yield
    finally:
        scope.site = outer
