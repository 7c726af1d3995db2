"""A coordinator and agents as real processes on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import sqlite3
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.binary import INCOMPLETE, PASS, command, run_json, wait_for

ONE_CASE = "[[gemm]]\nm = 2\nn = 3\nk = 4\n"
SMALL_SUITE = """
[[gemm]]
m = [1, 65]
n = 70
k = 300
repeats = 4

[[model]]
model = "seeded:tiny"
prompts = ["one", "three"]
new_tokens = 3
batch = [1, 2]
"""


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def sides(finding):
    return sorted(side["devices"] for side in finding["sides"])


def kinds(report):
    return {(finding["kind"], *finding["devices"]) for finding in report["findings"]}


def finish(process, expect=PASS):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == expect, output
    return json.loads(output)


def hold_mid_task(farm):
    """A run whose second agent has a task and a frozen worker."""
    farm.start_agent("fast")
    agent = farm.start_agent("held", device="cpu:scalar")
    (worker,) = children(agent)
    os.kill(worker, signal.SIGSTOP)
    submitter = farm.start_run()
    wait_for(lambda: farm.newest_run()["tasks_done"] == 4)
    return submitter, agent, worker


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage


def fetch(port, path, method="GET", **headers):
    """With no token but what `headers` has. It follows no redirect."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        link.request(method, path, headers=headers)
        response = link.getresponse()
        return Answer(response.status, response.read(), response.headers)


class Farm:
    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.listen = "127.0.0.1:0"
        self.coordinator = None
        self.page = None
        self._processes = []

    def spawn(self, log, *arguments, **options):
        """Starts a command with its stderr in a file named after `log`."""
        with (self.folder / f"{log}.log").open("w") as stderr:
            process = subprocess.Popen(
                command(*arguments), stdout=subprocess.PIPE, stderr=stderr, text=True, **options
            )
        return self.adopt(process)

    def adopt(self, process):
        """It is killed when the farm stops."""
        self._processes.append(process)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def page_of(self, log):
        return wait_for(lambda: re.search(r"http://\S+/", self.log(log)))[0]

    def start_coordinator(self, *flags, http="127.0.0.1:0"):
        """A restart takes the same port."""
        arguments = ["--data", self.data, "--listen", self.listen, "--http", http, *flags]
        self.coordinator = self.spawn("coordinator", "coordinator", *arguments)
        self.page = self.page_of("coordinator")
        self.listen = self.secrets("agent")["address"]

    def restart_coordinator(self, *flags, **options):
        self.coordinator.kill()
        self.coordinator.wait()
        self.start_coordinator(*flags, **options)

    def page_port(self):
        return urlsplit(self.page).port

    def sign_in_link(self):
        return f"{self.page}?token={self.secrets('viewer')['token']}"

    def get(self, path, method="GET", **headers):
        """With the viewer's token."""
        signed = {"Authorization": f"Bearer {self.secrets('viewer')['token']}"}
        return fetch(self.page_port(), path, method, **signed | headers)

    def api(self, route):
        answer = self.get(f"/api/v1/{route}")
        assert answer.status == 200, answer.body
        return json.loads(answer.body)

    def query(self, sql):
        """Only while the coordinator is stopped."""
        with contextlib.closing(sqlite3.connect(self.data / "farm.db")) as database:
            return database.execute(sql).fetchall()

    def credentials(self, role):
        return ["--credentials", self.data / f"{role}.credentials"]

    def secrets(self, role):
        return json.loads((self.data / f"{role}.credentials").read_text())

    def agent_arguments(self, state, device="cpu"):
        where = ["--state", self.folder / state, "--device", device]
        return ["agent", *self.credentials("agent"), *where]

    def start_agent(self, name, *flags, device="cpu", state=None):
        state = state or name
        agent = self.spawn(state, *self.agent_arguments(state, device), "--name", name, *flags)
        wait_for(lambda: name in self.connected())
        return agent

    def ask(self, *arguments, **options):
        return run_json(*arguments, *self.credentials("viewer"), **options)

    def decide(self, *arguments, **options):
        """An operator's command that needs a reason."""
        return run_json(*arguments, "--reason", "a test", *self.credentials("operator"), **options)

    def restart_agent(self, agent, name, *flags, **options):
        agent.terminate()
        agent.wait()
        wait_for(lambda: name not in self.connected())
        return self.start_agent(name, *flags, **options)

    def connected(self):
        return [device["name"] for device in self.ask("devices")["devices"] if device["connected"]]

    def newest_run(self):
        return wait_for(lambda: self.ask("runs")["runs"])[0]

    def run_arguments(self, suite):
        """`suite` is TOML, or None for the built-in suite."""
        if suite is None:
            return ["run", *self.credentials("operator")]
        (self.folder / "suite.toml").write_text(suite)
        return ["run", self.folder / "suite.toml", *self.credentials("operator")]

    def run(self, *flags, suite=SMALL_SUITE, expect=PASS):
        timeout = [] if "--timeout" in flags else ["--timeout", "5m"]
        return run_json(*self.run_arguments(suite), *timeout, *flags, expect=expect)

    def start_run(self, suite=SMALL_SUITE):
        return self.spawn("run", *self.run_arguments(suite), "--timeout", "5m", "--json")

    def run_incomplete(self, *flags, suite):
        """Spares the wait for further witnesses, by cancelling the run once its tasks are done."""
        known = len(self.ask("runs")["runs"])
        process = self.spawn("run", *self.run_arguments(suite), *flags, "--json")
        wait_for(lambda: len(self.ask("runs")["runs"]) > known)
        wait_for(lambda: (run := self.newest_run())["tasks_done"] == run["tasks"])
        process.terminate()
        report = json.loads(process.stdout.read())
        assert process.wait() == INCOMPLETE
        return report

    def stop(self):
        while self._processes:
            process = self._processes.pop(0)
            process.kill()
            process.communicate()
