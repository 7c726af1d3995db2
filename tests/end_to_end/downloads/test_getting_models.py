"""Who downloads what: generate, local, a submitter and an agent, against a fake hub."""

import json

import pytest
from harness.binary import FAIL, generate, refusal, run, run_json
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from harness.hub import FakeHub

WEIGHTS = "model.safetensors"
SUITE = "[[model]]\nmodel = 'org/tiny'\ntokens = [1, 2]\nnew_tokens = 2"
DECODE = ["--tokens", "1,2", "--new-tokens", 2, "--device", "cpu"]


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "published")


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    """A hub with org/tiny. Every process that starts afterwards knows it alone."""
    with FakeHub() as hub:
        hub.add("org/tiny", model)
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        for name, value in hub.env(tmp_path / "home").items():
            monkeypatch.setenv(name, value)
        yield hub


def publish_another(hub, tmp_path, revision="main"):
    folder = write_checkpoint(tmp_path / "another", weights=random_weights(CONFIG, seed=1))
    hub.add("org/tiny", folder, revision)
    return folder


def start_agents(farm, tmp_path, *flags):
    for name in "ab":
        (tmp_path / f"models-{name}").mkdir()
        farm.start_agent(name, "--models", tmp_path / f"models-{name}", *flags)


def test_generate_pulls_once_and_keeps_that_snapshot(hub, model, tmp_path):
    expected = generate(model, [[1]], 2)
    assert generate("org/tiny", [[1]], 2) == expected
    asked = len(hub.requests)
    newer = publish_another(hub, tmp_path)
    assert generate("org/tiny", [[1]], 2) == expected
    assert len(hub.requests) == asked
    run("pull", "org/tiny")
    assert generate("org/tiny", [[1]], 2) == generate(newer, [[1]], 2)


def test_a_revision_is_never_taken_for_another(hub, model, tmp_path):
    other = publish_another(hub, tmp_path, "v2")
    assert generate("org/tiny@v2", [[1]], 2) == generate(other, [[1]], 2)
    assert generate("org/tiny", [[1]], 2) == generate(model, [[1]], 2)
    assert "v3" in refusal("generate", "--model", "org/tiny@v3", *DECODE)


def test_a_cut_download_is_made_whole(hub, model, tmp_path):
    run("pull", "org/tiny")
    (weights,) = (tmp_path / "home").rglob(WEIGHTS)
    weights.resolve().write_bytes(weights.read_bytes()[:-1])
    assert generate("org/tiny", [[1]], 2) == generate(model, [[1]], 2)


def test_a_model_that_is_refused_costs_no_weights(hub, tmp_path):
    hub.add("org/other", write_checkpoint(tmp_path / "other", CONFIG | {"model_type": "falcon"}))
    for _ in range(2):
        assert '"falcon" models are not supported' in refusal(
            "generate", "--model", "org/other", *DECODE
        )
    assert not hub.downloads(WEIGHTS)


def test_local_pulls_what_its_agents_need(hub, tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE)
    assert run_json("local", tmp_path / "suite.toml")["verdict"] == "pass"
    assert len(hub.downloads(WEIGHTS)) == 1


def test_a_submitter_needs_no_weights_and_pins_the_same_case(hub, model, farm, tmp_path):
    for name in "ab":
        farm.start_agent(name, "--models", write_checkpoint(tmp_path / name / "tiny"))
    by_name = farm.run(suite=SUITE)
    assert not hub.downloads(WEIGHTS)
    by_folder = farm.run(suite=SUITE.replace("org/tiny", str(tmp_path / "a" / "tiny")))
    assert by_name["cases"][0]["id"] == by_folder["cases"][0]["id"]


@pytest.mark.parametrize("flags", [[], ["--pull", "other/*"]])
def test_an_agent_downloads_nothing_that_its_flags_do_not_allow(hub, farm, flags, tmp_path):
    start_agents(farm, tmp_path, *flags)
    report = farm.run_incomplete(suite=SUITE)
    assert "allow it with the agent's --pull" in json.dumps(report["coverage"])
    assert not hub.downloads(WEIGHTS)
    assert not list((tmp_path / "models-a").iterdir())


def test_an_agent_pulls_the_submitters_commit_though_the_branch_has_moved(hub, farm, tmp_path):
    run("pull", "org/tiny")
    publish_another(hub, tmp_path)
    start_agents(farm, tmp_path, "--pull", "org/*")
    assert farm.run(suite=SUITE)["coverage"]["ran"] == 2


def test_an_agent_fetches_no_weights_that_are_not_the_submitters(hub, farm, tmp_path):
    write_checkpoint(tmp_path / "mine" / "tiny", weights=random_weights(CONFIG, seed=2))
    start_agents(farm, tmp_path, "--pull", "*")
    report = farm.run_incomplete("--models", tmp_path / "mine", suite=SUITE)
    assert "the hub's org/tiny is not the submitter's" in json.dumps(report["coverage"])
    assert not hub.downloads(WEIGHTS)


def test_an_agent_with_only_an_older_snapshot_is_an_input_mismatch(hub, farm, tmp_path):
    run("pull", "org/tiny", "--models", tmp_path / "old")
    publish_another(hub, tmp_path)
    run("pull", "org/tiny")
    farm.start_agent("fresh")
    farm.start_agent("stale", "--models", tmp_path / "old")
    (finding,) = farm.run(suite=SUITE, expect=FAIL)["findings"]
    assert (finding["kind"], finding["devices"]) == ("input_mismatch", ["stale"])
