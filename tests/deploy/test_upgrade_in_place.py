"""Three hosts that run the previous release are upgraded one by one, as CHANGELOG.md says."""

import shutil

import pytest
from clusters.hosts import AS_OPERATOR, ask, connected, installed_hosts
from clusters.tools import DOWNLOADS, call, heavy, released
from harness.binary import FAIL, INCOMPLETE, ROOT, wait_for
from harness.formats import cut_to

pytestmark = heavy

PREVIOUS_VERSION, PREVIOUS_COMMIT = "0.1.0", "529f421"
BUILD = """
source scripts/common.sh
install_build_packages
build -DREPROFARM_CUDA=OFF
cpack --config build/CPackConfig.cmake
"""
KEPT_SUITE = "/etc/reprofarm/quick.toml"
SOAK = "[[gemm]]\nm = 8\nn = 64\nk = 64\narithmetic = 'integer'\nsoak = '20s'"
WITH_ADAPTER = "[[model]]\nmodel = '/mnt/models/tuned'\ntokens = [1, 2]\nnew_tokens = 2"
QUESTIONS = {"report 1": 0, "report 2": FAIL, "findings": 0, "explain 2-1": 0, "baseline list": 0}


def previous_package():
    """The previous release's .deb, which is built from the history once, for the CPU alone."""
    checkout = DOWNLOADS / PREVIOUS_VERSION
    if not checkout.exists():
        call("git", "clone", "--no-checkout", ROOT, checkout)
    if not list(checkout.glob("build/packages/*.deb")):
        call("git", "checkout", PREVIOUS_COMMIT, cwd=checkout)
        call("bash", "-e", "-c", BUILD, cwd=checkout, timeout=3600)
    (package,) = checkout.glob("build/packages/*.deb")
    return package


@pytest.fixture
def hosts(tmp_path):
    folder = tmp_path / "mnt"
    for name in ("llama", "llama-plain"):
        samples = ROOT / "tests" / "data" / "adapters" / name
        shutil.copytree(samples, folder / "models" / "tuned", dirs_exist_ok=True)
    (folder / "soak.toml").write_text(SOAK)
    (folder / "adapter.toml").write_text(WITH_ADAPTER)
    shutil.copy(released("*.deb"), folder / "new.deb")
    call("chmod", "--recursive", "a+rX", folder)
    with installed_hosts(folder, previous_package()) as hosts:
        yield hosts


def releases(hosts):
    """The release of each node's agent, or nothing while one is away."""
    devices = ask(hosts, "devices")["devices"]
    if not all(device["connected"] for device in devices):
        return []
    return [device["environment"]["build"].split()[0] for device in devices]


def restart_agent(hosts, node, options):
    hosts[node].shell(f"echo 'OPTIONS=--models /mnt/models {options}' >/etc/reprofarm/agent.env")
    hosts[node].shell("systemctl restart reprofarm-agent@cpu")
    wait_for(lambda: releases(hosts))


def upgrade(host):
    host.shell("apt-get install --yes /mnt/new.deb")


def test_a_farm_upgrades_in_mid_run_keeps_its_history_and_serves_its_old_agents(hosts):
    head, version = hosts["head"], released("*.deb").name.split("_")[1]
    ask(hosts, "baseline approve 1 --reason 'before the upgrade'")
    restart_agent(hosts, "node1", "")
    restart_agent(hosts, "node2", "--inject flip")
    ask(hosts, "run quick", expect=FAIL)
    head.shell(f"reprofarm explain 2-1 --bundle old.bundle {AS_OPERATOR}")
    restart_agent(hosts, "node2", "")
    ask(hosts, "close 2-1 --reason 'a drill'")
    devices = connected(hosts)
    answers = {it: ask(hosts, it, expect=code) for it, code in QUESTIONS.items()}

    # The coordinator is upgraded while the old release's command waits for a soak.
    head.shell(f"cp /usr/share/reprofarm/suites/quick.toml {KEPT_SUITE}")
    head.shell(
        f"systemd-run --remain-after-exit -u soak reprofarm run /mnt/soak.toml {AS_OPERATOR}"
    )
    wait_for(lambda: ask(hosts, "runs")["runs"][0]["id"] == 3)
    upgrade(head)
    assert ask(hosts, "runs")["runs"][0]["state"] == "running"
    wait_for(lambda: "PASS: run 3" in head.shell("journalctl --unit soak"), seconds=180, pause=1)
    head.shell(
        "test -s /var/lib/reprofarm/farm.db.format-1; reprofarm replay old.bundle --device cpu"
    )
    for question, answer in answers.items():
        assert cut_to(answer, ask(hosts, question, expect=QUESTIONS[question])) == answer, question

    # The old agents pass the nightly job, and skip what they cannot compute.
    assert releases(hosts) == [PREVIOUS_VERSION] * 2
    head.shell(f"echo SUITE={KEPT_SUITE} >/etc/reprofarm/nightly.env")
    head.shell("systemctl start reprofarm-nightly")
    assert all(case["baseline"] for case in ask(hosts, "report 4")["cases"])
    for suite in ("quick", "/mnt/adapter.toml"):
        report = ask(hosts, f"run {suite}", expect=INCOMPLETE)
        assert report["findings"] == []
        assert ["does not know" in it["reason"] for it in report["coverage"]["missing"]] == [
            True
        ] * 2

    # Beside a new agent, an old one is a witness, and its fault is traced.
    upgrade(hosts["node1"])
    wait_for(lambda: releases(hosts) == [version, PREVIOUS_VERSION])
    assert ask(hosts, f"run {KEPT_SUITE}")["verdict"] == "pass"
    restart_agent(hosts, "node2", "--inject flip")
    report = ask(hosts, f"run {KEPT_SUITE}", expect=FAIL)
    (finding,) = report["findings"]
    assert [name.split("-")[0] for name in finding["devices"]] == ["node2"]
    assert finding["explanation"]["ruling"] == "suspect_is_wrong"
    restart_agent(hosts, "node2", "")
    ask(hosts, f"close {finding['id']} --reason 'a drill'")

    upgrade(hosts["node2"])
    wait_for(lambda: releases(hosts) == [version] * 2)
    assert connected(hosts) == devices
    for suite in ("quick", "/mnt/adapter.toml"):
        assert ask(hosts, f"run {suite}")["verdict"] == "pass"
    last = ask(hosts, f"run {KEPT_SUITE}")["run"]["id"]
    assert ask(hosts, f"compare 1 {last}")["moved"] == []
