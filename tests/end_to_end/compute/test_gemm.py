import hashlib

import numpy as np
import pytest
from harness.binary import ROOT, refusal, run, run_json
from harness.checkpoints import lay_out, pack, save
from harness.products import awkward, multiply
from oracle import block, integer, ordered
from safetensors.numpy import load_file

VECTORS = ROOT / "tests" / "data" / "vectors"
ANSWERS = [line.split() for line in (VECTORS / "digests.txt").read_text().splitlines()[1:]]
X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(("digest", "name"), ANSWERS, ids=[name for _, name in ANSWERS])
def test_vectors_give_their_known_digests(device, digest, name, tmp_path):
    out = tmp_path / "y.safetensors"
    assert run_json("gemm", VECTORS / name, "--device", device, "--out", out)["digest"] == digest
    assert hashlib.sha256(load_file(out)["y"].tobytes()).hexdigest() == digest


@pytest.mark.parametrize("k", [0, 1, 257, 600])
@pytest.mark.parametrize("arithmetic", ["block", "integer"])
def test_awkward_values_equal_the_second_implementation(device, arithmetic, k, tmp_path):
    product = {"block": block.product, "integer": integer.product}[arithmetic]
    random = np.random.default_rng(k)
    x, w = awkward(random, 65, k), awkward(random, 99, k)
    for tensors in [{"x": x, "w": w}, {"x": x, "w": w, "bias": random.random(99, np.float32)}]:
        expected = product(*tensors.values())
        assert multiply(tensors, arithmetic, device, tmp_path).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("m", "n", "k"), [(3, 5, 0), (0, 5, 3), (3, 0, 5), (65, 33, 257)])
def test_any_shape_equals_the_second_implementation(device, m, n, k, tmp_path):
    random = np.random.default_rng(m)
    x, w, bias = (random.standard_normal(s, np.float32) for s in [(m, k), (n, k), (n,)])
    file = save(tmp_path / "in.safetensors", {"x": x, "w": w, "bias": bias})
    expected = ordered.product_digest(ordered.product(x, w, bias))
    assert run_json("gemm", file, "--device", device)["digest"] == expected


def test_a_header_may_have_spaces_metadata_and_unknown_fields(tmp_path):
    header, data = lay_out({"x": X, "w": X})
    plain = tmp_path / "plain.safetensors"
    plain.write_bytes(pack(header, data))
    header["__metadata__"] = None
    header["x"]["note"] = [1]
    odd = tmp_path / "odd.safetensors"
    odd.write_bytes(pack(b" \n" + pack(dict(reversed(header.items())), b"")[8:] + b"\t ", data))
    assert run_json("gemm", odd, "--device", "cpu") == run_json("gemm", plain, "--device", "cpu")


def changed(tensor, **fields):
    header, data = lay_out({"x": X, "w": X})
    header[tensor].update(fields)
    return pack(header, data)


SOUND = changed("x")
BAD_FILES = {
    "has only 0 bytes": b"",
    "run `git lfs pull`": b"version https://git-lfs.github.com/spec/v1\nsize 5\n",
    "is not a safetensors file": b"PK\x03\x04 a zip file",
    "ends inside its header": SOUND[:20],
    'inside tensor "w"; the download is incomplete': SOUND[:-1],
    "has 1 byte after its last tensor": SOUND + b"\0",
    "header: is not valid JSON": pack(b"{", b""),
    "is NUL": pack(b"{}\0\0", b""),
    "nests deeper": pack(b"[" * 100_000, b""),
    'the key "x" appears twice': pack(b'{"x": {}, "x": {}}', b""),
    "__metadata__.a: must be a string": pack({"__metadata__": {"a": 1}}, b""),
    "overlaps": changed("w", data_offsets=[0, 24]),
    "leaves a hole": changed("w", data_offsets=[28, 52]),
    "w: F32 [2, 4] takes 32 bytes": changed("w", shape=[2, 4]),
    "w: the shape is too large": changed("w", shape=[2**40, 2**40]),
    "w.shape[0]: must be an integer": changed("w", shape=[-2, -3]),
    'w.dtype: unknown type "F24"': changed("w", dtype="F24"),
    'tensor "w" is I32': changed("w", dtype="I32"),
    'tensor "w" is F32 [3, 2]; it must be [N, 3]': changed("w", shape=[3, 2]),
    'tensor "x" is F32 [6]': changed("x", shape=[6]),
    'has no tensor "w"': pack(*lay_out({"x": X})),
    'tensor "bias" is F32 [3]': pack(*lay_out({"x": X, "w": X, "bias": X[0]})),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(cause, tmp_path):
    file = tmp_path / "in.safetensors"
    file.write_bytes(BAD_FILES[cause])
    message = refusal("gemm", file, "--device", "cpu")
    assert str(file) in message
    assert cause in message


def test_other_tensors_are_ignored_with_a_warning(tmp_path):
    others = {"b": X[:, 0], "scalar": X[0, 0], "empty": X[:0]}
    file = save(tmp_path / "in.safetensors", {"x": X, "w": X} | others)
    result = run("gemm", file, "--device", "cpu")
    assert result.stdout.startswith(ordered.product_digest(ordered.product(X, X)))
    assert 'tensor "b" is F32 [2]; it is ignored' in result.stderr


def test_the_input_is_never_overwritten(tmp_path):
    file = tmp_path / "in.safetensors"
    file.write_bytes(SOUND)
    assert "is the input" in refusal("gemm", file, "--device", "cpu", "--out", file)
    assert file.read_bytes() == SOUND
