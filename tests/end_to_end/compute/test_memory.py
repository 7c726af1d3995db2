"""Long contexts, and models that are larger than the device."""

import os
import re
import subprocess
import sys

import pytest
from harness.binary import INCOMPLETE, command, generate, run, run_json, wait_for
from harness.checkpoints import CONFIG, write_checkpoint
from harness.farm import children

DEEP = CONFIG | {"num_hidden_layers": 12, "hidden_size": 128, "intermediate_size": 512}


def decode(model, device, *flags):
    prompts = ["--tokens", "1,2,3", "--tokens", 4]
    return ["generate", "--model", model, *prompts, "--new-tokens", 3, "--device", device, *flags]


def peak_host_bytes(*arguments):
    """A child's peak counts that of its parent, so a small process starts it."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, *command(*arguments)]))


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """5 MB of weights."""
    return write_checkpoint(tmp_path_factory.mktemp("deep") / "model", DEEP)


def test_layers_that_do_not_fit_stream_with_the_same_digest(deep, device):
    whole = run_json(*decode(deep, device))
    streamed = run_json(*decode(deep, device, "--memory-limit", "3MB"))
    assert whole["streamed_layers"] == 0
    assert 0 < streamed["streamed_layers"] < 12
    assert streamed["digest"] == whole["digest"]


def test_the_bytes_that_a_refusal_asks_for_are_enough(deep, device):
    message = run(*decode(deep, device, "--memory-limit", 500_000), expect=INCOMPLETE).stderr
    needed = re.search(r"needs (\d+) bytes, and 500000 are free", message)[1]
    assert run_json(*decode(deep, device, "--memory-limit", needed))["streamed_layers"] == 12


def test_a_small_device_agrees_with_a_large_one_and_skips_what_cannot_fit(deep, farm):
    farm.start_agent("large", "--models", deep)
    farm.start_agent("small", "--models", deep, "--memory-limit", "3MB")
    model = f"[[model]]\nmodel = '{deep}'\ntokens = [[1, 2], [3]]\nbatch = [1, 2]\n"
    assert farm.run(suite=model + "new_tokens = 3")["coverage"]["ran"] == 2

    too_large = f"{model}new_tokens = 2000\nignore_eos = true\n[[gemm]]\nm = 1\nn = 2000\nk = 2000"
    coverage = str(farm.run_incomplete(suite=too_large)["coverage"]["missing"])
    assert len(re.findall(r"the case needs \d+ bytes, and 3000000 are free", coverage)) >= 2


def test_a_real_model_streams_in_a_fraction_of_its_size(smollm2):
    """Its weights take 269 MB, of which the embedding takes 57."""
    flags = ["--memory-limit", "80MB"]
    assert peak_host_bytes(*decode(smollm2, "cpu", *flags)) < 160e6
    assert (
        run_json(*decode(smollm2, "cpu", *flags))["digest"]
        == run_json(*decode(smollm2, "cpu"))["digest"]
    )


def test_a_long_context_has_one_digest(device, tmp_path):
    narrow = {"num_attention_heads": 1, "num_key_value_heads": 1, "max_position_embeddings": 16384}
    folder = write_checkpoint(tmp_path / "model", CONFIG | narrow)
    prompt = [i * i % 300 for i in range(9000)]
    expected = generate(folder, [prompt], 3, flags=["--prefill-chunk", 1000])
    assert generate(folder, [prompt], 3, device, ["--memory-limit", "5MB"]) == expected


def test_a_worker_keeps_its_model_between_tasks_and_leaves_when_idle(farm, tmp_path):
    folder = write_checkpoint(tmp_path / "model")
    copy = write_checkpoint(tmp_path / "agents" / "model")
    agents = [farm.start_agent(name, "--models", copy, "--idle-timeout", "1h") for name in "ab"]
    suite = f"[[model]]\nmodel = '{folder}'\ntokens = [1]\nnew_tokens = "
    farm.run(suite=suite + "1")
    (copy / "config.json").unlink()
    farm.run(suite=suite + "2")
    assert all(children(agent) for agent in agents)

    hasty = farm.start_agent("hasty", "--idle-timeout", "100ms")
    farm.run()
    wait_for(lambda: not children(hasty))


def test_a_file_that_changes_while_it_streams_gives_no_digest(tmp_path):
    folder = write_checkpoint(tmp_path / "model", DEEP)
    flags = [
        "--model",
        folder,
        "--tokens",
        1,
        "--new-tokens",
        2000,
        "--device",
        "cpu",
        "--memory-limit",
        "5MB",
    ]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command("generate", *flags), **options) as process:
        assert "stream through it" in process.stderr.readline()
        with (folder / "model.safetensors").open("r+b") as file:
            file.seek(-2, os.SEEK_END)
            file.write(b"\0\0")
        output, errors = process.communicate()
    assert (process.returncode, output) == (2, "")
    assert "changed while it was in use" in errors


def test_a_70b_shape_streams_through_a_gpu_with_one_digest(gpu):
    """Each limit is far below its 141 GB, and leaves other layers to stream."""
    first, second = (
        run_json(*decode("seeded:llama-3.1-70b", gpu, "--memory-limit", limit))
        for limit in ("7GB", "70GB")
    )
    assert first["streamed_layers"] > second["streamed_layers"] > 0
    assert first["digest"] == second["digest"]


def test_an_8b_shape_in_12_gb_has_the_digest_of_the_whole(gpu):
    small = run_json(*decode("seeded:llama-3.1-8b", gpu, "--memory-limit", "12GB"))
    assert small["streamed_layers"] > 0
    assert small["digest"] == run_json(*decode("seeded:llama-3.1-8b", gpu))["digest"]
