"""The `tensor-*` arithmetics, emulated and on a real GPU, and exact values."""

import numpy as np
import pytest
from harness.binary import FAIL, INCOMPLETE, generate, refusal, run, run_json
from harness.checkpoints import save
from harness.farm import kinds
from oracle.tensor_cores import FORMATS, dot
from safetensors.numpy import load_file

PRODUCT = "[[gemm]]\nm = 3\nn = 20\nk = 100\nweights = 'f32'\n"
MODEL = "[[model]]\nmodel = 'seeded:tiny'\nprompts = ['one', 'three']\nnew_tokens = 3\n"
FP8 = ("e4m3", "e5m2")


@pytest.fixture
def operands(tmp_path):
    return save(tmp_path / "in.safetensors", {it: np.ones((2, 8), np.float32) for it in "xw"})


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [
        (architecture, kind)
        for architecture in ("sm_80", "sm_89", "sm_90", "sm_100", "sm_120")
        for kind in FORMATS
        if architecture != "sm_80" or kind not in FP8
    ],
)
def test_an_emulated_product_follows_the_written_rule(architecture, kind, tmp_path):
    random = np.random.default_rng(1)
    least = FORMATS[kind].least_exponent
    # Rows of ordinary, subnormal and tiny values, with zeros among them.
    scales = np.exp2([[0], [least], [least / 2 - 3]]) * (random.random((2, 3, 75)) > 0.2)
    x, w = (random.standard_normal((2, 3, 75)) * scales).astype(np.float32)
    bias = np.float32([1.7, 0, 1e-41])
    file, out = save(tmp_path / "in.safetensors", {"x": x, "w": w, "bias": bias}), tmp_path / "y"
    flags = ["--arithmetic", f"tensor-{kind}", "--emulate", architecture, "--out", out]
    assert run_json("gemm", file, "--device", "cpu", *flags)["emulates"] == architecture
    expected = [
        [dot(a, b, c, kind, architecture) for b, c in zip(w.tolist(), bias.tolist(), strict=True)]
        for a in x.tolist()
    ]
    assert load_file(out)["y"].tobytes() == np.float32(expected).tobytes()


@pytest.mark.parametrize("model", ["seeded:tiny", "seeded:tiny-qwen3-moe"])
def test_an_emulated_model_follows_its_generation_and_not_its_batch(model):
    def answers(architecture, *flags, arithmetic="tensor-bf16", device="cpu"):
        flags = ["--arithmetic", arithmetic, "--emulate", architecture, *flags]
        return generate(model, ["one", "three"], 3, device, flags)

    assert answers("sm_80") == answers("sm_86", "--batch", 1, device="cpu:scalar")
    assert answers("sm_80") != answers("sm_90")
    assert answers("sm_80", arithmetic="block") == answers("sm_90", arithmetic="block")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arithmetic", "tensor-bf16"], "--emulate"),
        (["--arithmetic", "tensor-e4m3", "--emulate", "sm_80"], "sm_80 have no e4m3"),
        (["--arithmetic", "vendor-fp32", "--emulate", "sm_80"], "cannot be emulated"),
        (["--emulate", "sm_103"], "choose from sm_75, sm_80"),
    ],
)
def test_what_cannot_be_emulated_is_refused(operands, flags, message):
    assert message in refusal("gemm", operands, "--device", "cpu", *flags)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("model", ["seeded:tiny", "seeded:tiny-qwen3-moe"])
def test_a_real_card_decodes_as_its_emulation_does(gpu, operands, model, kind):
    architecture = run_json("gemm", operands, "--device", gpu)["architecture"]
    if architecture != "sm_90":
        pytest.skip("this machine or build has no sm_90")
    flags = ["--arithmetic", f"tensor-{kind}"]
    assert generate(model, ["one", "three"], 4, gpu, flags) == generate(
        model, ["one", "three"], 4, "cpu", [*flags, "--emulate", architecture]
    )


def test_a_mixed_fleet_passes_with_one_card_of_each_generation(farm):
    farm.start_agent("ampere", "--emulate", "sm_80")
    farm.start_agent("hopper", "--emulate", "sm_90")
    farm.start_agent("plain")
    suite = PRODUCT + "arithmetic = ['tensor-f16', 'tensor-e4m3']\n[[screen]]\nunit = 'tensor-tf32'"
    report = farm.run(suite=suite)
    f16, fp8, screen = report["cases"]
    for case in (f16, screen):
        assert [group["platform"] for group in case["groups"]] == ["sm_80", "sm_90"]
        assert len({group["known_answer"] for group in case["groups"]} - {""}) == 2
    assert [group["platform"] for group in fp8["groups"]] == ["sm_90"]
    absent = {gap["device"]: len(gap["cases"]) for gap in report["coverage"]["not_expected"]}
    assert absent == {"ampere": 1, "plain": 3}


def test_a_suite_that_no_device_can_run_is_no_pass(farm):
    farm.start_agent("plain")
    report = farm.run(
        "--only", "plain", suite=PRODUCT + "arithmetic = 'tensor-f16'", expect=INCOMPLETE
    )
    assert report["cases"] == []


@pytest.mark.parametrize(
    ("suite", "drill"),
    [(PRODUCT, "flip"), (MODEL, "flip:layer=1,operation=down,position=5,column=17,bit=20")],
)
def test_a_wrong_tensor_product_gets_a_ruling_and_a_bundle(farm, suite, drill, tmp_path):
    farm.start_agent("other", "--emulate", "sm_90")
    farm.start_agent("another", "--emulate", "sm_90")
    farm.start_agent("healthy", "--emulate", "sm_80")
    farm.start_agent("faulty", "--emulate", "sm_80", "--inject", drill)
    suite += "arithmetic = 'tensor-bf16'"
    (finding,) = farm.run("--bundles", tmp_path, suite=suite, expect=FAIL)["findings"]
    assert finding["devices"] == ["faulty"]
    assert finding["explanation"]["ruling"] == "suspect_is_wrong"
    assert finding["explanation"]["peer"]["device"] == "healthy"
    replay = ["replay", tmp_path / f"{finding['id']}.bundle", "--device", "cpu"]
    assert "PASS" in run(*replay).stdout
    assert "and must be" in run(*replay, "--inject", drill, expect=FAIL).stdout


def test_exact_values_give_a_lone_library_a_known_answer_at_any_batch_size(farm):
    agent = farm.start_agent("lone")
    suite = """[[gemm]]
        m = [1, 37]
        n = 300
        k = 4099
        weights = ["bf16", "f16", "f32"]
        values = "exact"
        arithmetic = ["vendor-fp32", "layercast", "ordered"]
        seed = [5, "fresh"]"""
    assert all(case["known_answer"] for case in farm.run(suite=suite)["cases"])
    farm.restart_agent(agent, "lone", "--inject", "flip")
    report = farm.run(suite=suite.replace(', "ordered"', ""), expect=FAIL)
    assert kinds(report) == {("device_fault", "lone")}
    assert "suspect the library" in report["findings"][0]["next_step"]


def test_cublas_gives_the_known_answers_on_a_lone_card(gpu):
    report = run_json("local", "cublas", "--device", gpu)
    assert report["coverage"]["ran"] == len(report["cases"]) >= 44
