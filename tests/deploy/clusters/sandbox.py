"""A place for daemons: it has its own loopback, and nothing that it runs outlives it."""

import os
import signal
import subprocess
from pathlib import Path

from harness.binary import wait_for

from clusters.tools import call, child_of, require


class Sandbox:
    def __init__(self, folder, environment):
        require("unshare", "nsenter", "ip")
        self.folder = folder
        self.environment = {**os.environ, **environment}
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        # A shell as the first process reaps those whose parents have gone.
        self._holder = subprocess.Popen(["unshare", *namespaces, "sh", "-c", "sleep infinity; :"])
        self._processes = {}
        init = wait_for(lambda: child_of(self._holder.pid))
        wait_for(lambda: Path(f"/proc/{init}/comm").read_text() == "sh\n")
        self._enter = ["nsenter", f"--target={init}", "--net", "--uts", "--pid", "--mount"]
        self._enter.append(f"--wdns={folder}")
        self.call("ip", "link", "set", "lo", "up")
        # Without an address of another kind, getaddrinfo gives none of IPv4.
        self.call("ip", "address", "add", "192.0.2.1/32", "dev", "lo")
        self.call("hostname", "localhost")

    def call(self, *arguments, env=None, **options):
        return call(*self._enter, *arguments, env={**self.environment, **(env or {})}, **options)

    def succeeds(self, *arguments):
        command = [*self._enter, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment, capture_output=True, check=False)
        return result.returncode == 0

    def start(self, name, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            self._processes[name] = subprocess.Popen(
                [*self._enter, *map(str, arguments)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait(self, name):
        return self._processes.pop(name).wait(timeout=600)

    def stop(self, name, wrappers=0):
        """Sends SIGTERM, which neither nsenter nor a wrapper passes on, and gives the exit code."""
        pid = self._processes[name].pid
        for _ in range(1 + wrappers):
            pid = child_of(pid)
        os.kill(pid, signal.SIGTERM)
        return self.wait(name)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def close(self):
        self._holder.kill()
        for process in [self._holder, *self._processes.values()]:
            process.wait()
