"""Debian 12 in containers, whose changes end with them."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness.binary import wait_for

from clusters.tools import DOWNLOADS, call, child_of, require

# systemd tracks processes in these, whichever exist.
CGROUP_MOUNTS = ["/sys/fs/cgroup", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified"]
PLAIN_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}


def debian_root(name, packages=()):
    require("debootstrap", "systemd-nspawn")
    root = DOWNLOADS / name
    if not root.exists():
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        include = [f"--include={','.join(packages)}"] if packages else []
        call("debootstrap", "--variant=minbase", *include, "bookworm", partial, timeout=1800)
        partial.rename(root)
    return root


class Container:
    def __init__(self, root, name, flags, log):
        self.name = name
        self._log = log
        machine = f"reprofarm-{os.getpid()}-{name}"
        # With no systemd outside to give it a cgroup, containers would otherwise share one.
        mounts = [Path(mount) for mount in CGROUP_MOUNTS if Path(mount, "cgroup.procs").exists()]
        self._cgroups = [mount / machine for mount in mounts]
        for cgroup in self._cgroups:
            cgroup.mkdir()
        command = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--console=pipe"]
        command += [f"--directory={root}", "--ephemeral", "--link-journal=no"]
        command += [f"--machine={machine}", f"--hostname={name}", *flags]
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=self._join_cgroups,
            )

    def _join_cgroups(self):
        for cgroup in self._cgroups:
            (cgroup / "cgroup.procs").write_text("0")

    def _init(self):
        assert self._process.poll() is None, self._log.read_text()
        with contextlib.suppress(FileNotFoundError):
            pid = child_of(self._process.pid)
            if pid and Path(f"/proc/{pid}/comm").read_text().strip() in ("systemd", "sleep"):
                return pid
        return None

    def shell(self, script, user="root", variables=None, **options):
        """Runs a script in that user's home folder, and stops at its first failure."""
        enter = ["nsenter", f"--target={wait_for(self._init)}", "--mount", "--uts", "--ipc"]
        enter += ["--net", "--pid", "--root", "--wd", "runuser", "--user", user, "--"]
        bash = ["bash", "-e", "-o", "pipefail", "-c", f"cd; exec 2>&1; {script}"]
        return call(*enter, *bash, env=PLAIN_ENVIRONMENT | (variables or {}), **options)

    def stop(self):
        self._process.terminate()
        self._process.wait(timeout=120)
        for cgroup in self._cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()
