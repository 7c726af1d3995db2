"""Outputs that hold a NaN are no agreement, unless the case allows them."""

import base64
import hashlib
import io
import json
import shutil
import struct

import numpy as np
import pytest
from harness.binary import INCOMPLETE, refusal
from harness.checkpoints import save
from harness.farm import ONE_CASE
from harness.programs import SUITE, install, start
from harness.scripted import COMMAND, LEASE, gemm

COPIES = "import shutil\nshutil.copytree('given', out, dirs_exist_ok=True)"
OWN = "[[gemm]]\ntensors = 'own.safetensors'\n"
# For each type, the bytes of a NaN, and of the numbers that are nearest to being one.
BITS = {
    "F64": ("010000000000f0ff", "000000000000f07f"),
    "F32": ("0100807f", "000080ff"),
    "C64": ("000000000000c07f", "0000807f0000807f"),
    "BF16": ("81ff", "807f"),
    "F16": ("017c", "00fc"),
    "F8_E5M2": ("7d", "fc"),
    "F8_E4M3": ("ff", "7e"),
    "F8_E4M3FNUZ": ("80", "ff"),
    "F8_E5M2FNUZ": ("80", "7f"),
    "F8_E8M0": ("ff", "7f"),
}


def safetensors(kind, data):
    header = json.dumps({"t": {"dtype": kind, "shape": [1], "data_offsets": [0, len(data)]}})
    return struct.pack("<Q", len(header)) + header.encode() + data


def npy(values, kind):
    np.save(file := io.BytesIO(), np.array(values, kind))
    return file.getvalue()


def test_a_nan_is_found_in_every_float_type_and_nothing_else_is_taken_for_one(script, tmp_path):
    script.start_agent(*install(tmp_path / "program", COPIES))
    given = tmp_path / "program" / "given"

    def nan_output(files):
        shutil.rmtree(given, ignore_errors=True)
        given.mkdir()
        for name, data in files.items():
            (given / name).write_bytes(data)
        script.give(COMMAND)
        outcome = script.next_result()
        assert len(outcome.digests) == 1, outcome.problem
        return outcome.nan_output

    clean = {"bytes": b"\xff" * 8, "ints.safetensors": safetensors("I32", b"\xff" * 4)}
    for kind, (nan, other) in BITS.items():
        clean[f"{kind}.safetensors"] = safetensors(kind, bytes.fromhex(other))
        files = {"z.safetensors": safetensors(kind, bytes.fromhex(nan))}
        assert nan_output(clean | files) == "z.safetensors:t", kind
    for order in "<>":
        for kind in ("f2", "f4", "f8", "c8", "c16"):
            clean[f"{order}{kind}.npy"] = npy([1, np.inf, -np.inf], order + kind)
            files = {"z.npy": npy([1, np.nan, 2], order + kind)}
            assert nan_output(clean | files) == "z.npy", order + kind
    assert nan_output(clean) == ""
    late = npy([0] * 1_500_000 + [np.nan], "f4")
    assert nan_output({"b.npy": late, "c.npy": late}) == "b.npy"


def test_a_nan_in_a_later_execution_is_found(script, tmp_path):
    source = "import numpy\nnumpy.save(out / 'y', [numpy.nan if os.path.exists('ran') else 1.0])\n"
    script.start_agent(*install(tmp_path / "program", source + "open('ran', 'w')"))
    script.give(COMMAND, repeats=2)
    outcome = script.next_result()
    assert (outcome.nan_output, len(outcome.digests)) == ("y.npy", 2)


def save_product(folder, first):
    tensors = {"x": np.array([[first, 1]], np.float32), "w": np.ones((3, 2), np.float32)}
    return save(folder / "own.safetensors", tensors)


@pytest.mark.parametrize(("first", "name"), [(np.nan, "y"), (np.inf, ""), (1, "")])
def test_a_nan_is_found_in_the_product_of_a_users_tensors(script, tmp_path, first, name):
    data = save_product(tmp_path, first).read_bytes()
    digest = base64.b64encode(hashlib.sha256(data).digest()).decode()
    script.start_agent()
    script.give(gemm(m=1, n=3, k=2, weights="WEIGHT_TYPE_F32", tensors=digest, tensors_name="own"))
    assert script.next(lambda it: it.HasField("fetch")).fetch.lease.task == LEASE["task"]
    script.say(chunk={"hash": digest, "size": len(data), "data": base64.b64encode(data).decode()})
    outcome = script.next_result()
    assert (outcome.nan_output, len(outcome.digests)) == (name, 1)


@pytest.mark.parametrize("suite", [SUITE, OWN], ids=["command", "tensors"])
def test_equal_nans_pass_only_where_the_case_allows_them(farm, suite):
    save_product(farm.folder, np.nan)
    start(farm, "ab", "import numpy\nnumpy.save(out / 'y', [numpy.nan])")
    only = ["--only", "a", "--only", "b"]
    (allowed,) = farm.run(*only, suite=suite + "allow_nan = true")["cases"]
    report = farm.run(*only, suite=suite, expect=INCOMPLETE)
    assert ["NaN" in gap["reason"] for gap in report["coverage"]["missing"]] == [True, True]
    assert (report["findings"], report["cases"][0]["id"]) == ([], allowed["id"])


@pytest.mark.parametrize(
    ("suite", "words"),
    [
        (ONE_CASE + "allow_nan = true", ':5: "allow_nan" is only for a [[command]]'),
        ("[[operation]]\nallow_nan = false", ':2: "allow_nan" is only for'),
        ("[[model]]\nallow_nan = true", ':2: "allow_nan" is only for'),
        (SUITE + "allow_nan = 'yes'", ':3: "allow_nan" must be'),
        (SUITE + SUITE + "allow_nan = true", 'an earlier table with another "allow_nan"'),
    ],
)
def test_a_misplaced_allow_nan_is_refused(tmp_path, suite, words):
    (tmp_path / "suite.toml").write_text(suite)
    assert words in refusal("local", tmp_path / "suite.toml")
