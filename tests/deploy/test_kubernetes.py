"""The chart through a real control plane, and its pods' commands as a farm."""

import json
import re
import subprocess

import pytest
from clusters.kubernetes import CHART, Kubernetes
from clusters.tools import heavy, require
from harness.binary import FAIL, PASS, ROOT, wait_for
from harness.farm import SMALL_SUITE

ON_GPU_NODES = ["--set=agents.nodeSelector.pool=gpu", "--set=agents.device=cpu"]


@pytest.fixture
def cluster(tmp_path):
    cluster = Kubernetes(tmp_path)
    try:
        cluster.boot()
        yield cluster
    finally:
        cluster.close()


def start_coordinator(cluster):
    (pod,) = cluster.pods("coordinator", 1)
    cluster.start_pod(pod)
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for kind in ["startupProbe", "readinessProbe", "livenessProbe"]:
        probe = container[kind]["httpGet"]
        url = f"http://192.0.2.1:{ports[probe['port']]}{probe['path']}"
        wait_for(lambda url=url: cluster.succeeds("curl", "--fail", "--noproxy", "*", url))
    for service in cluster.get("services")["items"]:
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        assert all(ports[it["targetPort"]] == it["port"] for it in service["spec"]["ports"])
    return pod


def ask(cluster, coordinator, *arguments):
    return json.loads(cluster.execute(coordinator, "reprofarm", *arguments, "--json"))


def wait_for_agents(cluster, coordinator, count):
    def connected():
        devices = ask(cluster, coordinator, "devices")["devices"]
        return sum(device["connected"] for device in devices) == count and devices

    return wait_for(connected)


def start_agent(cluster, pod):
    """A CPU's id is in its state folder. With that alone put there, it is known like a GPU."""
    (state,) = [volume for volume in pod["spec"]["volumes"] if volume["name"] == "state"]
    for backend in ["avx512", "avx2", "neon", "scalar"]:
        folder = cluster.volume_folder(pod, state) / f"cpu-{backend}"
        folder.mkdir(parents=True)
        folder.chmod(0o775)
        (folder / "id").write_text(f"CPU-of-{pod['spec']['nodeName']}\n")
    cluster.start_pod(pod)


def create_job(cluster, name, component, count=1):
    cluster.kubectl("create", "job", name, f"--from=cronjob/reprofarm-{component}")
    return cluster.pods(component, count, f",job-name={name}")


def run_nightly(cluster, name):
    (pod,) = create_job(cluster, name, "nightly")
    cluster.start_pod(pod)
    return cluster.wait_for_pod(pod)


@heavy
def test_a_daemonset_farm_passes_and_keeps_its_history_when_every_pod_is_new(cluster):
    cluster.install(*ON_GPU_NODES, "--set=nightly.suite=quick")
    coordinator = start_coordinator(cluster)
    agents = cluster.pods("agent", 2)
    assert [pod["spec"]["nodeName"] for pod in agents] == ["gpu1", "gpu2"]
    for pod in agents:
        start_agent(cluster, pod)
    wait_for_agents(cluster, coordinator, 2)
    assert run_nightly(cluster, "first") == PASS
    before = wait_for_agents(cluster, coordinator, 2)

    secrets = [secret["data"] for secret in cluster.get("secrets", "-l!owner")["items"]]
    cluster.install(*ON_GPU_NODES, "--set=nightly.suite=quick", "--set=agents.labels.rack=a")
    assert [secret["data"] for secret in cluster.get("secrets", "-l!owner")["items"]] == secrets
    for pod in agents:
        cluster.stop(pod["metadata"]["name"], wrappers=1)
    cluster.kubectl("delete", "pods", "--force", "-lapp.kubernetes.io/component=agent")
    cluster.delete_pod(coordinator)
    coordinator = start_coordinator(cluster)
    for pod in cluster.pods("agent", 2):
        start_agent(cluster, pod)
    after = wait_for_agents(cluster, coordinator, 2)
    for key in ["id", "name", "last_tested"]:
        assert [device[key] for device in after] == [device[key] for device in before]
    assert after[0]["labels"] == {"node": "gpu1", "rack": "a"}
    assert run_nightly(cluster, "second") == PASS
    comparison = ask(cluster, coordinator, "compare", "1", "2")
    print(f"compared {comparison['compared']} results of the old pods with those of the new")
    assert comparison["verdict"] == "pass"


@heavy
def test_jobs_join_an_open_run_and_a_drill_fails_it(cluster):
    suite = cluster.folder / "suite.toml"
    suite.write_text(f"open_for = '20s'\n[require]\ndevices = 2\n{SMALL_SUITE}")
    values = ["--set=agents.mode=jobs,agents.device=cpu,agents.jobs.count=2"]
    cluster.install(*values, f"--set-file=nightly.suiteText={suite}")
    coordinator = start_coordinator(cluster)

    for night, drill, verdict in [(1, [], PASS), (2, ["--inject=intermittent"], FAIL)]:
        agents = create_job(cluster, f"agents-{night}", "agent", 2)
        assert [pod["spec"]["nodeName"] for pod in agents] == ["gpu1", "gpu2"]
        agents[1]["spec"]["containers"][0]["args"] += drill
        (run,) = create_job(cluster, f"run-{night}", "nightly")
        start_agent(cluster, agents[0])
        wait_for_agents(cluster, coordinator, 1)
        cluster.start_pod(run)
        assert cluster.wait_for_pod(agents[0]) == 0
        start_agent(cluster, agents[1])
        assert cluster.wait_for_pod(agents[1]) == 0
        assert cluster.wait_for_pod(run) == verdict

    devices = ask(cluster, coordinator, "devices")["devices"]
    assert [device["name"] for device in devices] == ["gpu1", "gpu2"]
    findings = ask(cluster, coordinator, "findings")["findings"]
    assert {name for finding in findings for name in finding["devices"]} == {"gpu2"}
    cluster.kubectl("wait", "--for=condition=failed", "job/run-2")


@heavy
def test_the_manuals_own_secrets_and_a_config_form_a_farm(cluster):
    manual = (ROOT / "docs" / "kubernetes.md").read_text()
    script = re.search(r"## Secrets\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    host = "reprofarm.reprofarm.svc"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    cluster.call(*request, "-subj", "/CN=site", "-keyout", "ca.key", "-out", "ca.crt")
    request += ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", f"subjectAltName=DNS:{host}"]
    cluster.call(*request, "-subj", "/CN=farm", "-keyout", "tls.key", "-out", "tls.crt")
    cluster.call("bash", "-e", "-o", "pipefail", "-c", script)
    config = "--from-literal=coordinator.toml=page_url = 'https://farm.example/'"
    cluster.kubectl("create", "secret", "generic", "config", config)
    values = "--set=secrets.create=false,coordinator.configSecret=config,nightly.suite=quick"
    cluster.install(*ON_GPU_NODES, values)
    coordinator = start_coordinator(cluster)
    start_agent(cluster, cluster.pods("agent", 2)[0])
    wait_for_agents(cluster, coordinator, 1)
    assert run_nightly(cluster, "first") == PASS


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("image.repository=,agents.mode=none", "set image.repository"),
        ("agents.mode=daemonset", "set agents.nodeSelector"),
        ("agents.mode=jobs", "open_for"),
        ("agents.mode=deployment", "agents.mode"),
        ("agents.mode=none,nightly.shedule=@daily", "shedule"),
        ("agents.mode=none,nightly.timeout=soon", "nightly.timeout"),
    ],
)
def test_wrong_values_are_refused_by_name(values, message):
    require("helm")
    command = ["helm", "template", CHART, "--set=image.repository=reprofarm", f"--set={values}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert message in result.stderr.replace("/", ".")
