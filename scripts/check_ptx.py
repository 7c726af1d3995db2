"""Fails if the PTX of a reproducible kernel has an instruction whose bits IEEE 754 does not fix.

It reads the PTX that a build with REPROFARM_KEEP_PTX left, for each architecture that was built.
Every floating-point instruction must be on a short list, so one that a later GPU adds is refused.
The kernels of `block` may use FP16 tensor cores, because its sums are exact (docs/block.md). Those
of `tensor-*` and of the screens promise their bits on one architecture only. They may use every
type, and the screens also the approximate instructions.

    python scripts/check_ptx.py build/ptx
"""

import re
import sys
from itertools import pairwise
from pathlib import Path

# A statement's opcode with its modifiers, after any label, brace or predicate.
INSTRUCTION = re.compile(r"(?:^|[;{:])\s*(?:@!?%?\w+\s+)?([a-z]\w*(?:\.[\w:]+)+)", re.MULTILINE)
FLOAT_TYPE = re.compile(r"(b?f16|f32|f64|tf32|u?e\dm\d)(x\d)?")
MOVES = {
    "ld",
    "ldu",
    "st",
    "mov",
    "selp",
    "setp",
    "set",
    "testp",
    "abs",
    "neg",
    "copysign",
    "min",
    "max",
    "cvt",
}
ROUNDED = {"add", "sub", "mul", "fma", "div", "sqrt", "rcp"}
# Dense products of FP16 operands, with FP32 sums.
BLOCK_TENSOR_INSTRUCTION = re.compile(
    r"mma\.sync\.aligned\.m\d+n\d+k\d+\.row\.col\.f32\.f16\.f16\.f32"
    r"|wgmma\.mma_async\.sync\.aligned\.m\d+n\d+k\d+\.f32\.f16\.f16"
)


def is_in(folder: str, file: Path) -> bool:
    return ("cuda", folder) in pairwise(file.parent.parts)


def is_allowed_in_its_folder(instruction: str, file: Path) -> bool:
    if is_in("block", file):
        return bool(BLOCK_TENSOR_INSTRUCTION.fullmatch(instruction))
    if is_in("screens", file) and ".approx." in instruction:
        return True
    is_product = instruction.startswith(("mma.", "wgmma."))
    return is_product and (is_in("tensor", file) or is_in("screens", file))


def objection(instruction: str, file: Path) -> str | None:
    if is_allowed_in_its_folder(instruction, file):
        return None
    opcode, *modifiers = instruction.split(".")
    if not any(FLOAT_TYPE.fullmatch(modifier) for modifier in modifiers):
        return None
    if opcode in ("atom", "red", "redux", "multimem"):
        return "a float atomic, which has no order"
    if "mma" in opcode or opcode == "tcgen05":
        return "a float tensor instruction, which rounds differently in each generation"
    if "approx" in modifiers or "full" in modifiers:
        return "approximate"
    if "ftz" in modifiers:
        return "flushes subnormals"
    if opcode in ROUNDED:
        return None if "rn" in modifiers else "not marked as rounding to nearest, so free to fuse"
    return None if opcode in MOVES else "not known to be exact"


def read_instructions(file: Path) -> set[str]:
    return set(INSTRUCTION.findall(re.sub(r"//.*", "", file.read_text())))


def main() -> int:
    root = Path(sys.argv[1])
    found = {file: read_instructions(file) for file in sorted(root.rglob("*.ptx"))}
    faults = [
        f"{source}: {instruction} is refused: {cause}"
        for source, instructions in found.items()
        for instruction in sorted(instructions)
        if (cause := objection(instruction, source.relative_to(root)))
    ]
    if not any("fma.rn.f32" in instructions for instructions in found.values()):
        faults.append("no fma.rn.f32 was found, so the PTX is missing or was not understood")
    print("\n".join(faults) or f"PTX: {len(found)} files are clean")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
