"""Fixtures of the tests that drive the real binary."""

import contextlib
import functools
import importlib
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.binary import ROOT, command  # noqa: E402
from harness.downloads import SMOLLM2, download_checkpoint  # noqa: E402
from harness.farm import Farm  # noqa: E402


@functools.cache
def why_unusable(device):
    probe = command("gemm", ROOT / "tests" / "vectors" / "bf16.safetensors", "--device", device)
    result = subprocess.run(probe, capture_output=True, text=True, check=False)
    return result.stderr.strip() if result.returncode == 2 else None


def usable(device):
    """Skips the test where the device is missing, unless REPROFARM_REQUIRE_GPU forbids that."""
    if reason := why_unusable(device):
        must_exist = device.startswith("cuda") and "REPROFARM_REQUIRE_GPU" in os.environ
        (pytest.fail if must_exist else pytest.skip)(reason)
    return device


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames or "cuda" in item.name:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(scope="session", autouse=True)
def confined_binary(tmp_path_factory):
    """The binary reads the user's hub cache, but reaches no hub and remembers no hashes there."""
    with pytest.MonkeyPatch.context() as patch:
        # The library reads these variables once, so its own downloads still work.
        with contextlib.suppress(ImportError):
            patch.setenv(
                "HF_HUB_CACHE", importlib.import_module("huggingface_hub.constants").HF_HUB_CACHE
            )
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu:scalar", "cpu:avx2", "cpu:avx512", "cpu:neon", "cuda:0"])
def device(request):
    return usable(request.param)


@pytest.fixture
def gpu():
    return usable("cuda:0")


@pytest.fixture
def unstarted_farm(tmp_path):
    farm = Farm(tmp_path)
    yield farm
    farm.stop()


@pytest.fixture
def farm(unstarted_farm):
    unstarted_farm.start_coordinator()
    return unstarted_farm


@pytest.fixture
def other_farm(tmp_path):
    (tmp_path / "other").mkdir()
    farm = Farm(tmp_path / "other")
    farm.start_coordinator()
    yield farm
    farm.stop()


@pytest.fixture
def script(unstarted_farm):
    """A scripted coordinator. Only the tests that use it need gRPC for Python."""
    coordinator = importlib.import_module("harness.scripted").ScriptedCoordinator(unstarted_farm)
    yield coordinator
    unstarted_farm.stop()
    coordinator.stop()


@pytest.fixture(scope="session")
def smollm2():
    """The real checkpoint's hub name, once it is in the hub cache."""
    return download_checkpoint(SMOLLM2)


@pytest.fixture
def real_weights(request):
    """SmolLM2, or on a machine with no network, the folder that REPROFARM_CHECKPOINT names."""
    folder = os.environ.get("REPROFARM_CHECKPOINT")
    return Path(folder).resolve() if folder else request.getfixturevalue("smollm2")
