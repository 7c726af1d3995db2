"""Seeded faults at random moments. REPROFARM_FAULTS and REPROFARM_SEED make it a long run."""

import collections
import contextlib
import os
import random
import re
import signal
import time

import pytest
from harness.binary import FAIL, PASS, wait_for
from harness.farm import children, finish, kinds
from harness.network import Relay
from harness.scripted import message_type

FAULTS = int(os.environ.get("REPROFARM_FAULTS", "14"))
SEED = int(os.environ.get("REPROFARM_SEED", "1"))
LEASE_SECONDS = 2
SUITE = f"[[gemm]]\nm = 48\nn = 512\nk = 1024\nseed = {list(range(100, 160))}\nrepeats = 10"
RESULT_IN_A_LOG = re.compile(r"\] gemm \d+x")


class Chaos:
    """Three agents and the submitter, each behind a relay of its own."""

    def __init__(self, farm, drill):
        self.farm = farm
        self.random = random.Random(SEED)
        self.flags = {"a": [], "b": [], "c": drill}
        farm.start_coordinator("--lease-time", f"{LEASE_SECONDS}s")
        port = int(farm.listen.split(":")[1])
        self.relays = {name: Relay(port) for name in [*self.flags, "run"]}
        self.agents = {}
        self.computed = collections.Counter()
        self.deaths = collections.Counter()
        self.revive()
        wait_for(lambda: len(farm.connected()) == 3)

    def revive(self):
        for name, flags in self.flags.items():
            if name in self.agents:
                if self.agents[name].poll() is None:
                    continue
                self.deaths[name] += 1
                self.computed[name] += self.count_logged(name)
            route = ["--coordinator", self.relays[name].address, "--name", name]
            arguments = [*self.farm.agent_arguments(name), *route, *flags]
            self.agents[name] = self.farm.spawn(name, *arguments)

    def count_logged(self, name):
        return len(RESULT_IN_A_LOG.findall(self.farm.log(name)))

    def submit(self):
        route = ["--coordinator", self.relays["run"].address, "--timeout", "10m", "--json"]
        return self.farm.spawn("run", *self.farm.run_arguments(SUITE), *route)

    def strike(self, kind):
        agent = self.agents[self.random.choice(sorted(self.agents))]
        relay = self.relays[self.random.choice(sorted(self.relays))]
        seconds = self.random.uniform(0, 1.5 * LEASE_SECONDS)
        action, _, target = kind.partition(" ")
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            victims = {"coordinator": [self.farm.coordinator.pid], "agent": [agent.pid]}
            for pid in children(agent) if target == "worker" else victims.get(target, []):
                os.kill(pid, signal.SIGKILL if action == "kill" else signal.SIGSTOP)
                if action == "freeze":
                    time.sleep(seconds)
                    os.kill(pid, signal.SIGCONT)
        if kind == "kill coordinator":
            self.farm.restart_coordinator("--lease-time", f"{LEASE_SECONDS}s")
        elif kind == "kill agent":
            agent.wait()
        elif kind == "cut":
            relay.cut()
        elif kind == "stall":
            relay.flowing.clear()
            time.sleep(seconds)
            relay.flowing.set()

    def plan(self):
        """Each kind comes once before any comes again."""
        targets = ["coordinator", "agent", "worker"]
        every = [f"{action} {it}" for action in ("kill", "freeze") for it in targets]
        every += ["cut", "stall"]
        rounds = range(FAULTS // len(every) + 1)
        return [kind for _ in rounds for kind in self.random.sample(every, len(every))][:FAULTS]


def outcome_of(report):
    digests = [
        {side["digest"]: side["devices"] for side in case["cells"][0]["sides"]}
        for case in report["cases"]
    ]
    return report["verdict"], kinds(report), report["coverage"]["ran"], digests


@pytest.mark.parametrize("drill", [[], ["--inject", "flip"]], ids=["sound", "faulty"])
def test_no_result_is_lost_or_counted_twice_and_the_verdict_is_the_same(unstarted_farm, drill):
    farm = unstarted_farm
    chaos = Chaos(farm, drill)
    verdict = FAIL if drill else PASS
    undisturbed = outcome_of(finish(chaos.submit(), verdict))

    plan, runs = chaos.plan(), 1
    while plan:
        submitter = chaos.submit()
        runs += 1
        while submitter.poll() is None:
            time.sleep(chaos.random.uniform(0, 0.5))
            if plan:
                chaos.strike(plan.pop())
            chaos.revive()
            if not plan or farm.ask("runs")["runs"][0]["finished"]:
                break
        while farm.newest_run()["state"] == "running":
            time.sleep(0.2)
            chaos.revive()
        assert outcome_of(finish(submitter, verdict)) == undisturbed

    for agent in chaos.agents.values():
        agent.terminate()
        agent.wait()
    for relay in chaos.relays.values():
        relay.close()
    assert not list(farm.folder.glob("*/*/spool/*.result"))
    farm.stop()
    assert farm.query("PRAGMA integrity_check") == [("ok",)]
    assert farm.query("PRAGMA foreign_key_check") == []
    assert farm.query("SELECT count(*) FROM runs") == [(runs,)]
    done = "SELECT count(*) FROM tasks WHERE run = runs.id AND tasks.state = 1"
    assert farm.query(f"SELECT id FROM runs WHERE tasks_done != ({done})") == []
    stored = "SELECT name, outcome FROM results JOIN tasks ON task = tasks.id"
    results = farm.query(f"{stored} JOIN devices ON device = devices.id")
    for name in chaos.agents:
        outcomes = [message_type("Outcome").FromString(it) for by, it in results if by == name]
        computed = chaos.computed[name] + chaos.count_logged(name)
        # An agent logs a result just before it spools it, so a death can cost only that one.
        assert len(outcomes) >= computed - chaos.deaths[name], name
        # A partial result is not logged. Only a death leaves one that no later result replaces.
        assert len(outcomes) <= computed + chaos.deaths[name], name
        assert sum(not it.is_partial for it in outcomes) <= computed, name
