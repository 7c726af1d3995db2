"""TLS, tokens, and one holder for each port and folder."""

import json
import socket
import ssl
import stat

import pytest
from harness.binary import INCOMPLETE, refusal, run, run_json
from harness.farm import SMALL_SUITE

ROLES = ["agent", "operator", "viewer"]


def altered(farm, role, **fields):
    file = farm.folder / "altered.credentials"
    file.write_text(json.dumps(farm.secrets(role) | fields))
    return ["--credentials", file]


def test_secrets_are_private_and_neither_stored_nor_logged(farm):
    farm.start_agent("a")
    (secret_file,) = (farm.folder / "a").glob("*/secret")
    for file in [secret_file, farm.data / "ca.key", *farm.data.glob("*.credentials")]:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    written = b"".join(file.read_bytes() for file in farm.data.glob("farm.db*"))
    written += (farm.log("coordinator") + farm.log("a")).encode()
    for secret in [secret_file.read_text().strip(), *(farm.secrets(r)["token"] for r in ROLES)]:
        assert secret.encode() not in written


def test_a_stock_tls_client_accepts_the_certificate_by_ca_pem(farm):
    context = ssl.create_default_context(cafile=farm.data / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])
    host, port = farm.listen.split(":")
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as tls:
        assert tls.selected_alpn_protocol() == "h2"


def test_each_token_has_its_own_role(farm):
    suite = farm.run_arguments(SMALL_SUITE)[1]
    agent = ["agent", "--device", "cpu", "--state", farm.folder / "a"]
    assert "wrong role" in refusal("run", suite, *farm.credentials("viewer"))
    assert "wrong role" in refusal("run", suite, *farm.credentials("agent"))
    assert "wrong role" in refusal("devices", *farm.credentials("agent"))
    assert "wrong role" in refusal(*agent, *farm.credentials("operator"))
    assert run_json("devices", *farm.credentials("operator")) == {"devices": []}
    for command in [["run", suite], ["devices"], ["runs"], ["report", 1], agent]:
        assert "token is unknown" in refusal(*command, *altered(farm, "operator", token="guess"))


def test_another_farms_coordinator_is_not_trusted(farm, other_farm):
    flags = [*farm.credentials("viewer"), "--coordinator", other_farm.listen]
    assert "another farm's" in run("devices", *flags, expect=INCOMPLETE).stderr


def test_the_environment_names_the_credentials_and_proxies_are_ignored(farm, monkeypatch):
    monkeypatch.setenv("REPROFARM_CREDENTIALS", str(farm.data / "viewer.credentials"))
    monkeypatch.setenv("https_proxy", farm.page)
    assert run_json("runs") == {"runs": []}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"token": "a\nb"}, "token: must be printable"),
        ({"authority": "none"}, "authority: must be a PEM certificate"),
        ({"address": "nowhere"}, 'address: "nowhere" is not an address'),
        ({"format": 2}, "format: must be"),
    ],
)
def test_damaged_credentials_are_refused(farm, fields, cause):
    assert f"altered.credentials: {cause}" in refusal("runs", *altered(farm, "viewer", **fields))


def test_a_port_or_folder_has_one_holder(farm, tmp_path):
    def second(data, listen="127.0.0.1:0", http="127.0.0.1:0"):
        return refusal("coordinator", "--data", data, "--listen", listen, "--http", http)

    assert "another coordinator is using this folder" in second(farm.data)
    assert "change --listen" in second(tmp_path / "second", listen=farm.listen)
    assert "change --http" in second(tmp_path / "second", http=farm.listen)
    farm.start_agent("a")
    assert "another agent is using this folder" in refusal(*farm.agent_arguments("a"))
