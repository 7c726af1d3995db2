"""Runs clang-tidy on every C++ source of a build, in parallel.

A file that passed is passed over until it, a header of its own, its flags or the checks change.

    python scripts/tidy.py BUILD_FOLDER
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "reprofarm" / "tidy"
# Sources that only some builds compile are checked with the flags of a neighbour.
NEIGHBOURS = {
    "kernels/cuda/absent.cc": "kernels/devices.cc",
    "tests/cross/libraries_absent.cc": "kernels/devices.cc",
}
# Where the build is for another processor, this source is checked as its cross compiler sees it.
NEON_SOURCE = ROOT / "kernels/cpu/neon.cc"
NEON_TARGET = "aarch64-linux-gnu"
NEON_COMPILER = f"{NEON_TARGET}-g++"


def compile_flags(build: Path) -> dict[Path, list[str]]:
    """The compiler and its flags for each of the project's own C++ sources."""
    flags: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix == ".cc" and not source.is_relative_to(build):
            command = shlex.split(entry["command"])
            flags[source] = command[: command.index("-o")]
    for name, neighbour in NEIGHBOURS.items():
        flags.setdefault(ROOT / name, flags[ROOT / neighbour])
    if NEON_SOURCE not in flags:
        if shutil.which(NEON_COMPILER):
            flags[NEON_SOURCE] = [NEON_COMPILER, *flags[ROOT / "kernels/devices.cc"][1:]]
        else:
            print(f"clang-tidy: SKIPPED {NEON_SOURCE.name}, as there is no {NEON_COMPILER}")
    return flags


def cache_key(source: Path, flags: list[str], build: Path, settings: str) -> str:
    """A hash of all that the outcome depends on, the same in any clone."""
    preprocess = [*flags, "-E", "-fdirectives-only", "-P", "-C", str(source)]
    text = subprocess.run(preprocess, capture_output=True, check=True).stdout
    text += f"{settings}{flags}{source}".encode()
    for folder in (build, ROOT):
        text = text.replace(bytes(folder), b"")
    return hashlib.sha256(text).hexdigest()


def check(source: Path, flags: list[str], build: Path, settings: str) -> bool:
    stamp = CACHE / cache_key(source, flags, build, settings)
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", str(source), "--", *flags[1:]]
    if flags[0] == NEON_COMPILER:
        command.append(f"--target={NEON_TARGET}")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output([TIDY, "--version"], text=True).splitlines()[0]
    settings += (ROOT / ".clang-tidy").read_text()
    flags = compile_flags(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(source, flags[source], build, settings), flags))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
