"""Other programs, and what a test does without them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness.binary import ROOT

CHECKS_ALL = "REPROFARM_CHECK_DEPLOY" in os.environ
DOWNLOADS = ROOT / "build-deploy"

heavy = pytest.mark.skipif(not CHECKS_ALL, reason="scripts/check_deploy.sh runs it")


def lacking(reason):
    """Skips the test, unless scripts/check_deploy.sh should have seen to it."""
    (pytest.fail if CHECKS_ALL else pytest.skip)(f"{reason}; scripts/check_deploy.sh runs it")


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        lacking(f"needs {', '.join(missing)}")


def call(*arguments, expect=0, timeout=600, **options):
    """The stdout of a program that must exit with `expect`."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    result = subprocess.run(
        list(map(str, arguments)),
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert result.returncode == expect, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


def released(pattern):
    """The file that scripts/release.sh made."""
    (package,) = (ROOT / "build-release" / "packages").glob(pattern)
    return package


def child_of(pid):
    """The id of a process's first child, or None."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(children[0]) if children else None
