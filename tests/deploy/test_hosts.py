"""Three hosts, each with its own network and systemd, follow docs/install.md."""

import contextlib
import json
import os
import re
import textwrap

import pytest
from clusters.containers import Container, debian_root
from clusters.tools import call, heavy, released
from harness.binary import FAIL, ROOT, wait_for

pytestmark = heavy

ADDRESSES = {"head": "192.0.2.1", "node1": "192.0.2.2", "node2": "192.0.2.3"}
PACKAGES = ["ca-certificates", "dbus", "openssh-server", "sudo", "systemd-sysv"]
AS_OPERATOR = "--credentials /etc/reprofarm/operator.credentials"
# What the manual takes for granted.
PREMISES = """
systemctl is-system-running --wait || true
printf '%s\\n' '127.0.0.1 localhost' {hosts} >/etc/hosts
useradd --create-home --shell /bin/bash admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
install -o admin /mnt/reprofarm_*.deb /home/admin
install -o admin -d /home/admin/.ssh
install -o admin -m 600 /mnt/key /home/admin/.ssh/id_ed25519
install -o admin -m 600 /mnt/key.pub /home/admin/.ssh/authorized_keys
echo 'StrictHostKeyChecking accept-new' >>/etc/ssh/ssh_config
"""


def steps_of_the_manual():
    """Each step's hosts and commands."""
    manual = (ROOT / "docs" / "install.md").read_text()
    section = manual.split("## A farm of three hosts\n")[1].split("\n## ")[0]
    for block in re.findall(r"```sh\n(.*?)```", section, re.DOTALL):
        script = textwrap.dedent(block)
        yield re.split(", | and ", re.match("# On (.*):", script)[1]), script


def make_network(stack):
    """A namespace for each host, and a fourth with the switch between them."""
    namespaces = {name: f"reprofarm-{os.getpid()}-{name}" for name in [*ADDRESSES, "switch"]}
    for namespace in namespaces.values():
        call("ip", "netns", "add", namespace)
        stack.callback(call, "ip", "netns", "delete", namespace)
    switch = ["ip", "-n", namespaces["switch"], "link"]
    call(*switch, "add", "switch", "up", "type", "bridge")
    for name, address in ADDRESSES.items():
        host = ["ip", "-n", namespaces[name]]
        call(*switch, "add", name, "type", "veth", "peer", "eth0", "netns", namespaces[name])
        call(*switch, "set", name, "master", "switch", "up")
        call(*host, "address", "add", f"{address}/24", "dev", "eth0")
        for interface in ("lo", "eth0"):
            call(*host, "link", "set", interface, "up")
    return namespaces


def ask(hosts, what):
    return json.loads(hosts["head"].shell(f"reprofarm {what} --json {AS_OPERATOR}"))


def connected(hosts):
    devices = ask(hosts, "devices")["devices"]
    return {device["labels"]["node"]: device["id"] for device in devices if device["connected"]}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    root = debian_root("host-root", PACKAGES)
    call("cp", released("*.deb"), folder)
    with contextlib.ExitStack() as stack:
        hosts = {}
        for name, namespace in make_network(stack).items():
            if name in ADDRESSES:
                flags = ["--boot", f"--network-namespace-path=/run/netns/{namespace}"]
                flags += [f"--bind={folder}:/mnt"]
                hosts[name] = Container(root, name, flags, folder / f"{name}.log")
                stack.callback(hosts[name].stop)
        hosts["head"].shell("ssh-keygen -q -t ed25519 -N '' -f /mnt/key")
        names = " ".join(f"'{address} {name}'" for name, address in ADDRESSES.items())
        for name, host in hosts.items():
            host.shell("until [[ -S /run/systemd/private ]]; do sleep 0.1; done")
            host.shell(PREMISES.format(hosts=names) + f"hostname {name}")
            stack.callback(host.shell, f"journalctl >/mnt/{name}.journal")

        for names, script in steps_of_the_manual():
            if "reprofarm devices" in script:  # A reader takes longer to get here.
                wait_for(lambda: len(connected(hosts)) == 2)
            for name in names:
                print(f"{name}$ {script}{hosts[name].shell(script, user='admin')}")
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
