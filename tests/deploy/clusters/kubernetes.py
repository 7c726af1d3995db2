"""A real control plane whose nodes have no kubelet. `start_pod` does a kubelet's part by hand."""

import base64
import json
import os
import re
import secrets

from harness.binary import BINARY, ROOT, wait_for

from clusters.sandbox import Sandbox
from clusters.tools import require

CHART = ROOT / "deploy" / "kubernetes"
GPUS = {"plain": 0, "gpu1": 1, "gpu2": 1}
CONTROLLERS = "daemonset,statefulset,job,garbagecollector,persistentvolume-binder,serviceaccount"


def described(kind, name, labels=None, **parts):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **parts}


def node(name, gpus):
    labels = {"kubernetes.io/hostname": name, "pool": "gpu" if gpus else "plain"}
    capacity = {"cpu": "8", "memory": "32Gi", "pods": "100", "nvidia.com/gpu": str(gpus)}
    taints = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}] if gpus else []
    return described("Node", name, labels, spec={"taints": taints}, status={"capacity": capacity})


class Kubernetes(Sandbox):
    def __init__(self, folder):
        require("etcd", "kube-apiserver", "kubectl", "helm", "bwrap", "setpriv", "openssl")
        super().__init__(folder, {"KUBECONFIG": f"{folder}/kubeconfig", "HOME": str(folder)})

    def boot(self):
        token = secrets.token_hex()
        (self.folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        self.call("openssl", "genrsa", "-out", "accounts.key", "2048")
        self.start("etcd", "etcd", "--data-dir=etcd")
        self.start(
            "apiserver",
            "kube-apiserver",
            *["--etcd-servers=http://127.0.0.1:2379", "--cert-dir=.", "--token-auth-file=tokens"],
            *["--bind-address=127.0.0.1", "--advertise-address=192.0.2.1"],
            *["--service-cluster-ip-range=10.96.0.0/24", "--service-account-issuer=test"],
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        wait_for((self.folder / "apiserver.crt").exists)
        server = ["--server=https://127.0.0.1:6443", "--certificate-authority=apiserver.crt"]
        self.kubectl("config", "set-cluster", "test", *server)
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        context = ["--cluster=test", "--user=admin", "--namespace=reprofarm"]
        self.kubectl("config", "set-context", "test", *context)
        self.kubectl("config", "use-context", "test")
        wait_for(lambda: self.succeeds("kubectl", "get", "--raw=/readyz"), seconds=300)
        common = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self.start("scheduler", "kube-scheduler", *common)
        self.start("manager", "kube-controller-manager", f"--controllers={CONTROLLERS}", *common)

        disk = {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"]}
        for item in [
            described(
                "Namespace", "reprofarm", {"pod-security.kubernetes.io/enforce": "restricted"}
            ),
            described("PersistentVolume", "disk", spec={**disk, "hostPath": {"path": "/unused"}}),
            *(node(name, gpus) for name, gpus in GPUS.items()),
        ]:
            self.kubectl("create", "--filename=-", input=json.dumps(item))

    def kubectl(self, *arguments, **options):
        return self.call("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def install(self, *values, **options):
        """Installs the chart, or upgrades it."""
        values = ["--set=image.repository=reprofarm", *values]
        return self.call("helm", "upgrade", "--install", "reprofarm", CHART, *values, **options)

    def pods(self, component, count, selector=""):
        """Waits until the scheduler has placed so many."""

        def placed():
            pods = self.get("pods", f"--selector=app.kubernetes.io/component={component}{selector}")
            found = [pod for pod in pods["items"] if "nodeName" in pod["spec"]]
            return len(found) == count and sorted(found, key=lambda pod: pod["spec"]["nodeName"])

        return wait_for(placed, seconds=120)

    def volume_folder(self, pod, volume):
        """A claim's outlives its pod."""
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        return self.folder / "volumes" / (claim or f"{pod['metadata']['uid']}-{volume['name']}")

    def _fill_volume(self, pod, volume):
        files, mode = {}, 0o644
        if secret := volume.get("secret"):
            data = self.get("secret", secret["secretName"])["data"]
            files = {name: base64.b64decode(text).decode() for name, text in data.items()}
            mode = secret["defaultMode"]
        elif "configMap" in volume:
            files = self.get("configmap", volume["configMap"]["name"])["data"]
        folder = self.volume_folder(pod, volume)
        folder.mkdir(parents=True, exist_ok=True)
        # As a kubelet does, so that it can change all files at once.
        for name, text in files.items():
            (folder / "..data").mkdir(exist_ok=True)
            (folder / "..data" / name).write_text(text)
            (folder / "..data" / name).chmod(mode)
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(f"..data/{name}")
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, -1, pod["spec"]["securityContext"]["fsGroup"])
        folder.chmod(0o2775)
        return folder

    def _container(self, pod, command):
        """The command, under the pod's user, variables and volumes, in a read-only root."""
        spec = pod["spec"]
        (container,) = spec["containers"]
        services = [it["metadata"]["name"] for it in self.get("services")["items"]]
        names = " ".join(f"{name}.reprofarm.svc" for name in services)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost {names}\n")
        words = ["bwrap", "--unshare-pid", "--as-pid-1", "--clearenv", "--proc", "/proc"]
        words += ["--dev", "/dev", "--setenv", "PATH", "/opt:/usr/bin", "--chdir", "/"]
        words += ["--unshare-uts", "--hostname", pod["metadata"]["name"]]
        for folder in ["/etc", "/opt", "/var", "/var/lib"]:
            words += ["--dir", folder]
        for source in ["/usr", "/lib", "/lib64", "/sys"]:
            words += ["--ro-bind-try", source, source]
        words += ["--ro-bind", BINARY, "/opt/reprofarm", "--ro-bind", "hosts", "/etc/hosts"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            folder = self._fill_volume(pod, volumes[mount["name"]])
            words += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                folder,
                mount["mountPath"],
            ]
        variables = {}
        for variable in container["env"]:
            if "valueFrom" in variable:
                assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
            variables[variable["name"]] = variable.get("value", spec["nodeName"])
            words += ["--setenv", variable["name"], variables[variable["name"]]]
        user = spec["securityContext"]
        words += ["--remount-ro", "/", "setpriv", "--clear-groups", "--no-new-privs"]
        words += [f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"]
        return words + [re.sub(r"\$\((\w+)\)", lambda it: variables[it[1]], w) for w in command]

    def start_pod(self, pod):
        (container,) = pod["spec"]["containers"]
        command = self._container(pod, container["command"] + container["args"])
        self.start(pod["metadata"]["name"], *command)

    def execute(self, pod, *command):
        """Like `kubectl exec`."""
        return self.call(*self._container(pod, command))

    def wait_for_pod(self, pod):
        """Its exit code, which the control plane is told too."""
        name = pod["metadata"]["name"]
        code = self.wait(name)
        print(f"pod {name} exited {code}:", *self.log(name).splitlines()[-1:])
        status = json.dumps({"status": {"phase": "Failed" if code else "Succeeded"}})
        self.kubectl("patch", "pod", name, "--subresource=status", f"--patch={status}")
        return code

    def delete_pod(self, pod):
        assert self.stop(pod["metadata"]["name"], wrappers=1) == 0
        self.kubectl("delete", "pod", pod["metadata"]["name"], "--force")
