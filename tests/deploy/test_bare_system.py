"""The source and the packages, on systems that have nothing else."""

import json
import os
import re
import shutil

import pytest
from clusters.containers import Container, debian_root
from clusters.tools import DOWNLOADS, call, heavy, released, require
from harness.binary import ROOT

pytestmark = heavy

SITE_AUTHORITIES = "/usr/local/share/ca-certificates"
DOWNLOAD_SETTINGS = re.compile(
    r"(?i)(https?|no)_proxy|SSL_CERT_FILE|PIP_(CERT|INDEX_URL)|HF_(HUB_[DE].*|ENDPOINT)"
)


@pytest.fixture
def debian(tmp_path):
    """Debian 12 as debootstrap leaves it, with `tmp_path` at /mnt."""
    flags = ["--kill-signal=SIGKILL", f"--bind-ro={tmp_path}:/mnt", "sleep", "infinity"]
    container = Container(debian_root("clean-root"), "bare", flags, tmp_path / "container.log")
    try:
        container.shell(
            "for program in nvcc g++ python3; do command -v $program && exit 1; done; :"
        )
        yield container
    finally:
        container.stop()


def test_the_readmes_commands_build_from_a_clone_and_pass(debian, tmp_path):
    call("git", "clone", "--bare", "--no-local", ROOT, tmp_path / "reprofarm.git")
    block = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    setup, tests = block.splitlines()
    # The container downloads as its host does.
    shutil.copytree(SITE_AUTHORITIES, tmp_path / "authorities")
    variables = {
        key: value for key, value in os.environ.items() if DOWNLOAD_SETTINGS.fullmatch(key)
    }
    debian.shell(
        f"mkdir -p {SITE_AUTHORITIES}; cp -r /mnt/authorities {SITE_AUTHORITIES};"
        " apt-get update; apt-get install --yes --no-install-recommends git;"
        " git clone file:///mnt/reprofarm.git",
        variables=variables,
    )

    output = debian.shell(f"cd reprofarm; {setup}", variables=variables, timeout=7200)
    assert "this build is for the CPU only" in output
    assert re.search(r"^PASS", output, re.MULTILINE)
    debian.shell("reprofarm/scripts/check_binary.sh reprofarm/build/reprofarm")

    output = debian.shell(f"cd reprofarm; {tests}", variables=variables, timeout=7200)
    print(output[output.index("tests passed") :])
    assert re.search(r"^\d+ passed, \d+ skipped", output, re.MULTILINE)


def test_the_deb_installs_alone_and_passes(debian, tmp_path):
    call("cp", released("*.deb"), tmp_path)
    debian.shell("dpkg --install /mnt/*.deb; useradd --create-home guest")
    output = debian.shell("reprofarm --version; reprofarm local", user="guest")
    print(output)
    assert "CUDA 12.8" in output
    assert re.search(r"^PASS", output, re.MULTILINE)
    assert debian.shell("dpkg --verify reprofarm") == ""


def test_the_dockerfiles_commands_leave_a_system_that_passes(debian, tmp_path):
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    steps = dict(line.split(" ", 1) for line in lines if line[:1].isupper())
    source, target = steps["COPY"].split()
    call("cp", *ROOT.glob(source), tmp_path / "copied")
    debian.shell(f"cp /mnt/copied {target}; {steps['RUN']}")
    user = debian.shell(f"id --name --user {steps['USER']}").strip()
    command = " ".join(json.loads(steps["ENTRYPOINT"]) + json.loads(steps["CMD"]))
    assert re.search(r"^PASS", debian.shell(command, user=user), re.MULTILINE)


def test_the_wheel_computes_what_the_binary_does_with_nothing_but_python(debian, tmp_path):
    call("cp", released("*.whl"), released("*.deb"), tmp_path)
    debian.shell(
        "apt-get update; apt-get install --yes --no-install-recommends python3-venv /mnt/*.deb"
    )
    debian.shell("python3 -m venv new; new/bin/pip install --no-index /mnt/*.whl")
    source = (
        "import reprofarm; print(reprofarm.Engine('seeded:tiny').generate([[1, 2]], 4)[0].digest)"
    )
    flags = "--model seeded:tiny --tokens 1,2 --new-tokens 4 --device cpu --json 2>/dev/null"
    (sequence,) = json.loads(debian.shell(f"reprofarm generate {flags}"))["sequences"]
    assert debian.shell(f'new/bin/python -c "{source}"').strip() == sequence["digest"]


def test_the_tarball_passes_with_nothing_but_glibc_2_34(tmp_path):
    require("bwrap")
    call("tar", "-xf", released("*.tar.gz"), "-C", tmp_path, "--strip-components=1")
    (libraries,) = DOWNLOADS.glob("glibc/*-linux-gnu/sysroot/lib64")
    root = ["bwrap", "--unshare-net", "--unshare-pid", "--clearenv", "--proc", "/proc"]
    root += ["--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", tmp_path, "/opt"]
    for name in ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6"]:
        root += ["--ro-bind", libraries / name, f"/lib64/{name}"]
    assert "release version 2.34" in call(*root, "/lib64/libc.so.6")
    assert json.loads(call(*root, "/opt/bin/reprofarm", "local", "--json"))["verdict"] == "pass"
    # An error is an exception, which the unwinder must carry to main.
    call(*root, "/opt/bin/reprofarm", "local", "missing.toml", expect=2)
