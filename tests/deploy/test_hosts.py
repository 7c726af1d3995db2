"""The farm of three hosts in docs/install.md."""

import pytest
from clusters.hosts import ask, connected, installed_hosts
from clusters.tools import heavy, released
from harness.binary import FAIL, wait_for

pytestmark = heavy


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with installed_hosts(tmp_path_factory.mktemp("hosts"), released("*.deb")) as hosts:
        yield hosts


def test_the_manuals_steps_end_in_a_pass_on_both_nodes(hosts):
    report = ask(hosts, "report 1")
    assert report["verdict"] == "pass"
    assert sorted(device["labels"]["node"] for device in report["devices"]) == ["node1", "node2"]
    assert "02:00:00" in hosts["head"].shell("systemctl list-timers reprofarm-nightly.timer")


@pytest.mark.parametrize(
    ("host", "unit", "user"),
    [
        ("head", "reprofarm-coordinator", "reprofarm"),
        ("node1", "reprofarm-agent@cpu", "reprofarm-agent"),
    ],
)
def test_a_service_is_confined_under_its_own_user(hosts, host, unit, user):
    pid = hosts[host].shell(f"systemctl show --value -p MainPID {unit}").strip()
    assert hosts[host].shell(f"stat -c %U /proc/{pid}").strip() == user
    status = hosts[host].shell(f"cat /proc/{pid}/status")
    for line in ["CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"]:
        assert line in status
    assert hosts[host].shell(f"findmnt --task {pid} -no OPTIONS /").startswith("ro,")


def test_an_upgrade_restarts_the_services_and_keeps_the_farm(hosts):
    before = connected(hosts)
    for name, unit in [("head", "reprofarm-coordinator"), ("node1", "reprofarm-agent@cpu")]:
        show = f"systemctl show --value -p MainPID {unit}"
        pid = hosts[name].shell(show)
        hosts[name].shell("dpkg --install /mnt/reprofarm_*.deb")
        assert hosts[name].shell(show) not in (pid, "0\n")
    wait_for(lambda: connected(hosts) == before)
    assert ask(hosts, "report 1")["verdict"] == "pass"


def test_the_nightly_service_passes_and_then_fails_with_a_drill(hosts):
    head = hosts["head"]
    head.shell("echo SUITE=quick >/etc/reprofarm/nightly.env; systemctl start reprofarm-nightly")
    assert 'failures="0"' in head.shell("cat /var/lib/reprofarm-nightly/report.xml")

    hosts["node2"].shell("echo 'OPTIONS=--inject flip' >/etc/reprofarm/agent.env")
    hosts["node2"].shell("systemctl restart reprofarm-agent@cpu")
    head.shell("systemctl start reprofarm-nightly", expect=1)
    assert int(head.shell("systemctl show --value -p ExecMainStatus reprofarm-nightly")) == FAIL
    assert ".bundle" in head.shell("ls /var/lib/reprofarm-nightly/bundles")
    blamed = {name for it in ask(hosts, "findings")["findings"] for name in it["devices"]}
    assert [name.split("-")[0] for name in blamed] == ["node2"]


def test_a_purge_stops_everything_and_keeps_the_history(hosts):
    for host in hosts.values():
        host.shell("apt-get purge --yes reprofarm")
        assert "reprofarm" not in host.shell("cat /proc/[0-9]*/comm || true")
        assert "reprofarm" not in host.shell("find /etc/systemd")
    hosts["head"].shell("test -s /var/lib/reprofarm/farm.db")
