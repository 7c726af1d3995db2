"""`generate`, with random draws that are the same on every device and in every batch."""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..kernels import widen
from ..scope import NotCovered, current

_PROMPT_NAMES = ("inputs", "input_ids", "inputs_embeds", "input_features", "pixel_values")
# The likeliest token's weight. A vocabulary of up to 2^22 then has a sum that fits 63 bits.
_LARGEST_WEIGHT = 2.0**40


class Sampler:
    """A row's draws follow from torch's seed, its prompt, and its number among equal prompts."""

    def __init__(self, prompts: Tensor | None, mask: Tensor | None) -> None:
        self.prompts, self.mask = prompts, mask
        self.steps = 0

    @functools.cached_property
    def _seed(self) -> int:
        """Every processor draws the same integers from the host's generator."""
        return int(torch.randint(2**62, (), device="cpu"))

    @functools.cached_property
    def _prompt_hashes(self) -> list[str]:
        if self.prompts is None:
            return [""]
        rows = list(self.prompts.cpu())
        if self.mask is not None and self.mask.shape == self.prompts.shape[:2]:
            rows = [row[real != 0] for row, real in zip(rows, self.mask.cpu(), strict=True)]
        exact = (row.float().view(torch.int32) if row.is_floating_point() else row for row in rows)
        return [hashlib.sha256(str(row.tolist()).encode()).hexdigest() for row in exact]

    def _fractions(self, rows: int) -> list[float]:
        """For each row, the next number from 0 up to 1."""
        self.steps += 1
        hashes, earlier = self._prompt_hashes, collections.Counter[str]()
        fractions = []
        for row in range(rows):
            # generate repeats each prompt for its samples.
            prompt = hashes[row * len(hashes) // rows]
            key = f"{self._seed} {prompt} {earlier[prompt]} {self.steps}"
            earlier[prompt] += 1
            bits = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little")
            fractions.append((bits >> 11) / 2**53)
        return fractions

    def draw(
        self, input: Tensor, num_samples: int, replacement: bool = False, **options: Any
    ) -> Tensor:
        """Stands for torch.multinomial. The weights are cut to integers, whose sums are exact."""
        if any(value is not None for value in options.values()):
            raise NotCovered("a generator of its own is not covered; use torch.manual_seed")
        rows = widen(input).reshape(-1, input.shape[-1])
        largest = rows.amax(1, keepdim=True)
        if not (largest.isfinite() & (largest > 0) & (rows >= 0)).all():
            raise RuntimeError(
                "the probabilities hold an infinity, a NaN, a negative, or only zeros"
            )
        tokens = []
        for _ in range(num_samples):
            # With nothing likely left, a draw without replacement takes any token that is.
            weights = (rows / rows.amax(1, keepdim=True)).nan_to_num(1).masked_fill(rows < 0, 0)
            sums = (weights * _LARGEST_WEIGHT).long().cumsum(1)
            fractions = torch.tensor(self._fractions(len(rows)), dtype=torch.float64)
            totals = sums[:, -1:]
            targets = (fractions.to(sums.device)[:, None] * totals.double()).long()
            tokens.append(torch.searchsorted(sums, targets.minimum(totals - 1), right=True))
            rows = rows if replacement else rows.scatter(1, tokens[-1], -1.0)
        return torch.cat(tokens, 1).view(*input.shape[:-1], num_samples)


class Generate:
    """Gives one call of `generate` its sampler, and lets its steps share the weights they pack."""

    def __init__(self, generate: Callable[..., Any]) -> None:
        self.generate = generate

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope = current()
        candidates = (*args[:1], *map(kwargs.get, _PROMPT_NAMES))
        prompts = next((it for it in candidates if isinstance(it, Tensor)), None)
        outer = scope.sampler, scope.packed
        scope.sampler = Sampler(prompts, kwargs.get("attention_mask"))
        scope.packed = {}
        try:
            return self.generate(*args, **kwargs)
        finally:
            scope.sampler, scope.packed = outer


def never_compile(*_: Any, **__: Any) -> bool:
    """With a static cache, `generate` would compile the model by itself."""
    return False
