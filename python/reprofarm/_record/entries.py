"""The digests of all that passes in and out of the modules, in order, as a few outputs."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .tensors import digest_of, fingerprint

# Each of the first entries is an output. Later ones are joined in short runs, then in long ones.
SINGLE_ENTRIES = 4096
SHORT_RUN, LONG_RUN = 64, 4096
FIRST_LONG_RUN = SINGLE_ENTRIES + 1024 * SHORT_RUN
# So many entries stay on their devices before the host waits for them.
MOST_PENDING = 1024
MOST_LABEL_BYTES = 180


class Focus(NamedTuple):
    """The entries of one output, which the coordinator wants to see in more detail."""

    first: int
    length: int
    label: str

    @classmethod
    def of(cls, name: str) -> Focus:
        first, _, label = name.partition(" ")
        is_run = label.startswith("+") and label[1:].isdigit()
        return cls(int(first), int(label) if is_run else 1, label)


class Pending(NamedTuple):
    label: str
    kind: tuple[object, ...]
    fingerprint: Tensor
    has_nan: Tensor | None


def shortened(label: str) -> str:
    """Keeps the end of a label that would make an output's name too long."""
    encoded = label.encode("ascii", "backslashreplace").decode()
    return encoded if len(encoded) <= MOST_LABEL_BYTES else "..." + encoded[-MOST_LABEL_BYTES:]


class Entries:
    def __init__(self, focus: Focus | None) -> None:
        self._focus = focus
        self._named = (
            range(focus.first, focus.first + focus.length) if focus else range(SINGLE_ENTRIES)
        )
        self._digests = array("q")
        self._labels: dict[int, str] = {}
        self._pending: list[Pending] = []
        self._first_nan: str | None = None

    def __len__(self) -> int:
        return len(self._digests) + len(self._pending)

    def add(self, label: str, tensor: Tensor, is_input: bool = False) -> None:
        """A NaN in an input is not held against the model, which may mask it."""
        has_nan = tensor.isnan().any() if tensor.is_floating_point() and not is_input else None
        kind = (tensor.dtype, *tensor.shape)
        self._pending.append(Pending(label, kind, fingerprint(tensor), has_nan))
        if len(self._pending) >= MOST_PENDING:
            self._settle()

    def take(self, label: str, other: Entries) -> None:
        """Moves the entries of `other` here, under one label."""
        other._settle()
        self._settle()
        for digest in other._digests:
            self._append(label, digest)
        self._first_nan = self._first_nan or other._first_nan

    def outputs(self) -> dict[str, Tensor]:
        self._settle()
        outputs = {name: torch.tensor([digest]) for name, digest in self._named_digests()}
        if self._first_nan and not self._focus:
            # The agent looks for NaN in the outputs, and digests would hide it.
            outputs[f"NaN in {shortened(self._first_nan)}"] = torch.tensor([torch.nan])
        return outputs

    def _append(self, label: str, digest: int) -> None:
        if len(self._digests) in self._named:
            self._labels[len(self._digests)] = shortened(label)
        self._digests.append(digest)

    def _settle(self) -> None:
        pending, self._pending = self._pending, []
        fingerprints = _to_host([it.fingerprint for it in pending])
        for entry, value in zip(pending, fingerprints, strict=True):
            self._append(entry.label, digest_of(*entry.kind, value))
        floats = [(it.label, it.has_nan) for it in pending if it.has_nan is not None]
        for (label, _), has_nan in zip(floats, _to_host([it for _, it in floats]), strict=True):
            self._first_nan = self._first_nan or (label if has_nan else None)

    def _named_digests(self) -> Iterator[tuple[str, int]]:
        for index, label in self._labels.items():
            yield f"{index:08} {label}", self._digests[index]
        first = len(self) if self._focus else SINGLE_ENTRIES
        while first < len(self):
            count = SHORT_RUN if first < FIRST_LONG_RUN else LONG_RUN
            yield f"{first:08} +{count}", digest_of(self._digests[first : first + count])
            first += count


def _to_host(scalars: list[Tensor]) -> list[int]:
    """Waits once for each device."""
    values = [0] * len(scalars)
    for device in {it.device for it in scalars}:
        places = [i for i, it in enumerate(scalars) if it.device == device]
        for i, value in zip(
            places, torch.stack([scalars[i] for i in places]).tolist(), strict=True
        ):
            values[i] = value
    return values
