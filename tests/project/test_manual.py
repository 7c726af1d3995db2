"""The examples and links in the README and docs/. tests/deploy runs those that install things."""

import json
import os
import re
import shlex
import socket
import subprocess
import textwrap
import tomllib

import pytest
from harness.binary import BINARY, FAIL, INCOMPLETE, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TASKS = (ROOT / "docs" / "tasks.md").read_text()
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# The stand-ins for hours and for a faulty GPU.
REHEARSAL = {"--soak 1h": "--soak 1s", "--device cuda:0": "--device cpu --inject flip"}


def blocks(text, language):
    return [textwrap.dedent(body) for kind, body in FENCE.findall(text) if kind == language]


def follow(task, folder, farm):
    """Runs a task's commands in one shell, and returns what they print."""
    section = TASKS.split(f"## {task}\n")[1].split("\n## ")[0]
    script = re.sub(
        r" +# exits (\d)", r" && exit 9 || [[ $? == \1 ]]", "".join(blocks(section, "sh"))
    )
    for real, rehearsed in REHEARSAL.items():
        script = script.replace(real, rehearsed)
    variables = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    variables["REPROFARM_CREDENTIALS"] = farm.credentials("operator")[1]
    shell = ["bash", "-e", "-x", "-o", "pipefail", "-c", script]
    result = subprocess.run(
        shell, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_fleets_worked_tasks_end_as_they_say(farm, tmp_path):
    (suite,) = blocks(TASKS, "toml")
    (tmp_path / "fleet.toml").write_text(suite)
    farm.start_agent("node1-gpu0")
    agent = farm.start_agent("node2-gpu0")
    follow("Gate a nightly job", tmp_path, farm)
    assert 'failures="0"' in (tmp_path / "report.xml").read_text()
    assert "PASS" in follow("Qualify a driver upgrade", tmp_path, farm)

    farm.restart_agent(agent, "node2-gpu0", "--inject", "flip")
    farm.run(suite=suite, expect=FAIL)
    assert "inputs: node2-gpu0 is wrong" in follow("Prove a card faulty", tmp_path, farm)
    assert "node2-gpu0" in (tmp_path / "soak.html").read_text()
    assert [device["name"] for device in farm.ask("devices")["devices"]] == ["node1-gpu0"]


@pytest.fixture
def deaf_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page.read_text(), "toml")])
def test_each_suite_and_config_is_accepted(page, farm, tmp_path, deaf_port):
    file = tmp_path / "example.toml"
    for example in blocks(page.read_text(), "toml"):
        # No example may reach a hub or a webhook.
        local = re.sub(r'(?m)^model = "(?!seeded:).*"', 'model = "seeded:tiny"', example)
        file.write_text(re.sub(r"https://[\w.]+", f"http://127.0.0.1:{deaf_port}", local))
        keys = tomllib.loads(example)
        if "webhook" in keys:
            farm.restart_coordinator("--config", file)
        elif "commands" in keys:
            farm.start_agent("configured", "--config", file).terminate()
        else:
            report = farm.run("--timeout", "1ms", suite=file.read_text(), expect=INCOMPLETE)
            assert report["cases"]


def test_each_command_line_has_only_commands_and_flags_that_exist():
    root = json.loads(run("--help-json").stdout)
    scripts = "".join(block for page in PAGES for block in blocks(page.read_text(), "sh"))
    start = r"(?m)(?:^ *(?:sudo |build/)?|\$\(|-- )reprofarm ([^|#\n]+)"
    lines = re.findall(start, scripts.replace("\\\n", ""))
    assert len(lines) > 30
    for line in lines:
        command, words = root, shlex.split(line)
        while command["commands"]:
            word = words.pop(0)
            (command,) = [it for it in command["commands"] if it["name"].split()[-1] == word]
        flags = {word.split("=")[0] for word in words if word.startswith("--")}
        assert flags <= {flag["name"] for flag in command["flags"]}, line


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\(([^):]+)\)", FENCE.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
