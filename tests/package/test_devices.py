"""Stock PyTorch has other bits on other devices. Patched, it has the same."""

import json
import os
import platform
import subprocess
import sys

import safetensors.torch
import torch
from harness.binary import FAIL
from harness.farm import kinds

from . import CHILD_VARIABLES, WITHOUT_VECTORS, results
from .models import PROMISED, bits

# It computes the stock results too, since importing torch and transformers takes most of the time.
BOTH = """
import sys, safetensors.torch
from package.results import compute
for patched in (False, True):
    safetensors.torch.save_file(compute("cpu", patched, sys.argv[1]), f"{patched}.safetensors")
"""


def differing(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert all(ours[name].isfinite().all() for name in ours if name.endswith("logits"))
    return {name for name in ours if not bits(ours[name]).equal(bits(theirs[name]))}


def test_two_code_paths_of_a_cpu_differ_until_the_model_is_patched(smollm2, tmp_path):
    variables = os.environ | CHILD_VARIABLES | WITHOUT_VECTORS
    command = [sys.executable, "-c", BOTH, smollm2]
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as child:
        ours = {it: results.compute("cpu", it, smollm2) for it in (False, True)}
    assert child.returncode == 0
    stock, patched = (
        differing(ours[it], safetensors.torch.load_file(tmp_path / f"{it}.safetensors"))
        for it in (False, True)
    )
    print("stock results that differ:", sorted(stock))
    if platform.machine() == "x86_64":  # Elsewhere, torch may have only one code path.
        assert {f"{family} fp32 block logits" for family in PROMISED} <= stock
        assert "checkpoint logits" in stock
    assert patched == set()


def test_a_cpu_and_a_gpu_differ_until_the_model_is_patched(gpu):
    torch.set_num_threads(4)
    stock, patched = (
        differing(results.compute("cpu", is_patched), results.compute(gpu, is_patched))
        for is_patched in (False, True)
    )
    print("stock results that differ:", sorted(stock))
    assert {f"{name} {it} block logits" for name in PROMISED for it in ("fp32", "bf16")} <= stock
    assert patched == set()


def test_the_farm_fails_a_command_on_a_cpu_and_a_gpu_until_it_is_patched(farm, gpu, tmp_path):
    variables = [f"{name}={value}" for name, value in CHILD_VARIABLES.items()]
    argv = ["env", *variables, sys.executable, "-B", "-m", "package.results"]
    config = tmp_path / "agent.toml"
    config.write_text(f"[commands.models]\nargv = {json.dumps(argv)}")
    farm.start_agent("cpu", "--config", config)
    farm.start_agent("gpu", "--config", config, device=gpu)
    suite = "[[command]]\nname = 'models'\nparameters = {{ patched = {}, promised_only = true }}"
    farm.run(suite=suite.format("true"))
    assert kinds(farm.run(suite=suite.format("false"), expect=FAIL)) == {
        ("architecture_divergence",)
    }
