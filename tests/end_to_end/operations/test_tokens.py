"""Every RPC against every kind of token, and the life of tokens and certificates."""

import json
import subprocess

import pytest
from harness.binary import BAD_INPUT, refusal, run, run_json, wait_for
from harness.farm import ONE_CASE

grpc = pytest.importorskip("grpc")
stock = pytest.importorskip("harness.stock")

VIEWERS = {"GetRun", "GetReport", "ListRuns", "ListDevices", "GetDeviceLog", "CompareRuns"}
VIEWERS |= {"ListApprovals", "ExportBaselines", "ListFindings", "GetFinding"}


def issue(farm, role, name):
    file = farm.folder / f"{name}.credentials"
    return file, farm.decide("token", "issue", file, "--role", role)["id"]


def token_in(file):
    return json.loads(file.read_text())["token"]


def test_each_rpc_takes_only_the_tokens_of_its_role(farm):
    farm.start_agent("a")
    tokens = {role: farm.secrets(role)["token"] for role in ("agent", "viewer", "operator")}
    tokens["device"] = next(farm.folder.glob("a/*/secret")).read_text().strip()
    for role in ("agent", "viewer", "operator"):
        file, number = issue(farm, role, f"revoked-{role}")
        tokens[f"revoked {role}"] = token_in(file)
        farm.decide("token", "revoke", number)
    tokens |= {"none": None, "empty": "", "guessed": "0" * 64}

    client = stock.connect(farm)
    methods = stock.methods_of(client)
    assert len(methods) == 26
    for method in methods:
        allowed = {"Enrol": {"agent"}, "Work": {"device"}}.get(method.name, {"operator"})
        allowed |= {"viewer"} if method.name in VIEWERS else set()
        let_in = {
            name
            for name, token in tokens.items()
            if stock.status_of(client, method, token) != grpc.StatusCode.UNAUTHENTICATED
        }
        assert let_in == allowed, method.name


def test_a_message_past_the_limit_is_refused(farm):
    client = stock.connect(farm)
    upload = client.service.methods_by_name["Upload"]
    status = stock.status_of(client, upload, farm.secrets("operator")["token"], bytes(17 << 20))
    assert status == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        client.call("Upload", hash="A" * 43 + "=", size=2**30 + 1)


def test_revoking_one_token_cuts_off_its_devices_and_no_others(farm):
    farm.start_agent("shared")
    agents, numbers = {}, {}
    for name in ("lost", "kept"):
        file, numbers[name] = issue(farm, "agent", name)
        where = ["--state", farm.folder / name, "--device", "cpu", "--name", name]
        agents[name] = farm.spawn(name, "agent", "--credentials", file, *where)
    wait_for(lambda: len(farm.connected()) == 3)
    farm.decide("token", "revoke", numbers["lost"])
    farm.decide("token", "revoke", numbers["kept"], "--keep-devices")
    assert agents["lost"].wait(timeout=60) == BAD_INPUT
    assert "revoked" in farm.log("lost")

    listed = run("token", "list", *farm.credentials("operator")).stdout
    written = b"".join(file.read_bytes() for file in farm.data.glob("farm.db*"))
    written += (listed + farm.log("coordinator") + farm.log("lost")).encode()
    assert token_in(farm.folder / "lost.credentials").encode() not in written
    farm.restart_coordinator()
    wait_for(lambda: farm.connected() == ["kept", "shared"])


def test_a_revoked_token_of_the_data_folder_is_replaced_at_the_next_start(farm):
    before = farm.secrets("viewer")["token"]
    farm.decide("token", "revoke", 2)
    assert "revoked" in refusal("runs", *farm.credentials("viewer"))
    farm.restart_coordinator()
    assert farm.secrets("viewer")["token"] != before
    assert run_json("runs", *farm.credentials("viewer")) == {"runs": []}


def test_a_sites_certificate_is_renewed_without_a_visit_to_any_node(unstarted_farm, tmp_path):
    def make(name, *flags):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        subprocess.run(["openssl", "req", "-x509", *key, *files, *flags], cwd=tmp_path, check=True)

    def certify(name, host="IP:127.0.0.1"):
        make(name, "-CA", "root.pem", "-CAkey", "root.key", "-addext", f"subjectAltName={host}")
        files = {"certificate": f"{name}.pem", "key": f"{name}.key", "authority": "root.pem"}
        return [part for flag, file in files.items() for part in (f"--{flag}", tmp_path / file)]

    farm = unstarted_farm
    make("root")
    where = ["--data", farm.data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    assert "mismatch" in refusal("coordinator", *where, *certify("wrong", "DNS:other.example"))
    farm.start_coordinator(*certify("first"))
    farm.start_agent("a")
    farm.start_agent("b")
    farm.restart_coordinator(*certify("second"))
    assert farm.run(suite=ONE_CASE)["coverage"]["ran"] == 2
