"""Prometheus, webhooks and CI jobs: how people learn of a verdict without the page."""

import json
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from xml.etree import ElementTree

import pytest
from harness.binary import BINARY, FAIL, INCOMPLETE, PASS, ROOT, refusal, run, wait_for
from harness.farm import ONE_CASE
from harness.hostile import DEVICE, MARKUP, run_hostile_farm
from harness.network import Receiver, free_port

RULES = ROOT / "deploy" / "prometheus" / "alerts.yml"


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.stop()


def promtool(*arguments, **options):
    program = shutil.which("promtool") or pytest.skip("Prometheus is not installed")
    result = subprocess.run([program, *arguments], capture_output=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_alert_rules_fire_when_no_nightly_result_comes():
    promtool("test", "rules", ROOT / "tests" / "end_to_end" / "operations" / "alerts_test.yml")


def test_a_real_prometheus_scrapes_the_metrics_and_raises_the_alert(farm, tmp_path):
    run_hostile_farm(farm)
    promtool("check", "metrics", input=farm.get("/metrics").body)
    target = {"targets": [f"127.0.0.1:{farm.page_port()}"]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "reprofarm", "static_configs": [target]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    farm.adopt(
        subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"], cwd=tmp_path)
    )

    def series(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return [it["metric"] for it in json.load(answer)["data"]["result"]]
        except OSError:
            return []

    (alert,) = wait_for(lambda: series('ALERTS{alertname="ReprofarmSuiteFailed"}'))
    assert (alert["suite"], alert["alertstate"]) == (MARKUP, "firing")
    assert {it["device"] for it in series("reprofarm_device_findings > 0")} == {DEVICE}
    assert series("sum(reprofarm_devices_connected) == 3")
    assert not series('ALERTS{alertname="ReprofarmNoNightlyResult"}')


def test_a_receiver_that_is_down_at_first_gets_each_message_once(unstarted_farm, receiver):
    farm = unstarted_farm
    config = receiver.config(farm.folder)
    farm.start_coordinator(*config)
    farm.start_agent("a")
    farm.start_agent("b")
    agent = farm.start_agent("c", "--inject", "flip")
    farm.run(suite=ONE_CASE, expect=FAIL)
    farm.run(suite=ONE_CASE, expect=FAIL)
    wait_for(lambda: "webhook:" in farm.log("coordinator"))
    assert "/slack" not in farm.log("coordinator"), "a webhook's path is its secret"
    assert b"reprofarm_webhook_backlog 2\n" in farm.get("/metrics").body

    farm.restart_coordinator(*config)
    receiver.statuses = [500, 429]
    receiver.start()
    farm.restart_agent(agent, "c")
    farm.run(suite=ONE_CASE)
    wait_for(lambda: b"reprofarm_webhook_backlog 0\n" in farm.get("/metrics").body)
    farm.restart_coordinator(*config)
    farm.run("--only", "a", suite=ONE_CASE, expect=INCOMPLETE)
    farm.run("--timeout", "1s", suite="require.devices = 9\n" + ONE_CASE, expect=INCOMPLETE)

    wait_for(lambda: len(receiver.received) >= 6)
    assert [it["kind"] for it in receiver.at("json")] == ["finding", "recovery", "incomplete"]
    found = receiver.at("json")[0]
    assert found["url"] == "https://farm.example/findings/1-1"
    assert found["findings"][0]["devices"] == ["c"]
    assert [it["text"] for it in receiver.at("slack")] == [it["text"] for it in receiver.at("json")]


def test_slack_gets_a_runs_findings_as_one_message_and_no_sooner_than_it_asks(
    unstarted_farm, receiver
):
    farm = unstarted_farm
    receiver.statuses, receiver.retry_after = [429], "2"
    receiver.start()
    farm.start_coordinator(*receiver.config(farm.folder, ["slack"]))
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("c", "--inject", "flip")
    farm.start_agent("d", "--inject", "crash")
    report = farm.run(suite=ONE_CASE, expect=FAIL)
    farm.run(
        "--timeout", "1s", suite="name = 'x'\nselect.no = 'body'\n" + ONE_CASE, expect=INCOMPLETE
    )
    wait_for(lambda: len(receiver.received) == 2)
    *sections, link = [it["text"]["text"] for it in receiver.at("slack")[0]["blocks"]]
    assert len(sections) == len(report["findings"]) == 2
    assert link.startswith("<https://farm.example/runs/1|")
    refused, first, second = (time for _, time in receiver.times)
    assert (first - refused >= 2, second - first >= 1) == (True, True)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[[webhook]]\nurl = 'farm.example'", ':2: "url" must be a whole http'),
        ("[[webhook]]\nurl = 'http://127.0.0.1/'\nformat = 'teams'", ':3: "format" must be'),
        ("[[webhooks]]", 'did you mean "webhook"'),
    ],
)
def test_a_wrong_config_is_refused_with_its_line(tmp_path, config, words):
    (tmp_path / "config.toml").write_text(config)
    where = ["--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    assert words in refusal("coordinator", *where, "--config", tmp_path / "config.toml")


def test_hostile_text_stays_text_in_every_format(unstarted_farm, receiver, tmp_path):
    markdown_it = pytest.importorskip("markdown_it")
    farm = unstarted_farm
    receiver.start()
    farm.start_coordinator(*receiver.config(tmp_path))
    files = ["--junit", tmp_path / "junit.xml", "--markdown", tmp_path / "summary.md"]
    report = run_hostile_farm(farm, *files)
    assert report["run"]["suite"] == MARKUP == farm.api("runs/1")["run"]["suite"]
    assert "\\x1b[31m\\xff\\xfe</pre>" in report["coverage"]["missing"][0]["log"][-1]

    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert junit.find("testsuite").get("name") == MARKUP
    assert all(DEVICE in failure.text for failure in junit.iter("failure"))

    parser = markdown_it.MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = parser.parse((tmp_path / "summary.md").read_text())
    inline = [token for block in blocks for token in block.children or []]
    assert {it.type for it in inline} == {"text", "strong_open", "strong_close", "code_inline"}
    assert {it.tag for it in blocks if it.type == "heading_open"} == {"h2", "h3"}
    assert MARKUP in inline[0].content
    assert any(DEVICE in token.content for token in inline)

    viewer = farm.credentials("viewer")
    shown = run("report", 1, *viewer, expect=FAIL).stdout + run("devices", *viewer).stdout
    shown += "".join(run("explain", it["id"], *viewer).stdout for it in report["findings"])
    shown += farm.log("coordinator") + farm.log("odd")
    assert DEVICE in shown
    assert "\x1b" not in shown

    wait_for(lambda: len(receiver.received) == len(report["findings"]) + 1)
    assert all(MARKUP in event["text"] for event in receiver.at("json"))
    for message in receiver.at("slack"):
        assert "&lt;i&gt;" in message["text"]
        assert "<" not in message["text"] + message["blocks"][0]["text"]["text"]


@pytest.mark.parametrize("server", ["github", "gitlab"])
def test_a_ci_examples_script_gives_the_verdict_and_its_reports(farm, tmp_path, server):
    """The script runs here as the server would run it; no CI server takes part."""
    yaml = pytest.importorskip("yaml")
    example = yaml.safe_load((ROOT / "deploy" / "ci" / f"{server}.yml").read_text())
    credentials = farm.data / "operator.credentials"
    (tmp_path / "suite.toml").write_text(ONE_CASE)
    variables = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "SUITE": "suite.toml"}
    if server == "github":
        _, step, upload = example["jobs"]["nightly"]["steps"]
        script, artifacts = step["run"], [*upload["with"]["path"].split(), "summary"]
        variables |= {"CREDENTIALS": credentials.read_text(), "RUNNER_TEMP": str(tmp_path)}
        variables["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary")
    else:
        job = example["reprofarm"]
        script = "\n".join(job["script"])
        artifacts = [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
        variables["REPROFARM_CREDENTIALS"] = str(credentials)

    farm.start_agent("a")
    for name, flags, verdict in (("b", [], PASS), ("c", ["--inject", "flip"], FAIL)):
        farm.start_agent(name, *flags)
        job = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables, check=False)
        assert job.returncode == verdict
    assert all(re.search("device.+fault", (tmp_path / file).read_text()) for file in artifacts)
