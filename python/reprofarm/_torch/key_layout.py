"""Turns a mask into the places of queries and keys that the attention kernels take.

The kernels sum keys in blocks by their position in their own sequence. So padding is squeezed out,
each of several packed sequences starts afresh, and keys that a sliding cache has dropped count.
Only integers are computed here.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

BLOCK = 128
# The attribute in which a mask carries its MaskOrigin.
ORIGIN = "_reprofarm_origin"
# A mask is read in pieces of about this many elements, since counting them widens each to 8 bytes.
_PIECE = 1 << 24


@dataclass
class MaskOrigin:
    """What a mask [batch, 1, queries, keys] does not show of the sequences that it was made for."""

    window: int = 0
    is_chunked: bool = False
    # The 2D mask that it was made from, if there was one, and that mask's keys and queries.
    padding: Tensor | None = None
    real_keys: Tensor | None = None
    real_queries: Tensor | None = None
    # For each row of the batch, the real keys that came before the mask's first.
    dropped: Tensor | int = 0


@dataclass
class KeyLayout:
    """The fields that ReprofarmAttention has too mean what they do there."""

    key_of_slot: Tensor
    places: Tensor
    positions: int
    window: int = 0
    # [batch, queries], or None if there is none: the queries that see no key, and those that see
    # keys which the kernels cannot express.
    blind: Tensor | None = None
    irregular: Tensor | None = None


def _round_up(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


def without_mask(
    batch: int, queries: int, keys: int, is_causal: bool, device: torch.device
) -> KeyLayout:
    """Query i sees the keys up to i if `is_causal`, and otherwise all."""
    size = _round_up(keys)
    slots = torch.arange(size, dtype=torch.int32, device=device)
    rows = torch.arange(batch, dtype=torch.int32, device=device)[:, None]
    places = slots.new_full((batch, queries, 2), keys - 1)
    if is_causal:
        places[:, :keys, 0] = slots[: min(queries, keys)]
    places[..., 1] = rows * size
    return KeyLayout(torch.where(slots < keys, rows * keys + slots, -1), places, size)


def _spans(seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each query, the index of the first and of the last key that it sees, and their count."""
    batch, _, keys = seen.shape
    pieces = [it.view(torch.uint8) for it in seen.split(max(_PIECE // (batch * keys), 1), 1)]
    first = torch.cat([it.argmax(2) for it in pieces], 1)
    last = keys - 1 - torch.cat([it.flip(2).argmax(2) for it in pieces], 1)
    return first, last, torch.cat([it.sum(2) for it in pieces], 1)


def _packed_starts(first: Tensor, last: Tensor, blind: Tensor) -> Tensor:
    """The tokens that start a sequence: no query on one side of them sees a key on the other."""
    tokens = first.shape[1]
    index = torch.arange(tokens, device=first.device)
    earliest_from_here = first.masked_fill(blind, tokens).flip(1).cummin(1).values.flip(1)
    latest_before = last.masked_fill(blind, -1).cummax(1).values.roll(1, 1)
    return (earliest_from_here >= index) & (latest_before < index)


def of_mask(seen: Tensor, origin: MaskOrigin, is_causal: bool) -> KeyLayout:
    """`seen` [batch, queries, keys] says which keys each query sees."""
    batch, queries, keys = seen.shape
    device, window = seen.device, origin.window
    first, last, count = _spans(seen)
    blind = count == 0
    if not window:
        real = seen.any(1)
    elif origin.real_keys is None:
        real = seen.new_ones((batch, keys))
    else:
        real = origin.real_keys.to(device)
    rank = real.cumsum(1) - 1

    dropped = origin.dropped if window else 0
    dropped = dropped.to(device) if isinstance(dropped, Tensor) else dropped
    position = rank + dropped
    may_be_packed = queries == keys and origin.real_keys is None
    if may_be_packed:
        starts = _packed_starts(first, last, blind) & real
        position = position - torch.where(starts, rank, 0).cummax(1).values

    reach = position.gather(1, last) + 1
    is_unbroken = rank.gather(1, last) - rank.gather(1, first) + 1 == count
    irregular = ~(blind | (is_unbroken & (count == (reach.clamp(max=window) if window else reach))))
    if is_causal and origin.real_queries is not None:
        irregular &= origin.real_queries.to(device)

    # Whole blocks of dropped keys change nothing, so they need no slots.
    position = position - dropped // BLOCK * BLOCK
    blocks = (real & ((position % BLOCK == 0) | (rank == 0))).cumsum(1)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        # The host cannot look at a mask that a graph will read later, so the GPU checks it.
        size = _round_up(keys + (BLOCK - 1 if window else 0))
        torch._assert_async(~irregular.any() & (blocks[:, -1].max() * BLOCK <= size))
        has_blind, has_irregular = True, False
    else:
        most, has_blind, has_irregular = torch.stack(
            [blocks[:, -1].max(), blind.any(), irregular.any()]
        ).tolist()
        size = max(most, 1) * BLOCK

    rows = torch.arange(batch, device=device)[:, None]
    slot = rows * size + (blocks - 1) * BLOCK + position % BLOCK
    # Padding is written to one slot past the end.
    key_of_slot = torch.full((batch * size + 1,), -1, dtype=torch.int32, device=device)
    all_keys = torch.arange(batch * keys, dtype=torch.int32, device=device)
    key_of_slot.scatter_(0, torch.where(real, slot, batch * size).flatten(), all_keys)
    own_position = position.gather(1, last).masked_fill(blind, 0)
    first_slot = torch.where(blind, rows * size, slot.gather(1, last) - own_position)
    return KeyLayout(
        key_of_slot[:-1],
        torch.stack([own_position, first_slot], 2).int(),
        size,
        window,
        blind if has_blind else None,
        irregular if has_irregular else None,
    )
