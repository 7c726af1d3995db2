"""`reprofarm.record` and its example, as a [[command]]."""

import json
import re
import sys

import pytest
import torch
import transformers
from harness.binary import FAIL, ROOT
from harness.farm import kinds
from package import CHILD_VARIABLES, WITHOUT_VECTORS

EXAMPLE = ROOT / "deploy" / "python" / "check_model.py"


@pytest.fixture
def config(tmp_path, monkeypatch):
    for name, value in CHILD_VARIABLES.items():
        monkeypatch.setenv(name, value)
    argv = json.dumps([sys.executable, str(EXAMPLE)])
    file = tmp_path / "agent.toml"
    file.write_text(f"[commands.torch]\nargv = {argv}\ninputs = ['{EXAMPLE.parent}']")
    return ["--config", file]


def save_model(folder, **changes):
    """Returns a suite for it."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    shape = transformers.LlamaConfig(vocab_size=500, num_hidden_layers=2, **sizes, **changes)
    transformers.LlamaForCausalLM(shape).save_pretrained(folder)
    return (
        f"[[command]]\nname = 'torch'\nparameters = {{ model = '{folder}', tokens = [1, 5, 9, 2] }}"
    )


def test_a_change_to_a_models_numerics_is_flagged_at_its_module(farm, config, tmp_path):
    suite = save_model(tmp_path / "model")
    farm.start_agent("a", *config)
    farm.start_agent("b", *config)
    farm.run(suite=suite)
    farm.decide("baseline", "approve", 1)
    save_model(tmp_path / "model", hidden_act="gelu")
    (finding,) = farm.run(suite=suite, expect=FAIL)["findings"]
    assert finding["kind"] == "regression"
    assert finding["outputs"]["first"][0].endswith(" model.layers.0.mlp.act_fn")


def test_pytorch_on_a_cpu_and_a_gpu_is_flagged_at_the_first_operator_that_differs(
    farm, config, gpu, tmp_path
):
    farm.start_agent("cpu", *config)
    farm.start_agent("gpu", *config, device=gpu)
    report = farm.run(suite=save_model(tmp_path / "model"), expect=FAIL)
    assert kinds(report) == {("architecture_divergence",)}
    (finding,) = report["findings"]
    found = finding["explanation"]
    assert " in model." in found["operation"]
    assert found["has_same_inputs"]
    assert finding["settings"] == []
    assert found["elements"][0]["ulps"] > 0
    assert "torch=" in found["suspect"]["library"]


def suites_of_the_worked_task(folder):
    """The suite that shows the symptom, and the one that shows the cure."""
    task = (ROOT / "docs" / "tasks.md").read_text().split("## Cure a model")[1]
    suite = re.search(r"<<'END'\n(.*?) *END", task, re.DOTALL)[1]
    save_model(folder)
    suite = suite.replace("/models/llama", str(folder)).replace('"probe"', '"torch"')
    return suite, suite.replace(*re.search(r"sed -i 's/(.*?)/(.*?)/'", task).groups())


def test_the_worked_tasks_patched_model_passes_on_two_code_paths(
    farm, config, tmp_path, monkeypatch
):
    farm.start_agent("vectors", *config)
    for name, value in WITHOUT_VECTORS.items():
        monkeypatch.setenv(name, value)
    farm.start_agent("scalar", *config, device="cpu:scalar")
    _, cured = suites_of_the_worked_task(tmp_path / "model")
    assert "patch" in cured
    farm.run(suite=cured)


def test_the_worked_task_ends_as_it_says_on_a_cpu_and_a_gpu(farm, config, gpu, tmp_path):
    farm.start_agent("cpu", *config)
    farm.start_agent("gpu", *config, device=gpu)
    symptom, cured = suites_of_the_worked_task(tmp_path / "model")
    assert kinds(farm.run(suite=symptom, expect=FAIL)) == {("architecture_divergence",)}
    farm.run(suite=cured)
