"""From a fire drill to its device, its element and its bundle."""

import pytest
from harness.binary import FAIL, PASS, refusal, run, run_json
from harness.farm import ONE_CASE, kinds

MODEL = """
[[model]]
model = "seeded:tiny"
prompts = ["one", "three"]
new_tokens = 3
"""
AIMED = "flip:layer=1,operation=down,position=5,column=17,bit=20"


def save_bundle(farm, finding, folder):
    file = folder / "finding.bundle"
    run("explain", finding["id"], "--bundle", file, *farm.credentials("operator"))
    return file


@pytest.mark.parametrize(
    ("arithmetic", "operation"),
    [("ordered", "down"), ("integer", "down"), ("block", "down"), ("block", "attention")],
)
def test_a_bit_flipped_in_one_layer_is_found_and_replayed(
    farm, device, arithmetic, operation, tmp_path
):
    aimed = AIMED.replace("down", operation)
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", aimed, device=device)
    (finding,) = farm.run(suite=MODEL + f"arithmetic = '{arithmetic}'", expect=FAIL)["findings"]
    assert finding["devices"] == ["faulty"]
    assert finding["recurrences"] == [{"device": "faulty", "wrong": 5, "executions": 5}]

    found = farm.ask("explain", finding["id"])["explanation"]
    assert (found["ruling"], found["suspect"]["device"]) == ("suspect_is_wrong", "faulty")
    assert (found["sequence"], found["step"], found["layer"], found["operation"]) == (
        2,
        2,
        1,
        operation,
    )
    (element,) = found["elements"]
    assert (element["row"], element["column"]) == (5, 17)
    assert (element["xor_mask"], element["ulps"]) == ("00100000", 2**20)
    assert element["reference"] == element["peer"] != element["suspect"]
    if "cuda" in device:
        assert all(found["suspect"]["card"][key] for key in ("uuid", "pci_address", "vbios"))

    bundle = save_bundle(farm, finding, tmp_path)
    farm.stop()
    replay = ["replay", bundle, "--device", device]
    assert run_json(*replay, "--until-fail", "--for", "200ms")["launches"] > 1
    assert "element 5, 17 is" in run_json(*replay, "--inject", aimed, expect=FAIL)["fault"]
    rare = ["--inject", aimed.replace("flip", "intermittent")]
    assert "PASS" in run(*replay, *rare).stdout
    assert "FAIL: in launch 2" in run(*replay, *rare, "--until-fail", expect=FAIL).stdout


@pytest.mark.parametrize(
    ("shape", "arithmetic", "layer", "operation"),
    [
        ("tiny-qwen3-moe", "block", 1, "experts_down"),
        ("tiny-gpt-oss", "integer", 1, "routing"),
        ("tiny-qwen3.5-moe", "ordered", 0, "delta_rule"),
        ("tiny-qwen3.5", "ordered", 0, "convolution"),
    ],
)
def test_a_flip_in_experts_or_in_a_delta_layer_is_found_and_replayed(
    farm, device, shape, arithmetic, layer, operation, tmp_path
):
    aimed = f"flip:layer={layer},operation={operation},position=5,column=1,bit=20"
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", aimed, device=device)
    suite = MODEL.replace("tiny", shape) + f"arithmetic = '{arithmetic}'"
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    found = farm.ask("explain", finding["id"])["explanation"]
    assert (found["ruling"], found["suspect"]["device"]) == ("suspect_is_wrong", "faulty")
    assert (found["layer"], found["operation"]) == (layer, operation)
    assert [(element["row"], element["column"]) for element in found["elements"]] == [(5, 1)]

    replay = ["replay", save_bundle(farm, finding, tmp_path), "--device", device]
    farm.stop()
    assert run_json(*replay, "--until-fail", "--for", "100ms")["launches"] > 1
    assert "element 5, 1 is" in run_json(*replay, "--inject", aimed, expect=FAIL)["fault"]


@pytest.mark.parametrize("arithmetic", ["ordered", "block"])
@pytest.mark.parametrize("operation", ["attention", "rope", "attention_norm", "activation"])
def test_other_operations_are_explained_on_a_gpu(farm, gpu, operation, arithmetic, tmp_path):
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", AIMED.replace("down", operation), device=gpu)
    suite = MODEL + f"arithmetic = '{arithmetic}'"
    (finding,) = farm.run("--bundles", tmp_path, suite=suite, expect=FAIL)["findings"]
    assert (finding["devices"], finding["explanation"]["operation"]) == (["faulty"], operation)
    run("replay", tmp_path / f"{finding['id']}.bundle", "--device", gpu, expect=PASS)


@pytest.mark.parametrize(
    ("drill", "kind"),
    [
        (["flip"], "device_fault"),
        (["intermittent"], "unstable"),
        (["crash"], "device_error"),
        (["hang", "--task-timeout", "500ms"], "device_error"),
        (["slow"], "slow_device"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
@pytest.mark.parametrize("back_end", ["cpu", "cpu:scalar"])
def test_each_drill_names_its_devices_when_they_are_the_majority(farm, back_end, drill, kind):
    farm.start_agent("healthy", device=back_end)
    for name in ("x", "y"):
        farm.start_agent(name, "--inject", *drill, device=back_end)
    suite = ONE_CASE.replace("m = 2", "m = [2, 3]") + "repeats = 2"
    report = farm.run(suite=suite, expect=PASS if kind == "slow_device" else FAIL)
    assert {finding["kind"] for finding in report["findings"]} == {kind}
    assert sorted(name for it in report["findings"] for name in it["devices"]) == ["x", "y"]


def test_the_scalar_agent_is_blamed_when_it_is_the_faulty_one(farm):
    farm.start_agent("fast")
    farm.start_agent("scalar", "--inject", "flip", device="cpu:scalar")
    report = farm.run(expect=FAIL)
    assert kinds(report) == {("architecture_divergence", "scalar")}
    assert "recomputation is against scalar" in report["findings"][0]["summary"]


def test_a_lone_device_is_slow_beside_its_own_past_and_a_suite_can_gate_on_that(farm):
    suite = "fail_on = ['slow_device']\n[[gemm]]\nm = 1\nn = 4096\nk = 1024\nseed = 1009"
    agent = farm.start_agent("lone")
    farm.run(suite=suite)
    farm.restart_agent(agent, "lone", "--inject", "slow")
    assert kinds(farm.run(suite=suite, expect=FAIL)) == {("slow_device", "lone")}


def test_a_kept_output_explains_a_lone_unstable_device(farm, device):
    farm.start_agent("flaky", "--inject", "intermittent", device=device)
    (finding,) = farm.run(suite=ONE_CASE + "repeats = 2", expect=FAIL)["findings"]
    found = finding["explanation"]
    assert (found["ruling"], found["tries"], found["differing_elements"]) == (
        "suspect_is_wrong",
        0,
        2,
    )


def test_a_vendors_own_divergence_is_explained_to_its_first_product(farm, device):
    farm.start_agent("a", device=device)
    suite = MODEL + "arithmetic = 'vendor-fp32'\nagree = 'everywhere'\nbatch = [1, 2]"
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    found = finding["explanation"]
    assert (finding["kind"], found["state"], found["ruling"]) == (
        "variation_divergence",
        "explained",
        "undecided",
    )
    assert found["operation"] in {"qkv", "attention_out", "up", "down", "logits"}
    assert "promises no particular bits" in found["summary"]


def test_a_bad_bundle_or_finding_is_refused(farm, tmp_path):
    farm.start_agent("flaky", "--inject", "intermittent")
    (finding,) = farm.run(suite=ONE_CASE + "repeats = 2", expect=FAIL)["findings"]
    file = save_bundle(farm, finding, tmp_path)
    sound = file.read_bytes()
    for cause, contents in {
        "is not a bundle": b"",
        "damaged or cut short": sound[:-1],
        "a format that this release does not know": sound.replace(b"bundle 1", b"bundle 2"),
    }.items():
        file.write_bytes(contents)
        assert cause in refusal("replay", file, "--device", "cpu")
    viewer = farm.credentials("viewer")
    assert "wrong role" in refusal("explain", finding["id"], "--bundle", file, *viewer)
    assert 'there is no finding "9-9"' in refusal("explain", "9-9", *viewer)
    assert "aim a flip like this" in refusal(
        "replay", file, "--device", "cpu", "--inject", "flip:bit=32"
    )
