"""Weights in the layout that a device multiplies by, and the tensor that stands for them."""

from __future__ import annotations

import ctypes
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._errors import RoundedWeightsError
from .._library import ARITHMETICS, Linear, Weights, check, library
from . import kernels

aten = torch.ops.aten

ADVICE = "Patch a freshly loaded model with trainable=True, which keeps the original weights"


class Packed:
    """One matrix [N,K], or one for each expert [E,N,K], packed for one arithmetic and device."""

    def __init__(
        self, arithmetic: str, shape: torch.Size, dtype: torch.dtype, device: torch.device
    ) -> None:
        self.arithmetic, self.shape, self.dtype = arithmetic, shape, dtype
        *experts, self.n, self.k = shape
        count = experts[0] if experts else 1
        code = kernels.type_code(dtype)
        self._spec = Weights(ARITHMETICS[arithmetic], code, count, self.n, self.k)
        # This turns "cuda" into "cuda:0".
        self.device = torch.empty(0, device=device).device
        size = ctypes.c_int64()
        check(library().ReprofarmPackedBytes(kernels.place(self.device)[0], self._spec, size))
        self.memory = torch.empty(size.value, dtype=torch.uint8, device=self.device)
        self._spec.packed = self.memory.data_ptr()
        # The last call's rows and choices, and the scratch bytes that they need.
        self._scratch = (-1, 0, 0)

    @classmethod
    def of(cls, values: Tensor, arithmetic: str) -> Packed:
        packed = cls(arithmetic, values.shape, values.dtype, values.device)
        packed.fill(values)
        return packed

    def fill(self, values: Tensor) -> None:
        values = values.detach().to(self.device, self.dtype).expand(self.shape).contiguous()
        source = kernels.address(values, self.device)
        check(library().ReprofarmPack(*kernels.place(self.device), self._spec, source))

    def export(self) -> tuple[Tensor, Tensor]:
        """The original values under `ordered`, or the integers and the scales of `block`."""
        dtype = torch.float16 if self.arithmetic == "block" else self.dtype
        values = torch.empty(self.shape, dtype=dtype, device=self.device)
        scales = torch.empty(self.shape[:-1], dtype=torch.float32, device=self.device)
        parts = values.data_ptr(), scales.data_ptr()
        check(library().ReprofarmExport(*kernels.place(self.device), self._spec, *parts))
        return values, scales

    def copy_to(self, device: torch.device) -> Packed:
        copy = Packed(self.arithmetic, self.shape, self.dtype, device)
        values, scales = (part.to(copy.device) for part in self.export())
        parts = values.data_ptr(), scales.data_ptr()
        check(library().ReprofarmImport(*kernels.place(copy.device), copy._spec, *parts))
        return copy

    def multiply(
        self, x: Tensor, bias: Tensor | None, experts: Tensor | None, out_type: torch.dtype
    ) -> Tensor:
        """x wᵀ + bias. With `experts` [rows, choices], the result is [rows, choices, N]."""
        *leading, k = x.shape
        if k != self.k or x.dtype != self.dtype:
            raise RuntimeError(
                f"an input of {x.dtype} {[*x.shape]} cannot be multiplied by weights of "
                f"{self.dtype} {[*self.shape]}"
            )
        device, x = self.device, x.contiguous()
        job = Linear(kernels.type_code(out_type), x.numel() // k, kernels.address(x, device))
        if bias is not None:
            if bias.dtype != self.dtype:
                raise RuntimeError(f"the bias is {bias.dtype}, and the weights are {self.dtype}")
            bias = bias.expand(self.shape[:-1]).contiguous()
            job.bias = kernels.address(bias, device)
        if experts is not None:
            experts = experts.long().reshape(job.rows, experts.shape[-1]).contiguous()
            job.experts, job.choices = kernels.address(experts, device), experts.shape[1]
            leading.append(job.choices)
        out = x.new_empty((*leading, self.n), dtype=out_type)
        job.out = out.data_ptr()
        handle, stream = kernels.place(device)
        scratch = kernels.scratch(out, self._scratch_bytes(handle, job), handle, stream)
        check(library().ReprofarmApplyLinear(handle, stream, self._spec, job, scratch.data_ptr()))
        return out

    def _scratch_bytes(self, handle: int | None, job: Linear) -> int:
        rows, choices, needed = self._scratch
        if rows != job.rows or choices != job.choices:
            size = ctypes.c_int64()
            check(library().ReprofarmLinearScratchBytes(handle, self._spec, job, size))
            needed = size.value
            self._scratch = job.rows, job.choices, needed
        return needed


class PackedWeight(Tensor):
    """Takes the place of a weight in a model that is patched for inference.

    It has the weight's shape, type and device, and it can be moved, cloned and overwritten. Its
    elements cannot be read, since `block` has rounded them.
    """

    packed: Packed
    is_transposed: bool  # Its last two dimensions are [K,N].
    name_in_model: str
    memory: Tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, packed: Packed, is_transposed: bool, name_in_model: str) -> PackedWeight:
        shape = (*packed.shape[:-2], packed.k, packed.n) if is_transposed else packed.shape
        with torch.inference_mode(False):
            self = Tensor._make_wrapper_subclass(
                cls, shape, dtype=packed.dtype, device=packed.device
            )
        self.packed, self.is_transposed, self.name_in_model = packed, is_transposed, name_in_model
        self.memory = packed.memory
        return self

    def __repr__(self) -> str:  # type: ignore[override]
        return (
            f"PackedWeight({self.packed.arithmetic}, {self.dtype} {[*self.shape]}, {self.device})"
        )

    def refuse(self, action: str) -> NoReturn:
        raise RoundedWeightsError(
            f"{action} needs the elements of {self.name_in_model}, which reprofarm.patch has "
            f"packed for {self.packed.arithmetic} arithmetic. {ADVICE}"
        )

    def originals(self, action: str) -> Tensor:
        """A copy of the weights as they were, if their arithmetic has not rounded them."""
        if self.packed.arithmetic == "block":
            self.refuse(action)
        values, _ = self.packed.export()
        return values.mT.contiguous() if self.is_transposed else values

    def _with(self, packed: Packed) -> PackedWeight:
        return PackedWeight(packed, self.is_transposed, self.name_in_model)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        self = next(it for it in _flat([*args, *kwargs.values()]) if isinstance(it, cls))
        if op in (aten.detach.default, aten.alias.default):
            return self._with(self.packed)
        if op.overloadpacket is aten.to:
            return op.decompose(*args, **kwargs)
        if op in (aten.clone.default, aten._to_copy.default):
            if kwargs.get("dtype") not in (None, self.dtype):
                self.refuse(f"A cast to {kwargs['dtype']}")
            return self._with(self.packed.copy_to(kwargs.get("device") or self.device))
        if op is aten.copy_.default and not isinstance(args[1], cls):
            values = args[1].detach().expand(self.shape)
            self.packed.fill(values.mT if self.is_transposed else values)
            return self
        self.refuse(str(op))

    # With these two, Module.to exchanges the whole object, and not only its shape and type.
    def __tensor_flatten__(self) -> tuple[list[str], PackedWeight]:
        return ["memory"], self

    @staticmethod
    def __tensor_unflatten__(_: Any, original: PackedWeight, *sizes: Any) -> NoReturn:
        original.refuse("Compilation")

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        copy = self._with(self.packed.copy_to(self.device))
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, requires_grad=False) if is_parameter else copy

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        self.refuse("Saving")

    # torch's own setter would leave the packed weights as they were, in silence.
    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        if (values.shape, values.dtype, values.device) != (self.shape, self.dtype, self.device):
            self.refuse("Another shape, type or device")
        if getattr(values, "packed", None) is not self.packed:
            self.copy_(values.detach())

    def data_ptr(self) -> NoReturn:
        self.refuse("Reading its memory")


def _flat(values: list[Any]) -> list[Any]:
    return [it for value in values for it in (value if isinstance(value, list) else [value])]
