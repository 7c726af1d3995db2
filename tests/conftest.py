"""Fixtures of the tests that drive the real binary."""

import contextlib
import functools
import importlib
import os
import re
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
# Otherwise grpcio restarts its threads in a child that has a `preexec_fn`, and may abort it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# A shell's background job starts with SIGINT ignored, and a test of an interrupt would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

from harness.binary import run  # noqa: E402
from harness.downloads import SMOLLM2, download_checkpoint  # noqa: E402
from harness.farm import Farm  # noqa: E402

# With --strict-skips, a test may be skipped only for one of these reasons.
EXPECTED_SKIPS = re.compile(
    r"this machine or build has no |this user may not |check_deploy.sh runs it"
)
# The flags of /proc/cpuinfo that each CPU back end needs.
CPU_FLAGS = {
    "cpu:scalar": set(),
    "cpu:avx2": {"avx2", "bmi2", "f16c", "fma"},
    "cpu:avx512": {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
    "cpu:neon": {"asimd"},
}


@functools.cache
def machine_has(device):
    """This asks the system and not the binary, so a device that fails to open fails its tests."""
    if device in CPU_FLAGS:
        return CPU_FLAGS[device] <= set(Path("/proc/cpuinfo").read_text().split())
    return "REPROFARM_REQUIRE_GPU" in os.environ or (
        Path("/dev/nvidiactl").exists() and "CPU only" not in run("--version").stdout
    )


def usable(device):
    if not machine_has(device):
        pytest.skip(f"this machine or build has no {device}")
    return device


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips", action="store_true", help="fail a test that lacks a package or a download"
    )


def fail_if_unexpectedly_skipped(report, config):
    if report.skipped and config.getoption("--strict-skips"):
        _, _, reason = report.longrepr
        if not EXPECTED_SKIPS.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason}, which --strict-skips forbids"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_unexpectedly_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_unexpectedly_skipped((yield), collector.config)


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
