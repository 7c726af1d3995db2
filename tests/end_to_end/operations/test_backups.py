"""Backups and their restore, and baselines that travel between farms."""

import json
import os
import shutil
import signal
import stat

import pytest
from harness.binary import FAIL, refusal, run, run_json
from harness.farm import ONE_CASE, finish, hold_mid_task, kinds


def test_a_backup_taken_during_a_run_restores_the_farm_and_the_run(farm, tmp_path):
    submitter, _, worker = hold_mid_task(farm)
    secrets = [farm.secrets(role) for role in ("agent", "viewer", "operator")]
    backup = tmp_path / "backups" / "monday"
    run("backup", backup, *farm.credentials("operator"))
    assert {
        stat.S_IMODE(file.stat().st_mode) for file in backup.iterdir() if file.stat().st_size
    } == {0o600}
    assert "is in use" in refusal("backup", backup, *farm.credentials("operator"))

    farm.coordinator.kill()
    farm.coordinator.wait()
    shutil.rmtree(farm.data)
    farm.data = backup
    farm.start_coordinator()
    os.kill(worker, signal.SIGCONT)
    assert finish(submitter)["coverage"]["executions"] == 20
    assert [farm.secrets(role) for role in ("agent", "viewer", "operator")] == secrets
    assert "enrolled" not in farm.log("coordinator")


def test_a_database_of_a_newer_release_is_refused_and_left_alone(farm):
    farm.stop()
    farm.query("PRAGMA user_version = 99")
    before = (farm.data / "farm.db").read_bytes()
    where = ["--data", farm.data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    assert "has format 99" in refusal("coordinator", *where)
    assert (farm.data / "farm.db").read_bytes() == before


def test_another_farms_baselines_judge_a_lone_device(farm, other_farm, tmp_path):
    file = tmp_path / "baselines.json"
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run(suite=ONE_CASE)
    assert "no baseline yet" in refusal("baseline", "export", file, *farm.credentials("viewer"))
    farm.decide("baseline", "approve", 1)
    farm.ask("baseline", "export", file)

    agent = other_farm.start_agent("lone")
    approval = other_farm.decide("baseline", "import", file)
    assert len(approval["cases"]) == 1
    other_farm.run(suite="require.baseline = true\n" + ONE_CASE)
    other_farm.restart_agent(agent, "lone", "--inject", "flip")
    assert kinds(other_farm.run(suite=ONE_CASE, expect=FAIL))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"digest": "12"}, "digest: must be 64 hex digits"),
        ({"case_id": None}, "case_id"),
        ({"digest": "cd" * 32}, "two baselines that differ"),
    ],
)
def test_a_damaged_file_of_baselines_imports_nothing(farm, tmp_path, change, words):
    sound = {"case_id": "ab" * 32, "case": "a case", "group": "", "digest": "ab" * 32}
    file = tmp_path / "baselines.json"
    file.write_text(json.dumps({"format": 1, "baselines": [sound, sound | change]}))
    operator = farm.credentials("operator")
    assert words in refusal("baseline", "import", file, "--reason", "a test", *operator)
    assert run_json("baseline", "list", *operator) == {"approvals": []}
