"""A wheel is built from the checkout, and runs the manual's examples in a new environment."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from . import ROOT

WITHOUT_TORCH = """
import sys, reprofarm
assert reprofarm.__file__.startswith(sys.prefix)
assert reprofarm.parameters() == {}
assert len(reprofarm.Engine("seeded:tiny").generate([[1, 2]], 2)[0].digest) == 64
"""

# The main build's variables, without which ccache would miss. A fixture later moves the caches, and
# where no locale is set, Python sets this one for its children.
BUILD_VARIABLES = {k: v for k, v in os.environ.items() if (k, v) != ("LC_CTYPE", "C.UTF-8")}
BUILD_VARIABLES["PYTHONCOERCECLOCALE"] = "0"


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--no-cache-dir", *map(str, arguments)]
    subprocess.run(command, env=BUILD_VARIABLES, check=True)


def build_wheel(folder):
    """With the main build's flags, and beside its folder, it finds most objects in ccache."""
    flags = [*shlex.split(os.environ.get("REPROFARM_CMAKE_FLAGS", "")), "-DREPROFARM_CUDA=OFF"]
    # pip would call the same compiler by another name, which ccache tells apart.
    flags.append(f"-DCMAKE_CXX_COMPILER={os.environ.get('CXX', 'c++')}")
    settings = [f"build-dir={ROOT / 'build-wheel'}", *(f"cmake.args={flag}" for flag in flags)]
    options = [f"--config-settings={setting}" for setting in settings]
    pip("wheel", "--no-build-isolation", "--no-deps", "--wheel-dir", folder, *options, ROOT)
    (wheel,) = folder.glob("reprofarm-*-py3-none-linux_*.whl")
    return wheel


def test_the_wheel_runs_the_manuals_examples_outside_the_checkout(smollm2, tmp_path):
    wheel = build_wheel(tmp_path)
    names = {name.split("/", 1)[1] for name in zipfile.ZipFile(wheel).namelist()}
    assert {"py.typed", "include/reprofarm.h", "licenses/LICENSE", "licenses/copyright"} <= names
    venv.create(tmp_path / "new")
    python = tmp_path / "new" / "bin" / "python"
    pip("--python", python, "install", "--no-index", wheel)
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("REPROFARM", "PYTHON"))}
    variables["OMP_NUM_THREADS"] = "1"

    def run(source):
        command = [python, "-I", "-c", source]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    run(WITHOUT_TORCH)
    # It borrows torch and transformers from this environment, which has no reprofarm.
    (packages,) = (tmp_path / "new").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pages = [Path(ROOT, name).read_text() for name in ("README.md", "docs/pytorch.md")]
    examples = re.findall(r"^```python\n(.*?)^```", "".join(pages), re.DOTALL | re.MULTILINE)
    printed = run("".join(dict.fromkeys(examples)))
    # The pages show what the examples print, which must be the same on every machine.
    shown = re.findall(r"^ *print\(.*\) +# (.*)", "".join(dict.fromkeys(examples)), re.MULTILINE)
    assert len(shown) >= 3
    assert printed.splitlines() == shown
