"""Corners of the safetensors format. test_gemm.py has the broken files."""

import json

import numpy as np
import pytest
from harness.binary import refusal, run_json
from harness.checkpoints import lay_out, pack
from oracle import ordered
from safetensors.numpy import save_file

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(12, dtype=np.float32).reshape(4, 3) - 5
DIGEST = ordered.product_digest(ordered.product(X, W))
TYPES_BY_BITS = {
    4: "F4",
    6: "F6_E2M3 F6_E3M2",
    8: "BOOL U8 I8 F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ F8_E8M0",
    16: "U16 I16 F16 BF16",
    32: "U32 I32 F32",
    64: "U64 I64 F64 C64",
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "in.safetensors"


def digest(file, device="cpu"):
    return run_json("gemm", file, "--device", device)["digest"]


def test_the_librarys_own_file_is_read_with_its_metadata(file):
    save_file({"x": X, "w": W.astype(np.float16)}, file, metadata={"format": "np"})
    assert digest(file) == DIGEST


@pytest.mark.parametrize("dtype", ["F32", "BF16"])
def test_data_may_start_at_any_address(file, device, dtype):
    header, data = lay_out({"x": X, "w": W}, dtypes={"w": dtype})
    for spaces in range(8):
        file.write_bytes(pack(json.dumps(header).encode() + b" " * spaces, data))
        assert digest(file, device) == DIGEST


def test_empty_tensors_may_share_an_offset_with_any_other(file):
    header, data = lay_out({"x": X, "w": W})
    for i, offset in enumerate([0, 0, X.nbytes, len(data)]):
        header[f"z{i}"] = {"dtype": "F32", "shape": [7, 0], "data_offsets": [offset, offset]}
    file.write_bytes(pack(header, data))
    assert digest(file) == DIGEST


def test_every_type_of_the_format_has_its_size(file):
    header, data = lay_out({"x": X, "w": W})
    for bits, types in TYPES_BY_BITS.items():
        for name in types.split():
            offsets = [len(data), len(data) + bits]
            header[name] = {"dtype": name, "shape": [8], "data_offsets": offsets}
            data += bytes(bits)
    file.write_bytes(pack(header, data))
    assert digest(file) == DIGEST


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"a": {"dtype": "F4", "shape": [3], "data_offsets": [0, 1]}}, "a: F4 [3] does not fill"),
        ({"a": {"dtype": "U8", "shape": [], "data_offsets": [0, 0]}}, "a: U8 [] takes 1 byte"),
        ({"a": {"dtype": "U8", "shape": [1], "data_offsets": [1, 0]}}, "a.data_offsets[1]: must"),
        (b'{"a": {"dtype": "U8", "dtype": "I8"}}', 'the key "dtype" appears twice'),
        (b'{"\xff": {}}', "ill-formed UTF-8"),
    ],
)
def test_a_wrong_entry_is_refused(file, header, cause):
    file.write_bytes(pack(header, b"\0"))
    assert cause in refusal("gemm", file, "--device", "cpu")
