"""Fails if the PTX of a reproducible kernel has an instruction whose bits IEEE 754 does not fix.

Each CUDA source under kernels/ is compiled with the build's own flags. Every floating-point
instruction must be on a short list, so one that a later GPU adds is refused too.

    python scripts/check_ptx.py BUILD_FOLDER [SOURCE...]
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = "compute_90a"  # It has all the floating-point code that other targets have.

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


def objection(instruction: str) -> str | None:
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


def compile_commands(build: Path) -> dict[Path, list[str]]:
    """The command that gives each kernel source's PTX, without the names of files."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix == ".cu" and source.is_relative_to(ROOT / "kernels"):
            words = shlex.split(entry["command"])
            flags = [
                word
                for word in words[: words.index("-x")]
                if not word.startswith(("-arch", "--generate-code"))
            ]
            commands[source] = [*flags, f"-arch={TARGET}", "-ptx"]
    return commands


def read_instructions(source: Path, command: list[str]) -> set[str]:
    with tempfile.NamedTemporaryFile(suffix=".ptx") as file:
        subprocess.run([*command, str(source), "-o", file.name], check=True)
        ptx = Path(file.name).read_text()
    return set(INSTRUCTION.findall(re.sub(r"//.*", "", ptx)))


def main() -> int:
    commands = compile_commands(Path(sys.argv[1]))
    if not commands:
        print("PTX: skipped, since this build has no CUDA")
        return 0
    if sys.argv[2:]:
        commands = dict.fromkeys(map(Path, sys.argv[2:]), next(iter(commands.values())))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = dict(
            zip(commands, pool.map(read_instructions, commands, commands.values()), strict=True)
        )
    faults = [
        f"{source}: {instruction} is refused: {cause}"
        for source, instructions in found.items()
        for instruction in sorted(instructions)
        if (cause := objection(instruction))
    ]
    if not any("fma.rn.f32" in instructions for instructions in found.values()):
        faults.append("no fma.rn.f32 was found, so the PTX was not understood")
    print("\n".join(faults) or f"PTX: {len(found)} files are clean")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
