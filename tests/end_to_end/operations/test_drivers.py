"""What NVIDIA's driver shows an agent, through stand-ins for NVML and for a GPU's worker."""

import os
import re
import struct
import subprocess
from types import SimpleNamespace

import pytest
from harness.binary import BAD_INPUT, INCOMPLETE, ROOT, command, refusal, wait_for
from harness.farm import ONE_CASE, children, finish
from harness.programs import SUITE, start
from harness.scripted import encode

FREE, BUSY, MEMORY_IN_USE = 0, 201, 202
FAILED, IN_USE, OUT_OF_REACH = 10, 11, 12
CARD, WHOLE, FIRST, SECOND = "GPU-aaaaaaaa-1", "GPU-bbbbbbbb-1", "MIG-11111111-1", "MIG-22222222-1"
MIG_HOST = f"device {CARD} 0, device {FIRST} 13, device {SECOND} 13, device {WHOLE} 0"

# It opens its device, and then holds its task for ever. The file `exit` makes it fail to open.
WORKER = """#!/bin/sh
cd "$(dirname "$0")"
if [ -e exit ]; then cat cannot_open >&3; exit "$(cat exit)"; fi
cat "${2#--device=}" >&3
exec cat <&3 >/dev/null
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    source = ROOT / "tests/harness/stand_in_nvml.cc"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-Wl,-soname,{path.name}"]
    subprocess.run(["c++", *flags, source, "-o", path], check=True)
    return path


class Driver:
    def __init__(self, folder, library):
        self.folder = folder
        self.variables = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"} | {
            "LD_PRELOAD": str(library),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            "STAND_IN_NVML": str(folder / "nvml"),
            "STAND_IN_WORKER": str(folder / "worker"),
        }
        (folder / "worker").write_text(WORKER)
        (folder / "worker").chmod(0o700)
        self.prepare("cannot_open", {"cannot_open": "the stand-in refuses"})
        for uuid in (WHOLE, FIRST, SECOND):
            card = WHOLE if uuid == WHOLE else CARD
            opened = {"id": uuid, "is_gpu": True, "card": {"uuid": card, "pci_address": card}}
            self.prepare(uuid, {"opened": opened | {"environment": {"architecture": "sm_90"}}})
        self.show(MIG_HOST)

    def prepare(self, name, message):
        body = encode("internal.WorkerMessage", message)
        (self.folder / name).write_bytes(struct.pack("<I", len(body)) + body)

    def show(self, lines):
        (self.folder / "nvml").write_text(lines.replace(", ", "\n"))

    def refuse_workers(self, code):
        (self.folder / "exit").write_text(str(code))

    def start_agent(self, farm, device, *flags):
        arguments = farm.agent_arguments("gpu", device)
        return farm.spawn("gpu", *arguments, "--name", "n", *flags, env=self.variables)

    def admission(self, card, device, own=0):
        check = command("admission-check", f"--pci={card}", f"--device={device}", f"--own={own}")
        return subprocess.run(check, env=self.variables, check=False).returncode


@pytest.fixture
def driver(tmp_path, library):
    (tmp_path / "driver").mkdir()
    return Driver(tmp_path / "driver", library)


@pytest.mark.parametrize(
    ("state", "own", "answer"),
    [
        ("4", 0, FREE),
        ("900, compute 7 890", 0, BUSY),
        ("9000, compute 7 8990", 1, FREE),
        ("900, compute 7 -1", 0, BUSY),
        ("900, compute 7 -1", 1, FREE),
        # Another container's job is not listed.
        ("900", 0, MEMORY_IN_USE),
        ("9900, compute 7 8990", 1, MEMORY_IN_USE),
        ("9900, compute 7 8990, mps 7 8990", 1, MEMORY_IN_USE),
        # The agent's own worker is not listed either.
        ("900", 1, FREE),
        ("900, graphics 7 890", 0, FREE),
        ("9000, numa 0 0", 0, FREE),
        # Process 5 is an MPS server.
        ("40, compute 5 30", 0, FREE),
        ("70, compute 5 30, compute 7 22, mps 7 22", 0, BUSY),
        ("70, compute 5 30, mps 7 22", 0, BUSY),
        ("900, compute 5 30, compute 7 860, mps 7 860", 1, FREE),
    ],
)
def test_a_card_is_busy_only_if_somebody_else_computes_on_it(driver, state, own, answer):
    driver.show(f"device {WHOLE} {state}")
    assert driver.admission(WHOLE, WHOLE, own) == answer


def test_a_slice_is_busy_by_itself(driver):
    driver.show(f"device {CARD} 913, compute 7 500, device {FIRST} 13, device {SECOND} 900")
    assert [driver.admission(CARD, it) for it in (FIRST, SECOND)] == [FREE, MEMORY_IN_USE]


@pytest.mark.parametrize(
    ("device", "allowed", "shown"),
    [
        (SECOND, None, SECOND),
        (WHOLE, None, WHOLE),
        ("cuda:1", None, SECOND),
        ("cuda:1", f"{SECOND},{FIRST}", FIRST),
        (FIRST, SECOND, SECOND),
        (FIRST, "", ""),
    ],
)
def test_cuda_is_shown_one_slice_and_only_an_allowed_one(driver, device, allowed, shown):
    variables = driver.variables | ({} if allowed is None else {"CUDA_VISIBLE_DEVICES": allowed})
    message = refusal(
        "generate",
        "--model=seeded:tiny",
        "--tokens=1",
        "--new-tokens=1",
        "--device",
        device,
        env=variables,
    )
    assert f"visible: {shown}\n" in message


def test_each_slice_gets_an_agent_and_a_pod_that_loses_them_exits_blaming_nobody(farm, driver):
    pod = driver.start_agent(farm, "all")
    names = {"n-mig-11111111", "n-mig-22222222", "n-gpu-bbbbbbbb"}
    wait_for(lambda: set(farm.connected()) == names)
    assert not any(children(SimpleNamespace(pid=agent)) for agent in children(pod))
    farm.start_agent("a")
    farm.start_agent("b")
    driver.refuse_workers(OUT_OF_REACH)
    process = farm.start_run(ONE_CASE)
    assert pod.wait(60) == INCOMPLETE
    assert "the device is out of reach: the stand-in refuses" in farm.log("gpu")
    wait_for(lambda: farm.newest_run()["tasks_done"] == 2)
    process.terminate()
    report = finish(process, INCOMPLETE)
    assert report["findings"] == []
    assert {it["device"] for it in report["coverage"]["missing"]} == names


@pytest.mark.parametrize(("code", "findings"), [(FAILED, ["device_error"]), (IN_USE, [])])
def test_a_card_is_blamed_for_its_own_failure_and_not_for_being_held(farm, driver, code, findings):
    farm.start_agent("a")
    farm.start_agent("b")
    driver.start_agent(farm, WHOLE)
    wait_for(lambda: "n" in farm.connected())
    driver.refuse_workers(code)
    report = farm.run(suite=ONE_CASE, expect=1 if findings else INCOMPLETE)
    assert [finding["kind"] for finding in report["findings"]] == findings


def test_an_agent_waits_at_its_start_for_a_card_that_is_held(farm, driver):
    driver.refuse_workers(IN_USE)
    assert driver.start_agent(farm, WHOLE, "--once").wait(60) == BAD_INPUT
    driver.start_agent(farm, WHOLE)
    wait_for(lambda: "waiting, as the stand-in refuses" in farm.log("gpu"))
    (driver.folder / "exit").unlink()
    wait_for(lambda: "n" in farm.connected())


def test_the_service_has_the_device_files_made_before_the_agent_starts(tmp_path):
    unit = (ROOT / "deploy/systemd/reprofarm-agent@.service").read_text()
    for program in ("nvidia-smi", "nvidia-modprobe"):
        (tmp_path / program).write_text(f'#!/bin/sh\necho {program} "$@" >>{tmp_path}/calls\n')
        (tmp_path / program).chmod(0o700)
    for line in re.findall(r"^ExecStartPre=-\+(.*)", unit, re.MULTILINE):
        subprocess.run(line, shell=True, check=True, env={"PATH": str(tmp_path)})
        subprocess.run(line, shell=True, check=True, env={"PATH": str(tmp_path / "nothing")})
    assert (tmp_path / "calls").read_text() == "nvidia-smi -L\nnvidia-modprobe -u -c 0\n"


def test_a_users_program_has_a_real_gpu_to_itself(farm, gpu):
    source = """
query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
if node == "g":
    held = subprocess.check_output([*query, "-i", os.environ["REPROFARM_DEVICE"]])
    pathlib.Path("held").write_bytes(held)
(out / "result").write_text("done")
"""
    start(farm, "g", source, device=gpu)
    start(farm, "c", source)
    for suite in (ONE_CASE, SUITE, ONE_CASE):
        assert farm.run(suite=suite)["coverage"]["retried"] == []
    assert (farm.folder / "g" / "held").read_text().strip() == ""
