"""The batch script and the health check under a real Slurm."""

import pytest
from clusters.slurm import NODES, Slurm
from clusters.tools import heavy
from harness.binary import BAD_INPUT, FAIL, INCOMPLETE, PASS, wait_for

pytestmark = heavy

SOAK = "[[gemm]]\nm = 2\nn = 3\nk = 4\nsoak = '5m'\n"


@pytest.fixture
def slurm(tmp_path):
    cluster = Slurm(tmp_path)
    try:
        cluster.boot()
        yield cluster
    finally:
        cluster.close()


def connected(slurm):
    return [device for device in slurm.ask("devices")["devices"] if device["connected"]]


def test_a_job_passes_on_its_own_devices_and_leaves_no_agent(slurm):
    agent = ["--credentials=farm/agent.credentials", "--state=other", "--name=other"]
    slurm.start("other", "reprofarm", "agent", "--device=cpu", "--inject=flip", *agent)
    wait_for(lambda: connected(slurm))
    job = slurm.submit(["n1", "n2"], "quick", "--junit=report.xml", devices="cpu cpu:scalar")
    code, output = slurm.finish(job)
    assert code == PASS
    assert "PASS" in output
    nodes = [device["labels"]["node"] for device in slurm.ask("report", 1)["devices"]]
    assert sorted(nodes) == ["n1", "n1", "n2", "n2"]
    assert (slurm.folder / "report.xml").exists()
    assert [device["name"] for device in connected(slurm)] == ["other"]
    assert slurm.check_health(cap=2) == {}


def test_a_drill_fails_the_job_and_drains_its_node_alone(slurm):
    assert slurm.finish(slurm.submit(NODES, "quick", devices="cpu", drill="flip"))[0] == FAIL
    (finding,) = [it for it in slurm.ask("findings")["findings"] if it["kind"] == "device_fault"]
    assert finding["explanation"]["ruling"] == "suspect_is_wrong"
    drained = slurm.check_health(cap=2)
    print(drained)
    assert list(drained) == ["n1"]
    assert drained["n1"].startswith(f"reprofarm: finding {finding['id']}, device_fault on ")

    for it in slurm.ask("findings")["findings"]:
        slurm.ask("close", it["id"], "--reason=a drill")
    slurm.check_health(cap=2)
    slurm.call("scontrol", "update", "NodeName=n1", "State=RESUME")
    assert slurm.check_health(cap=2) == {}


def test_nodes_that_check_at_once_keep_to_the_cap(slurm):
    for node in ["n3", "n1", "n2"]:
        job = slurm.submit([node], "quick", devices="cpu", drill="intermittent")
        assert slurm.finish(job)[0] == FAIL
    assert slurm.check_health(cap=0) == {}
    assert set(slurm.check_health(cap=2)) == {"n3", "n1"}
    assert "n2 stays in service, as the cap of 2 is reached" in slurm.log("n2-health")

    slurm.call("scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=sent for repair")
    drained = slurm.check_health(cap=2)
    assert set(drained) == set(NODES)
    assert drained["n3"] == "sent for repair"


def test_a_coordinator_out_of_reach_drains_nothing(slurm):
    slurm.stop("coordinator")
    assert slurm.check_health(cap=2) == {}
    assert "the node is left as it is" in slurm.log("n1-health")


def test_a_gpu_that_slurm_gives_and_cuda_lacks_is_no_pass(slurm):
    job = slurm.submit(["n1", "n2"], flags=["--gpus-per-node=2"])
    code, output = slurm.finish(job)
    assert code == INCOMPLETE
    assert "0 of 4 agents enrolled" in output


def test_an_agent_that_dies_leaves_the_job_incomplete(slurm):
    (slurm.folder / "soak.toml").write_text(SOAK)
    job = slurm.submit(["n1", "n2"], "soak.toml", devices="cpu")
    wait_for(lambda: slurm.ask("runs")["runs"])
    rows = slurm.call("ps", "-eo", "pid,args").splitlines()
    slurm.call("kill", "-KILL", next(row.split()[0] for row in rows if "--label node=n2" in row))
    assert slurm.finish(job)[0] == INCOMPLETE
    assert slurm.ask("runs")["runs"][0]["state"] == "cancelled"


def test_cancelling_the_job_cancels_its_run(slurm):
    (slurm.folder / "soak.toml").write_text(SOAK)
    job = slurm.submit(["n1"], "soak.toml", devices="cpu")
    wait_for(lambda: slurm.ask("runs")["runs"])
    slurm.call("scancel", job)
    wait_for(lambda: slurm.ask("runs")["runs"][0]["state"] == "cancelled")


@pytest.mark.parametrize(
    ("suite", "variables", "message"),
    [
        ("quick", {}, "ask sbatch for --gpus-per-node"),
        ("quick", {"agent_credentials": "missing"}, "set REPROFARM_AGENT_CREDENTIALS"),
        ("missing.toml", {"devices": "cpu"}, "missing.toml"),
    ],
)
def test_bad_input_is_refused(slurm, suite, variables, message):
    code, output = slurm.finish(slurm.submit(["n1"], suite, **variables))
    assert code == BAD_INPUT
    assert message in output
