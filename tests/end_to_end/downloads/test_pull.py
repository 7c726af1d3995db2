"""`reprofarm pull`, against a hub on loopback."""

import base64
import fcntl
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness.binary import INCOMPLETE, command, generate, refusal, run, run_json, wait_for
from harness.checkpoints import CONFIG, random_weights, save, write_checkpoint
from harness.hub import FakeHub, etag, make_certificate, needs_localhost, start_proxy

NAME = "org/name"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"


@pytest.fixture
def source(tmp_path):
    folder = write_checkpoint(tmp_path / "source")
    (folder / "tokenizer.json").write_text('{"model": {}}')
    return folder


@pytest.fixture
def hub(source):
    with FakeHub() as hub:
        hub.add(NAME, source)
        yield hub


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def env(hub, home):
    return hub.env(home)


@pytest.fixture
def blob(source, home):
    """Where the weights belong."""
    return home / "hub/models--org--name/blobs" / etag(WEIGHTS, (source / WEIGHTS).read_bytes())


def contents(folder):
    paths = [path for path in Path(folder).rglob("*") if not path.is_dir()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def pull(env, name=NAME):
    return run_json("pull", name, env=env)


def failure(env):
    return run("pull", NAME, env=env, expect=INCOMPLETE).stderr


def start_pull(env):
    return subprocess.Popen(command("pull", NAME, "--json"), env=env, stdout=subprocess.PIPE)


def result_of(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return json.loads(output)


def ranges(hub):
    return [request.headers.get("Range") for request in hub.downloads(WEIGHTS)]


def shard(source, names=("model-1.safetensors", "more/model 2.safetensors")):
    (source / WEIGHTS).unlink()
    weights = random_weights(CONFIG)
    files = {tensor: names[number % 2] for number, tensor in enumerate(weights)}
    for name in names:
        (source / name).parent.mkdir(exist_ok=True)
        save(source / name, {key: weights[key] for key in files if files[key] == name}, "BF16")
    (source / INDEX).write_text(json.dumps({"weight_map": files}))


def python(env, code):
    arguments = [sys.executable, "-c", f"import huggingface_hub as hf; {code}"]
    result = subprocess.run(arguments, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("redirects", [True, False])
def test_it_fetches_what_reprofarm_reads_once(hub, env, source, blob, redirects):
    wanted = contents(source)
    for name in ("README.md", "pytorch_model.bin", "consolidated.safetensors", INDEX):
        (source / name).write_text("not needed")
    commit = hub.add(NAME, source)
    hub.redirects = redirects
    folder = blob.parents[1] / "snapshots" / commit
    first = pull(env)
    size = sum(map(len, wanted.values()))
    assert first == {
        "model": NAME,
        "commit": commit,
        "folder": str(folder),
        "downloaded_bytes": size,
    }
    assert contents(folder) == wanted
    assert (folder / WEIGHTS).readlink() == Path("../../blobs", blob.name)
    assert len(contents(blob.parent)) == len(wanted)
    assert pull(env) == first | {"downloaded_bytes": 0}


def test_shards_arrive_and_compute_the_same(hub, env, source):
    expected = generate(source, [[1, 2, 3]], 2)
    shard(source)
    hub.add(NAME, source)
    folder = pull(env)["folder"]
    assert contents(folder) == contents(source)
    assert generate(folder, [[1, 2, 3]], 2) == expected


def test_a_revision_is_a_branch_or_a_commit(hub, env, source, blob):
    main = pull(env)["commit"]
    (source / "generation_config.json").write_text("{}")
    proposal = hub.add(NAME, source, revision="refs/pr/1")
    pulled = pull(env, f"{NAME}@refs/pr/1")
    assert (pulled["commit"], pulled["downloaded_bytes"]) == (proposal, 2)
    assert pull(env, f"{NAME}@{main}")["commit"] == main
    refs = contents(blob.parents[1] / "refs")
    assert refs == {"main": main.encode(), "refs/pr/1": proposal.encode()}


def test_the_cache_can_be_named(env, tmp_path, home):
    printed = run("pull", NAME, "--models", "models", env=env, cwd=tmp_path).stdout
    assert printed.startswith(f"{tmp_path}/models/models--org--name/snapshots/")
    assert not (home / "hub").exists()


def test_huggingface_hub_reads_our_cache_offline(env):
    folder = pull(env)["folder"]
    code = f"""
assert not hf.scan_cache_dir().warnings
assert hf.try_to_load_from_cache('{NAME}', 'generation_config.json') is hf._CACHED_NO_EXIST
print(hf.hf_hub_download('{NAME}', '{WEIGHTS}'), hf.snapshot_download('{NAME}'))"""
    assert python(env | {"HF_HUB_OFFLINE": "1"}, code) == f"{folder}/{WEIGHTS} {folder}"


@pytest.mark.parametrize("no_links", ["0", "1"])
def test_we_read_the_cache_of_huggingface_hub(env, source, no_links):
    code = f"[hf.hf_hub_download('{NAME}', name) for name in {list(contents(source))}]"
    python(env | {"HF_HUB_DISABLE_SYMLINKS": no_links}, code)
    offline = pull(env | {"HF_HUB_OFFLINE": "1"})
    assert contents(offline["folder"]) == contents(source)
    assert pull(env) == offline | {"downloaded_bytes": 0}


def test_offline_it_asks_nobody_and_still_verifies(hub, env, blob):
    offline = env | {"HF_HUB_OFFLINE": "true"}
    assert "unset HF_HUB_OFFLINE" in refusal("pull", NAME, env=offline)
    assert hub.requests == []
    online = pull(env)
    hub.requests.clear()
    assert pull(offline) == online | {"downloaded_bytes": 0}
    blob.write_bytes(blob.read_bytes()[::-1])
    assert "does not match its hash" in refusal("pull", NAME, env=offline)
    blob.unlink()
    assert f"lacks the weights of {NAME}" in refusal("pull", NAME, env=offline)
    assert hub.requests == []


def test_eight_pulls_at_once_download_each_file_once(hub, env, source):
    hub.faults[WEIGHTS] = ["cut"]  # The pause keeps the others waiting.
    results = [result_of(process) for process in [start_pull(env) for _ in range(8)]]
    size = sum(map(len, contents(source).values()))
    assert sum(result["downloaded_bytes"] for result in results) == size
    assert contents(results[0]["folder"]) == contents(source)


def test_it_waits_for_the_holder_of_a_lock(hub, env, source, home, blob):
    lock = home / "hub/.locks/models--org--name" / f"{blob.name}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = start_pull(env)
        wait_for(lambda: any(request.path.endswith(WEIGHTS) for request in hub.requests))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        blob.write_bytes((source / WEIGHTS).read_bytes())
    assert contents(result_of(process)["folder"]) == contents(source)
    assert hub.downloads(WEIGHTS) == []


@pytest.mark.parametrize(
    ("faults", "resumed"),
    [
        (["cut", "cut"], [False, True, True]),
        (["stall"], [False, True]),
        (["cut", "whole"], [False, True]),
        (["corrupt"], [False, False]),
        ([503, 403], [False, False, False]),
        (["chunked"], [False]),
    ],
    ids=str,
)
def test_a_download_survives(hub, env, source, faults, resumed):
    hub.faults[WEIGHTS] = list(faults)
    assert contents(pull(env | {"HF_HUB_DOWNLOAD_TIMEOUT": "1"})["folder"]) == contents(source)
    assert [asked is not None for asked in ranges(hub)] == resumed


def test_a_killed_pull_is_continued(hub, env, source, blob):
    size = (source / WEIGHTS).stat().st_size
    part = blob.with_suffix(".incomplete")
    hub.faults[WEIGHTS] = ["stall"]
    with start_pull(env) as process:
        wait_for(lambda: part.exists() and part.stat().st_size == size // 2)
        process.kill()
    assert not blob.exists()
    assert not (blob.parents[1] / "refs").exists()
    pulled = pull(env)
    assert pulled["downloaded_bytes"] == size - size // 2
    assert contents(pulled["folder"]) == contents(source)


@pytest.mark.parametrize(("length", "asked"), [(100, ["bytes=100-", None]), (10**6, [None])])
def test_a_corrupt_part_is_thrown_away(hub, env, source, blob, length, asked):
    blob.parent.mkdir(parents=True)
    blob.with_suffix(".incomplete").write_bytes(b"x" * length)
    assert contents(pull(env)["folder"]) == contents(source)
    assert ranges(hub) == asked


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_damaged_blob_is_replaced(env, source, name):
    path = Path(pull(env)["folder"], name)
    path.write_bytes(path.read_bytes()[::-1])
    assert pull(env)["downloaded_bytes"] == (source / name).stat().st_size
    assert contents(path.parent) == contents(source)


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_wrong_bytes_never_get_a_name(hub, env, source, blob, name):
    hub.faults[name] = ["corrupt"] * 9
    assert f"{name} from {hub.url} does not match its hash" in failure(env)
    assert not list(blob.parent.glob(etag(name, (source / name).read_bytes()) + "*"))
    assert not list(blob.parents[1].glob(f"snapshots/*/{name}"))


def test_a_full_disk_is_reported_before_the_weights(hub, env, source):
    shard(source, ("a.safetensors", "b.safetensors"))
    hub.add(NAME, source)
    hub.lies["b.safetensors"] = {"X-Linked-Size": 2**44}
    assert "make room" in refusal("pull", NAME, env=env)
    assert hub.downloads("a.safetensors") == []


def test_an_unsupported_model_is_refused_before_the_weights(hub, env, source):
    (source / "config.json").write_text(json.dumps(CONFIG | {"model_type": "mamba"}))
    hub.add(NAME, source)
    assert "mamba" in refusal("pull", NAME, env=env)
    assert hub.downloads(WEIGHTS) == []


def test_what_is_missing_is_explained(hub, env, source):
    assert "is not a hub name" in refusal("pull", "../name", env=env)
    assert "org/other does not exist" in refusal("pull", "org/other", env=env)
    assert 'has no revision "v9"' in refusal("pull", f"{NAME}@v9", env=env)
    shard(source)
    for name, message in [
        ("model-1.safetensors", f"lacks model-1.safetensors, which {INDEX} names"),
        (INDEX, "has no safetensors weights"),
        ("config.json", "has no config.json"),
    ]:
        (source / name).unlink()
        hub.add(NAME, source)
        assert message in refusal("pull", NAME, env=env)


def test_an_unreachable_hub_is_explained(home):
    with FakeHub() as hub:
        env = hub.env(home)
    assert f"{hub.url}: cannot connect: Connection refused; check the network" in failure(env)
    assert not home.exists()
    assert "HF_ENDPOINT must be" in refusal("pull", NAME, env=env | {"HF_ENDPOINT": "localhost"})


@pytest.mark.parametrize(("access", "message"), [("gated", "is gated"), ("private", "is private")])
def test_a_token_opens_a_repository_and_stays_with_the_hub(hub, env, source, access, message):
    hub.add(NAME, source, access=access)
    refused = refusal("pull", NAME, env=env)
    assert message in refused
    assert "set HF_TOKEN" in refused
    hub.requests.clear()
    pull(env | {"HF_TOKEN": hub.token})
    sent = {(request.server, request.headers.get("Authorization")) for request in hub.requests}
    assert sent == {("hub", f"Bearer {hub.token}"), ("storage", None)}


def test_the_token_comes_from_the_login_and_is_never_shown(hub, env, source, home):
    hub.add(NAME, source, access="gated")
    home.mkdir()
    (home / "token").write_text(hub.token + "\n")
    assert contents(pull(env)["folder"]) == contents(source)
    for token in ("hf_secret", "hf_secret\r\nX: y"):
        message = refusal("pull", NAME, env=env | {"HF_TOKEN": token})
        assert "the token in HF_TOKEN" in message
        assert "secret" not in message
    hub.lies[WEIGHTS] = {"X-Linked-Etag": hub.token}
    assert hub.token not in refusal("pull", NAME, env=env)


@pytest.mark.parametrize("header", ["X-Repo-Commit", "X-Linked-Etag", "X-Linked-Size"])
def test_a_header_cannot_name_a_path(hub, env, home, header):
    hub.lies["config.json"] = {header: "../../../outside"}
    assert "cannot be verified" in refusal("pull", NAME, env=env)
    assert not home.exists()


def test_an_index_cannot_name_a_path(hub, env, source, tmp_path):
    (source / WEIGHTS).unlink()
    for name, message in [
        ("../a.safetensors", "outside the model's folder"),
        (f"{tmp_path}/a.safetensors", "outside the model's folder"),
        ("a\0.safetensors", "holds a NUL"),
        ("pytorch_model.bin", "not a safetensors file"),
    ]:
        (source / INDEX).write_text(json.dumps({"weight_map": {"x": name}}))
        hub.add(NAME, source)
        assert message in refusal("pull", NAME, env=env)


@needs_localhost
def test_https_needs_a_trusted_certificate(source, home, tmp_path):
    certificate = make_certificate(tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    with FakeHub(certificate, certificate) as hub:
        hub.add(NAME, source)
        assert "certificate is not trusted" in refusal("pull", NAME, env=hub.env(home))
        assert "SSL_CERT_FILE: " in refusal("pull", NAME, env=hub.env(home, SSL_CERT_FILE="none"))
        assert hub.requests == []
        hub.faults[WEIGHTS] = ["cut"]
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"):
            trusted = {name: tmp_path if name.endswith("DIR") else certificate[0]}
            assert contents(pull(hub.env(home / name, **trusted))["folder"]) == contents(source)
        assert set(hub.front.names_asked_for) == {"localhost"}


@needs_localhost
def test_https_needs_a_certificate_for_the_host(home, tmp_path):
    certificate = make_certificate(tmp_path, "other.test")
    with FakeHub(certificate) as hub:
        env = hub.env(home, SSL_CERT_FILE=certificate[0])
        assert "hostname mismatch" in refusal("pull", NAME, env=env)
        env["HF_ENDPOINT"] = hub.url.replace("localhost", "127.0.0.1")
        assert "IP address mismatch" in refusal("pull", NAME, env=env)
        assert hub.requests == []


@needs_localhost
def test_neither_the_token_nor_a_hash_travels_over_http(source, home, tmp_path):
    certificate = make_certificate(tmp_path)
    with FakeHub(certificate) as hub:
        hub.add(NAME, source, access="private")
        env = hub.env(home, SSL_CERT_FILE=certificate[0], HF_TOKEN=hub.token)
        pull(env)
        assert [request.headers.get("Authorization") for request in hub.downloads(WEIGHTS)] == [
            None
        ]
        hub.lies[WEIGHTS] = {"X-Linked-Etag": None}
        assert "cannot be trusted without https" in refusal("pull", NAME, env=env)


@needs_localhost
def test_proxies_are_used_unless_the_host_is_exempt(source, home, tmp_path):
    certificate = make_certificate(tmp_path)
    with FakeHub(certificate) as hub, start_proxy() as proxy:
        hub.add(NAME, source)
        address = proxy.url.replace("//", "//me:p%40ss@")
        for exempt, methods in [
            ("host,10.0.0.0/8", {"CONNECT", "GET"}),
            ("other.test, .localhost", {"GET"}),
            ("127.0.0.0/9", {"CONNECT"}),
            ("*", set()),
        ]:
            proxy.requests.clear()
            proxies = {"https_proxy": address, "http_proxy": address, "no_proxy": exempt}
            env = hub.env(home / str(len(exempt)), SSL_CERT_FILE=certificate[0], **proxies)
            assert contents(pull(env)["folder"]) == contents(source)
            assert {request.method for request in proxy.requests} == methods
            for request in proxy.requests:
                basic = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
                assert request.headers["Proxy-Authorization"] == basic
        assert not any(
            "Proxy-Authorization" in r.headers for r in hub.requests if r.server == "hub"
        )


def test_it_waits_out_the_hubs_rate_limit_and_asks_no_more_meanwhile(hub, env):
    hub.limited_until = time.monotonic() + 3
    pull(env)
    asked = [it.path for it in hub.requests if it.method == "HEAD"]
    assert asked.count(f"/{NAME}/resolve/main/config.json") <= 2


def test_an_expired_login_is_named_with_what_to_use_in_its_place(hub, env, home, monkeypatch):
    expired = 401, {"X-Error-Code": "RepoNotFound", "X-Error-Message": "The token has expired"}
    monkeypatch.setattr(hub, "_refusal", lambda *_: expired)
    home.mkdir()
    (home / "token").write_text("hf_oauth_old")
    message = refusal("pull", NAME, env=env)
    assert f"rejects the token in {home}/token (The token has expired)" in message
    assert f"set HF_TOKEN to an access token from {hub.url}/settings/tokens" in message
