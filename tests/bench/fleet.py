"""Measures one coordinator under simulated agents, which speak the real protocol on loopback.

    .venv/bin/python tests/bench/fleet.py build [ingest] [history] [crowd] [idle]

It needs a build with the tests, and 4 GB in the folder that TMPDIR names. The agents and the
readers share the coordinator's cores.
"""

import contextlib
import http.client
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

DEVICES = 500
CROWD = 5000
SUITE = Path(__file__).with_name("wide.toml")
RESULTS_IN_A_COMMIT = DEVICES // 2
# The columns that a copy of a run must change. Task ids stay far apart.
COPIED_TABLES = {
    "runs": ("id = :old", {"id": ":new", "submission_key": "'copy ' || :new"}),
    "run_documents": ("run = :old", {"run": ":new"}),
    "run_cases": ("run = :old", {"run": ":new"}),
    "roster": ("run = :old", {"run": ":new"}),
    "case_history": ("run = :old", {"run": ":new"}),
    "device_history": ("run = :old", {"run": ":new"}),
    "tasks": ("id <= :tasks", {"run": ":new", "id": "id + :shift"}),
    "results": ("task <= :tasks", {"task": "task + :shift"}),
}


def wait_for(probe: Callable[[], Any], pause: float = 0.2) -> Any:
    deadline = time.monotonic() + 600
    while not (value := probe()):
        if time.monotonic() > deadline:
            sys.exit("the farm made no progress in ten minutes")
        time.sleep(pause)
    return value


def megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Farm(contextlib.ExitStack):
    """A coordinator in a folder of its own. What it starts is killed at the end."""

    def __init__(self, build: Path) -> None:
        super().__init__()
        self.build = build
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.listen = "127.0.0.1:0"
        self.start()

    def spawn(self, *command: str | Path) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            process = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(process.kill)
        return process

    def start(self) -> None:
        log = self.folder / "log"
        log.write_text("")
        where = ["--data", str(self.folder), "--listen", self.listen, "--http", "127.0.0.1:0"]
        self.coordinator = self.spawn(self.build / "reprofarm", "coordinator", *where)
        self.page = wait_for(lambda: re.search(r"http://(\S+)/", log.read_text()))[1]
        self.listen = json.loads((self.folder / "agent.credentials").read_text())["address"]
        self.token = json.loads((self.folder / "viewer.credentials").read_text())["token"]

    def stop(self) -> None:
        self.coordinator.terminate()
        self.coordinator.wait()

    def command(self, *words: str, role: str = "operator") -> list[str]:
        credentials = f"--credentials={self.folder}/{role}.credentials"
        return [str(self.build / "reprofarm"), *words, credentials]

    def get(self, path: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection(self.page)) as link:
            link.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            response = link.getresponse()
            if response.status != 200:
                sys.exit(f"{path} gave {response.status}")
            return response.read()

    def api(self, route: str) -> Any:
        return json.loads(self.get(f"/api/v1/{route}"))

    def database(self) -> contextlib.closing[sqlite3.Connection]:
        return contextlib.closing(sqlite3.connect(self.folder / "farm.db"))

    def wait_for_agents(self, count: int) -> None:
        wait_for(lambda: sum(it["connected"] for it in self.api("overview")["fleet"]) == count, 1)

    def simulate(self, count: int) -> None:
        simulator = self.build / "tests" / "bench" / "simulated_agents"
        self.spawn(simulator, self.folder / "agent.credentials", str(count), "580.95.05", "nobody")
        self.wait_for_agents(count)

    def run(self, meanwhile: Callable[[], None] = lambda: None) -> dict[str, Any]:
        """Runs the suite, and returns as soon as its verdict can be read."""

        def newest() -> list[dict[str, Any]]:
            return list(self.api("runs?limit=1")["runs"])

        known = [run["id"] for run in newest()]
        self.spawn(*self.command("run", str(SUITE)))
        wait_for(lambda: [run["id"] for run in newest()] != known)
        while (run := newest()[0])["state"] == "running":
            meanwhile()
            time.sleep(0.05)
        if run["verdict"] != "pass":
            sys.exit(f"run {run['id']} did not pass")
        return run

    def bytes_in_use(self) -> int:
        with self.database() as database:
            pages = "SELECT page_size * page_count FROM pragma_page_size, pragma_page_count"
            return int(database.execute(pages).fetchone()[0])


def bare_inserts_a_second(farm: Farm) -> float:
    """The last run's rows of results alone, as durably, into an empty file on the same disk."""
    with farm.database() as database:
        rows = database.execute("SELECT * FROM results ORDER BY received_at DESC LIMIT 100000")
        results = rows.fetchall()[::-1]
        (table,) = database.execute(
            "SELECT sql FROM sqlite_schema WHERE name = 'results'"
        ).fetchone()
    with contextlib.closing(sqlite3.connect(farm.folder / "bare.db")) as bare:
        bare.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {table}")
        start = time.monotonic()
        for first in range(0, len(results), RESULTS_IN_A_COMMIT):
            with bare:
                batch = results[first : first + RESULTS_IN_A_COMMIT]
                bare.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", batch)
        return len(results) / (time.monotonic() - start)


def ingest(farm: Farm) -> None:
    farm.simulate(DEVICES)
    for _ in range(3):
        size = farm.bytes_in_use()
        run = farm.run()
        seen = time.time()
        with farm.database() as database:
            count, first, last = database.execute(
                "SELECT count(*), min(received_at) / 1e3, max(received_at) / 1e3"
                " FROM results JOIN tasks ON task = id WHERE run = ?",
                [run["id"]],
            ).fetchone()
        print(
            f"run {run['id']}: {count} results at {count / (last - first):.0f} a second,"
            f" the verdict {seen - last:.2f} s after the last,"
            f" {(farm.bytes_in_use() - size) / count:.0f} bytes each"
        )
    print(f"bare SQLite: {bare_inserts_a_second(farm):.0f} inserts a second")


def copy_first_run(farm: Farm, until_results: int) -> None:
    with farm.database() as database:
        database.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        (tasks,) = database.execute("SELECT max(id) FROM tasks WHERE run = 1").fetchone()
        newest = "SELECT (SELECT max(id) FROM runs), (SELECT max(id) FROM tasks)"
        while (last := database.execute(newest).fetchone())[1] < until_results:
            values = {"old": 1, "new": last[0] + 1, "tasks": tasks, "shift": last[1]}
            for table, (which, changed) in COPIED_TABLES.items():
                names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                columns = ", ".join(changed.get(name, name) for name in names)
                copy = f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE {which}"
                database.execute(copy, values)
            database.commit()


def time_readers(farm: Farm, samples: int) -> None:
    run = farm.api("runs?limit=1")["runs"][0]["id"]
    case = farm.api(f"runs/{run}/cases?limit=1")["cases"][0]["id"]
    report = farm.command("report", str(run), role="viewer")
    readers: dict[str, Callable[[], object]] = {
        "overview": lambda: farm.get("/"),
        "run page": lambda: farm.get(f"/runs/{run}"),
        "device page": lambda: farm.get("/devices/sim000-gpu0"),
        "case page": lambda: farm.get(f"/cases/{case}"),
        "report": lambda: subprocess.run(report, stdout=subprocess.DEVNULL, check=True),
    }
    times: dict[str, list[float]] = {name: [] for name in readers}

    def read_each() -> None:
        for name, read in readers.items():
            start = time.monotonic()
            read()
            times[name].append(1000 * (time.monotonic() - start))

    while len(times["report"]) < samples:
        farm.run(read_each)
    for name, taken in times.items():
        taken.sort()
        median, tail = taken[len(taken) // 2], taken[len(taken) * 99 // 100]
        print(f"  {name}: median {median:.0f} ms, 99th percentile {tail:.0f} ms of {len(taken)}")


def history(farm: Farm) -> None:
    farm.simulate(DEVICES)
    farm.run()
    for results in (1_000_000, 10_000_000):
        farm.stop()
        copy_first_run(farm, results)
        farm.start()
        farm.wait_for_agents(DEVICES)
        print(f"during ingest, with {results} results in {farm.bytes_in_use() / 1e9:.2f} GB:")
        time_readers(farm, samples=101)


def crowd(farm: Farm) -> None:
    farm.simulate(CROWD)
    time.sleep(15)
    peak = megabytes(farm.coordinator.pid, "VmHWM")
    farm.coordinator.kill()
    farm.coordinator.wait()
    start = time.monotonic()
    farm.start()
    farm.wait_for_agents(CROWD)
    back = time.monotonic() - start
    peak = max(peak, megabytes(farm.coordinator.pid, "VmHWM"))
    print(f"{CROWD} agents: at most {peak:.0f} MB, and all back {back:.0f} s after a SIGKILL")


def idle(farm: Farm) -> None:
    flags = ["--device=cpu", f"--state={farm.folder}/state", "--idle-timeout=1s"]
    agent = farm.spawn(*farm.command("agent", *flags, role="agent"))
    farm.wait_for_agents(1)
    subprocess.run(farm.command("run", "quick"), capture_output=True, check=True)
    threads = Path(f"/proc/{agent.pid}/task")
    wait_for(lambda: not any(file.read_text() for file in threads.glob("*/children")))
    print(f"an idle agent, after the quick suite: {megabytes(agent.pid, 'VmRSS'):.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (ingest, history, crowd, idle)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        with Farm(Path(sys.argv[1]).resolve()) as farm:
            parts[name](farm)


if __name__ == "__main__":
    main()
