"""Nothing leaks by default: not through the page, and not through the file system."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess

import numpy as np
import pytest
from harness.binary import FAIL, ROOT, refusal, run, wait_for
from harness.checkpoints import save
from harness.farm import ONE_CASE, fetch, hold_mid_task
from harness.network import free_port
from harness.programs import SUITE, start

ROUTES = ["/", "/runs", "/runs/1/report.html", "/devices", "/api/v1/overview", "/api/v1/runs/1"]
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://127.0.0.1:{page}; }} }}
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["loopback", "nginx"])
def port(request, farm):
    """Where a browser finds the page."""
    if request.param == "loopback":
        return farm.page_port()
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not nginx:
        pytest.skip("nginx is not installed")
    port = free_port()
    (farm.folder / "nginx.conf").write_text(NGINX.format(port=port, page=farm.page_port()))
    farm.adopt(subprocess.Popen([nginx, "-p", farm.folder, "-c", "nginx.conf", "-e", "stderr"]))
    wait_for(lambda: is_listening(port))
    return port


def sign_in(port, token):
    """The cookie, as a browser sends it back."""
    return fetch(port, f"/?token={token}").headers["Set-Cookie"].split(";")[0]


def test_the_page_and_its_json_need_a_token_wherever_a_request_comes_from(farm, port):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run(suite=ONE_CASE)
    token = farm.secrets("viewer")["token"]
    cookie = sign_in(port, token)
    for route in ROUTES:
        assert fetch(port, route).status == 401
        assert fetch(port, route, Cookie=cookie + "0").status == 401
        assert fetch(port, route, Authorization=f"Bearer {token}").status == 200
        assert fetch(port, route, Cookie=f"another=1; {cookie}").status == 200
    assert fetch(port, "/healthz").status == fetch(port, "/metrics").status == 200


def test_a_link_trades_a_viewers_token_for_a_cookie_until_it_is_revoked(farm, other_farm):
    port, token = farm.page_port(), farm.secrets("viewer")["token"]
    answer = fetch(port, f"/?token={token}")
    assert (answer.status, answer.headers["Location"]) == (303, "/")
    assert answer.headers["Referrer-Policy"] == "no-referrer"
    cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert set(attributes) == {"Path=/", "HttpOnly", "SameSite=Lax"}
    other = sign_in(other_farm.page_port(), other_farm.secrets("viewer")["token"])
    assert cookie.split("=")[0] != other.split("=")[0]
    assert fetch(port, "/", Cookie=f"{other}; {cookie}").status == 200

    for role, status in (("agent", 401), ("operator", 400)):
        refused = fetch(port, f"/?token={farm.secrets(role)['token']}")
        assert (refused.status, refused.headers["Set-Cookie"]) == (status, None)
    farm.decide("token", "revoke", 2)
    assert fetch(port, "/", Cookie=cookie).status == 401
    assert fetch(port, f"/?token={token}").status == 401
    assert token not in farm.log("coordinator")


@pytest.fixture
def no_umask():
    former = os.umask(0)
    yield
    os.umask(former)


def open_to_others(*paths):
    assert paths
    return [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def save_product(folder):
    tensors = {"x": np.ones((1, 2), np.float32), "w": np.ones((3, 2), np.float32)}
    return save(folder / "own.safetensors", tensors)


@pytest.mark.usefixtures("no_umask")
def test_what_a_farm_writes_is_private_in_folders_that_are_not(unstarted_farm, tmp_path):
    farm = unstarted_farm
    out = tmp_path / "out"
    for folder in (farm.data, tmp_path / "a", out, out / "backup"):
        folder.mkdir()
    (out / "report.html").touch()
    farm.start_coordinator()
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("c", "--inject", "flip")
    tensors = save_product(tmp_path)
    files = [
        it for kind in ("html", "junit", "markdown") for it in (f"--{kind}", out / f"report.{kind}")
    ]
    farm.run(*files, "--bundles", out, suite="[[gemm]]\ntensors = 'own.safetensors'", expect=FAIL)
    run("backup", out / "backup", *farm.credentials("operator"))
    run("gemm", tensors, "--device", "cpu", "--out", out / "y")
    model = ["--model", "seeded:tiny", "--tokens", "1", "--new-tokens", 1, "--device", "cpu"]
    run("generate", *model, "--logits-out", out / "logits")

    assert len(list(out.iterdir())) == 7
    assert open_to_others(*out.rglob("*"), *(tmp_path / "a").rglob("*/spool")) == []
    assert open_to_others(*(farm.data / f"farm.db{end}" for end in ("", "-wal", "-shm"))) == []
    assert open_to_others(*(tmp_path / "a").iterdir()) == []
    assert open_to_others(*tmp_path.glob("a/uploads/*")) == []


@pytest.mark.usefixtures("no_umask")
def test_a_spooled_result_is_private(farm):
    _, _, worker = hold_mid_task(farm)
    farm.coordinator.kill()
    os.kill(worker, signal.SIGCONT)
    assert open_to_others(*wait_for(lambda: list(farm.folder.glob("held/*/spool/*.result")))) == []


@pytest.mark.usefixtures("no_umask")
def test_a_programs_outputs_lie_in_private_folders(farm):
    source = "(out / 'y').write_text('y')\n"
    source += "json.dump([it.stat().st_mode for it in [out, *out.parents][:4]], open('modes', 'w'))"
    start(farm, "ab", source)
    farm.run(suite=SUITE)
    assert json.loads((farm.folder / "a" / "modes").read_text()) == [0o40700] * 4


@pytest.mark.usefixtures("no_umask")
def test_what_an_earlier_release_left_open_is_closed_at_the_start(unstarted_farm, tmp_path):
    farm = unstarted_farm
    shutil.unpack_archive(ROOT / "tests" / "data" / "formats" / "1.tar.xz", tmp_path)
    left = [tmp_path / "held" / name for name in ("uploads", "outputs")]
    for folder in left:
        folder.mkdir(exist_ok=True)
    (spool,) = tmp_path.glob("held/*/spool")
    left += [spool, spool.parent, spool / "old.result.refused", left[0] / "tensors"]
    left += [farm.data / name for name in ("farm.db", "farm.db.format-0", "ca.key")]
    for path in left:
        path.touch()
        path.chmod(0o777)
    farm.start_coordinator()
    farm.start_agent("held", device="cpu:scalar")
    assert open_to_others(*left, *farm.data.glob("farm.db*")) == []


def test_a_restored_backup_says_at_its_first_start_what_is_back(farm, tmp_path):
    run("backup", tmp_path / "backup", *farm.credentials("operator"))
    farm.restart_coordinator()
    assert "restored from" not in farm.log("coordinator")

    farm.data = tmp_path / "backup"
    taken = ["--listen", farm.listen, "--http", "127.0.0.1:0"]
    assert farm.listen in refusal("coordinator", "--data", farm.data, *taken)
    farm.restart_coordinator()
    (line,) = [it for it in farm.log("coordinator").splitlines() if "restored from a backup" in it]
    assert "tokens revoked since then" in line
    assert "cards quarantined" in line
    farm.restart_coordinator()
    assert "restored from" not in farm.log("coordinator")
