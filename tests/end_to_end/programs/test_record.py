"""From a PyTorch program's mismatch to its operator and its setting, through a real farm."""

import pytest
from harness.binary import FAIL, ROOT
from harness.farm import kinds
from harness.programs import SUITE, install

# The softmax's bits follow the processor's vectors. It lies between modules, after many entries.
PROGRAM = f"""
sys.path.insert(0, {str(ROOT / "python")!r})
import reprofarm, torch

class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = torch.nn.Identity(), torch.nn.Identity()

    def forward(self, x):
        return {{"logits": self.after((self.before(x) * 3).softmax(0))}}

torch.set_num_threads(1)
model = Block()
with reprofarm.record(model):
    for _ in range(700):
        model(torch.zeros(1))
    model(torch.arange(1000.0) / 128)
"""


@pytest.mark.parametrize("device", ["cpu:avx2"], indirect=True)
def test_a_split_by_a_setting_names_the_setting_and_the_operator(farm, device, monkeypatch):
    for name, capability in (("usual", "avx2"), ("plain", "default")):
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
        farm.start_agent(
            name, *install(farm.folder / name, PROGRAM), device=device, state=f"{name}-state"
        )
    report = farm.run(suite=SUITE, expect=FAIL)
    assert kinds(report) == {("environment_divergence",)}
    (finding,) = report["findings"]
    assert "ATEN_CPU_CAPABILITY" in finding["settings"]
    assert "ATEN_CPU_CAPABILITY (" in finding["summary"]
    assert "reprofarm.patch" in finding["next_step"]
    assert finding["outputs"]["first"][0] == "modules.safetensors:00004160 +64"
    assert 0 < finding["outputs"]["magnitudes"][0]["largest_difference"] < 1e-6

    found = finding["explanation"]
    assert (found["operation"], found["has_same_inputs"]) == ("softmax in Block", True)
    assert found["summary"] == "Same inputs, different output: softmax in Block."
    assert 0 < found["elements"][0]["ulps"] < 100
    assert found["magnitude"]["elements"] == 1000
