"""Three hosts, each with its own network and systemd, that follow docs/install.md."""

import contextlib
import json
import os
import re
import textwrap

from harness.binary import ROOT, wait_for

from clusters.containers import Container, debian_root
from clusters.tools import call

ADDRESSES = {"head": "192.0.2.1", "node1": "192.0.2.2", "node2": "192.0.2.3"}
PACKAGES = ["ca-certificates", "dbus", "openssh-server", "python3-jinja2", "sudo", "systemd-sysv"]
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


def ask(hosts, what, **options):
    command = f"reprofarm {what} --json {AS_OPERATOR} 2>/dev/null"
    return json.loads(hosts["head"].shell(command, **options))


def connected(hosts):
    devices = ask(hosts, "devices")["devices"]
    return {device["labels"]["node"]: device["id"] for device in devices if device["connected"]}


@contextlib.contextmanager
def installed_hosts(folder, package):
    """The hosts by name, once they have followed the manual with that .deb. `folder` is /mnt."""
    root = debian_root("host-root", PACKAGES)
    call("cp", package, folder)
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
