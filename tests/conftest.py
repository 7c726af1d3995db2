"""Fixtures of the tests that drive the real binary."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.binary import ROOT, command  # noqa: E402
from harness.farm import Farm  # noqa: E402

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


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


@pytest.fixture(params=["cpu:scalar", "cpu:avx2", "cuda:0"])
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


@pytest.fixture(scope="session")
def smollm2():
    """The real checkpoint's hub name, once it is in the hub cache."""
    hub = pytest.importorskip("huggingface_hub")
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    try:
        for name in files:
            if not isinstance(hub.try_to_load_from_cache(SMOLLM2, name), str):
                hub.hf_hub_download(SMOLLM2, name)
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download {SMOLLM2}: {error}")
    return SMOLLM2


@pytest.fixture
def real_weights(request):
    """SmolLM2, or on a machine with no network, the folder that REPROFARM_CHECKPOINT names."""
    folder = os.environ.get("REPROFARM_CHECKPOINT")
    return Path(folder).resolve() if folder else request.getfixturevalue("smollm2")
