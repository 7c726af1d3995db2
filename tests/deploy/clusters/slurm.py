"""A real Slurm and a coordinator on one loopback. Each of its nodes is a slurmd."""

import json
import os

from harness.binary import BINARY, ROOT, wait_for

from clusters.sandbox import Sandbox
from clusters.tools import require

SCRIPTS = ROOT / "deploy" / "slurm"
NODES = ["n1", "n2", "n3"]
CONFIG = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
GresTypes=gpu
HealthCheckProgram={folder}/health_check
HealthCheckInterval=2
NodeName=n[1-3] NodeHostname=localhost Port=[7001-7003] CPUs=2 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""
# It stands in for /etc/reprofarm/slurm.env. Until a test writes the cap, nothing is checked.
HEALTH_CHECK = """\
#!/bin/sh
REPROFARM_MAX_DRAINED=$(cat {folder}/cap) || exit 0
export REPROFARM_MAX_DRAINED SLURM_CONF={folder}/slurm.conf
export REPROFARM_CREDENTIALS={folder}/farm/viewer.credentials
{scripts}/health_check.sh 2>>{folder}/$SLURMD_NODENAME-health.log
echo "exit $?" >>{folder}/$SLURMD_NODENAME-health.log
"""


class Slurm(Sandbox):
    def __init__(self, folder):
        require("munged", "slurmctld", "slurmd", "sbatch", "jq")
        variables = {
            "SLURM_CONF": f"{folder}/slurm.conf",
            "REPROFARM_CREDENTIALS": f"{folder}/farm/operator.credentials",
            "REPROFARM_AGENT_CREDENTIALS": f"{folder}/farm/agent.credentials",
        }
        super().__init__(folder, variables)

    def boot(self):
        folder = self.folder
        self.call("mount", "-t", "tmpfs", "none", "/usr/local/bin")
        self.call("ln", "-s", BINARY, "/usr/local/bin/reprofarm")
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
        # Slurm hands these out as GPUs. CUDA finds none.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (folder / "health_check").write_text(HEALTH_CHECK.format(folder=folder, scripts=SCRIPTS))
        (folder / "health_check").chmod(0o755)
        (folder / "munge.key").write_bytes(os.urandom(128))

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.start("munged", "munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        self.start("coordinator", "reprofarm", "coordinator", "--data=farm")
        wait_for((folder / "munge.socket").exists)
        self.start("slurmctld", "slurmctld", "-D")
        wait_for(lambda: self.succeeds("scontrol", "ping"))
        for node in NODES:
            (folder / node).mkdir()
            self.start(node, "slurmd", "-D", "-N", node)
        wait_for(lambda: [state for state, _ in self.nodes().values()] == ["idle"] * len(NODES))
        wait_for((folder / "farm" / "operator.credentials").exists)

    def nodes(self):
        """The state of each, and the reason for it."""
        rows = self.call("sinfo", "--Node", "--noheader", "--format=%N|%T|%E").splitlines()
        return {name: (state, why) for name, state, why in (row.split("|") for row in rows)}

    def ask(self, *arguments):
        return json.loads(self.call("reprofarm", *arguments, "--json"))

    def submit(self, nodes, *arguments, flags=(), **variables):
        """Starts the batch script. Keywords are its variables, without REPROFARM_."""
        where = [f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}", *flags]
        env = {f"REPROFARM_{name.upper()}": value for name, value in variables.items()}
        script = [SCRIPTS / "batch.sh", *arguments]
        return self.call(
            "sbatch", "--parsable", "--output=%j.log", *where, *script, env=env
        ).strip()

    def finish(self, job):
        """The job's exit code and its output."""
        wait_for(lambda: not self.call("squeue", "--noheader", f"--jobs={job}"), seconds=600)
        code = self.call("scontrol", "show", "job", job).split(" ExitCode=")[1].split()[0]
        print(f"job {job} ended with {code}:\n{self.log(job)}")
        assert code.endswith(":0"), "it was killed"
        return int(code.split(":")[0]), self.log(job)

    def check_health(self, cap):
        """Returns once slurmd has run the check twice on each node."""
        logs = [self.folder / f"{node}-health.log" for node in NODES]
        (self.folder / "cap").write_text(str(cap))
        for log in logs:
            log.write_text("")
        wait_for(lambda: all(log.read_text().count("exit") >= 2 for log in logs))
        return {node: why for node, (state, why) in self.nodes().items() if "drain" in state}
