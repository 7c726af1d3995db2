"""Taking devices out of service, and leaving busy ones alone."""

from harness.binary import FAIL, INCOMPLETE, PASS, refusal, run, wait_for
from harness.farm import ONE_CASE, kinds


def device_named(farm, name):
    return next(device for device in farm.ask("devices")["devices"] if device["name"] == name)


def test_only_devices_in_service_are_on_a_roster_and_each_change_is_logged(farm):
    for name in "abc":
        farm.start_agent(name)
    for verb, roster in [
        ("drain", "ab"),
        ("quarantine", "ab"),
        ("return", "abc"),
        ("retire", "ab"),
    ]:
        farm.decide("device", verb, "c")
        assert farm.run(suite=ONE_CASE)["coverage"]["roster"] == list(roster)
    changes = farm.ask("device", "log", "c")["changes"]
    assert [change["state"] for change in changes] == [
        "drained",
        "quarantined",
        "in_service",
        "retired",
    ]
    assert (len(farm.ask("devices")["devices"]), len(farm.ask("devices", "--all")["devices"])) == (
        2,
        3,
    )
    assert "c is retired" in refusal(*farm.run_arguments(ONE_CASE), "--only", "c")
    assert "--reason is required" in refusal("device", "drain", "a", *farm.credentials("operator"))


def test_a_quarantined_device_gives_no_vote_but_can_be_soaked(farm, device):
    farm.start_agent("a")
    farm.start_agent("suspect", device=device)
    farm.decide("device", "quarantine", "suspect")
    farm.run("--only", "a", "--only", "suspect", suite=ONE_CASE, expect=INCOMPLETE)
    suite = "[[gemm]]\nm = 1\nn = 4096\nk = 1024\nseed = 1009\nsoak = '1h'"
    assert (
        farm.run("--only", "suspect", "--soak", "300ms", suite=suite)["coverage"]["executions"] > 1
    )


def test_draining_ends_the_task_in_hand(unstarted_farm):
    farm = unstarted_farm
    farm.start_coordinator("--lease-time", "3s")
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent("stuck", "--inject", "hang")
    process = farm.start_run(ONE_CASE)
    wait_for(lambda: farm.newest_run()["tasks_done"] == 2)
    farm.decide("device", "drain", "stuck")
    assert process.wait() == PASS
    assert farm.ask("report", 1)["coverage"]["not_expected"][0]["reason"] == "it was drained"
    wait_for(lambda: "no longer wanted" in farm.log("stuck"))


def test_devices_lists_those_not_tested_for_some_time(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.run(suite=ONE_CASE)
    farm.start_agent("new")
    assert [it["name"] for it in farm.ask("devices", "--untested-for", "7d")["devices"]] == ["new"]
    assert len(farm.ask("devices", "--untested-for", "1ms")["devices"]) == 3


def test_a_sites_check_holds_work_back(farm, tmp_path):
    farm.start_agent("a")
    farm.start_agent("b")
    farm.start_agent(
        "held", "--check", f'test -e "{tmp_path}/$REPROFARM_DEVICE"', device="cpu:scalar"
    )
    farm.run(suite="require.allow_missing = '34%'\n" + ONE_CASE)
    process = farm.start_run(ONE_CASE)
    wait_for(lambda: farm.newest_run()["waiting_for"] == "held to be free")
    assert device_named(farm, "held")["paused"] == "its site check exited with code 1"
    (tmp_path / "cpu:scalar").touch()
    assert process.wait() == PASS


def test_a_busy_gpu_is_left_alone_or_its_timings_are_marked(farm, gpu):
    farm.start_agent("cpu")
    agent = farm.start_agent("gpu", device=gpu)
    (alone,) = [it for it in farm.run(suite=ONE_CASE)["devices"] if it["name"] == "gpu"]
    assert all(
        alone["conditions"][key] > 0 for key in ("sm_clock_mhz", "celsius", "power_limit_watts")
    )
    assert not alone["conditions"]["shared"]

    flags = [
        "--model",
        "seeded:tiny",
        "--tokens",
        1,
        "--new-tokens",
        100_000,
        "--ignore-eos",
        "--no-cache",
    ]
    farm.spawn("other", "generate", "--device", gpu, *flags)
    wait_for(lambda: "generating" in farm.log("other"))
    report = farm.run("--timeout", "3s", suite=ONE_CASE, expect=INCOMPLETE)
    assert report["coverage"]["missing"][0]["reason"] == "another process is using its GPU"

    farm.restart_agent(agent, "gpu", "--share-gpu", device=gpu)
    cells = farm.run(suite=ONE_CASE)["cases"][0]["cells"]
    assert "shared" in cells[0]["timing"]["marks"]


def test_a_finding_closes_once_a_changed_environment_agrees_again(farm, gpu, monkeypatch):
    farm.start_agent("cpu")
    agent = farm.start_agent("gpu", "--inject", "flip", device=gpu)
    assert kinds(farm.run(suite=ONE_CASE, expect=FAIL)) == {("architecture_divergence", "gpu")}
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    farm.restart_agent(agent, "gpu", device=gpu)
    farm.run(suite=ONE_CASE)
    assert "changed environment" in farm.ask("explain", "1-1")["closed"]["reason"]
    text = run("compare", 1, 2, *farm.credentials("viewer"), expect=FAIL).stdout
    assert "CUDA_LAUNCH_BLOCKING" in text
