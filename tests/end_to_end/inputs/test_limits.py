"""Input past a stated limit is refused with that limit, and input at the limit gets through."""

import json
import os
import struct

import pytest
from harness.binary import generate, refusal, run
from harness.checkpoints import CONFIG, pack, write_checkpoint

MIB = 2**20
MODEL_TABLE = "[[model]]\nmodel = 'seeded:tiny'\nnew_tokens = 1\n"


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "model")


def refuse_model(folder):
    flags = ["--prompt", "a", "--new-tokens", 1, "--device", "cpu"]
    return refusal("generate", "--model", folder, *flags)


def refuse_header(header, folder):
    (folder / "in.safetensors").write_bytes(pack(header, b""))
    return refusal("gemm", folder / "in.safetensors", "--device", "cpu")


def refuse_suite(text, folder):
    (folder / "suite.toml").write_text(text)
    return refusal("local", folder / "suite.toml", "--device", "cpu")


def write_sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("file", "limit"),
    [
        ("config.json", 4 * MIB),
        ("tokenizer.json", 64 * MIB),
        ("model.safetensors.index.json", 64 * MIB),
    ],
)
def test_a_json_file_that_is_too_large_is_refused(model, file, limit):
    if "index" in file:
        (model / "model.safetensors").unlink()
    write_sparse(model / file, limit + 1)
    assert f"{file}: is larger than the limit of {limit} bytes" in refuse_model(model)


def test_a_config_at_the_limits_is_read(model):
    expected = generate(model, [[1]], 1)
    text = json.dumps(CONFIG)[:-1] + ', "deep": ' + "[" * 63 + "]" * 63 + "}"
    (model / "config.json").write_text(text.ljust(4 * MIB))
    assert generate(model, [[1]], 1) == expected
    (model / "config.json").write_text(text.replace("[]", "[[]]"))
    assert "config.json: nests deeper than 64" in refuse_model(model)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_pipe_or_a_device_in_a_checkpoint_is_refused(model, file):
    (model / file).unlink(missing_ok=True)
    os.mkfifo(model / file)
    assert f"{file}: is not a regular file" in refuse_model(model)
    (model / file).unlink()
    (model / file).symlink_to("/dev/zero")
    assert f"{file}: is not a regular file" in refuse_model(model)


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (["local"], 16 * MIB),
        (["tokenize", "--prompt", "a", "--tokenizer"], 64 * MIB),
        (["tokenize", "--model", "seeded:tiny", "--prompts-file"], 256 * MIB),
    ],
)
def test_an_endless_file_is_read_only_to_its_limit(arguments, limit):
    assert f"is larger than the limit of {limit} bytes" in refusal(*arguments, "/dev/zero")


def test_the_largest_config_is_compared_with_its_weights(model):
    widths = dict.fromkeys(["hidden_size", "intermediate_size", "vocab_size"], 2**22)
    counts = ["num_hidden_layers", "num_attention_heads", "num_key_value_heads"]
    largest = CONFIG | widths | dict.fromkeys(counts, 1024) | {"head_dim": 256}
    (model / "config.json").write_text(json.dumps(largest))
    assert "config.json calls for [4194304, 4194304]" in refuse_model(model)
    for key in [*widths, *counts]:
        (model / "config.json").write_text(json.dumps(largest | {key: largest[key] + 1}))
        assert f"{key}: must be an integer from 1 to {largest[key]}," in refuse_model(model)


def test_a_header_has_the_formats_limit_on_its_length(tmp_path):
    file = tmp_path / "in.safetensors"
    write_sparse(file, 200_000_000, struct.pack("<Q", 100_000_001))
    assert "and the limit is 100000000" in refusal("gemm", file, "--device", "cpu")
    write_sparse(file, 100, struct.pack("<Q", 100_000_000))
    assert "ends inside its header" in refusal("gemm", file, "--device", "cpu")


@pytest.mark.parametrize("value", [b"0,", b"[],", b"NaN,"])
def test_too_many_json_values_are_refused(value, tmp_path):
    message = refuse_header(b"[" + value * 3_000_001, tmp_path)
    assert "more than the limit of 3000000 values" in message


def test_json_is_parsed_up_to_the_limit_on_values(tmp_path):
    assert "must be an object" in refuse_header(b"[" + b"0," * 2_999_999 + b"0]", tmp_path)


def test_too_many_keys_in_one_object_are_refused(tmp_path):
    header = dict.fromkeys(range(1_000_001), 0)
    assert "an object has more than the limit of 1000000 keys" in refuse_header(header, tmp_path)


def test_marks_inside_a_string_are_no_values(tmp_path):
    header = {"__metadata__": {"note": '\\"NaN' + "," * 3_000_001}}
    assert 'has no tensor "x"' in refuse_header(header, tmp_path)


def test_a_shape_has_at_most_64_dimensions(tmp_path):
    def header(dimensions):
        return {"a": {"dtype": "F32", "shape": [0] * dimensions, "data_offsets": [0, 0]}}

    assert 'has no tensor "x"' in refuse_header(header(64), tmp_path)
    assert "a: the shape has more than 64 dimensions" in refuse_header(header(65), tmp_path)


def test_a_long_key_is_abridged_in_the_places_below_it(tmp_path):
    message = refuse_header({"é" * MIB: {"dtype": "F32", "shape": [1, -1]}}, tmp_path)
    assert "éé...éé" in message
    assert "éé.shape[1]: must be an integer" in message
    assert len(message) < 1000


@pytest.mark.parametrize(
    ("length", "count", "cause"),
    [
        (8 * MIB + 1, 1, ":2: is longer than the limit of 8388608 bytes"),
        (8 * MIB, 4, ":5: is past the limit of 1000000 prompts or 33554432 bytes"),
        (1, 1_000_000, ":1000001: is past the limit of 1000000 prompts"),
    ],
)
def test_the_limits_on_prompts_count_only_the_lines_that_are_taken(length, count, cause, tmp_path):
    file = tmp_path / "p.txt"
    file.write_text("b\n" + ("a" * length + "\n") * count)
    arguments = ["tokenize", "--model", "seeded:tiny", "--prompts-file", file]
    assert cause in refusal(*arguments)
    assert run(*arguments, "--max-prompts", 1).stdout == f"{ord('b')}\n"


# For each limit, a text with so many of the things that it counts.
TOML_LIMITS = {
    "dotted key": (8, "parts in a dotted key", lambda n: ".".join("a" * n) + " = 1.5"),
    "quoted key": (8, "parts in a dotted key", lambda n: " . ".join(["'a.b'"] * n) + " = 1"),
    "header": (8, "parts in a dotted key", lambda n: f"[{'.'.join('a' * n)}]"),
    "list header": (8, "parts in a dotted key", lambda n: f"[[{'.'.join('a' * n)}]]"),
    "inline key": (8, "parts in a dotted key", lambda n: f"a = [{{b=1, {'.'.join('a' * n)}=1}}]"),
    "tables": (20_000, "tables", lambda n: "[[a]]\n" * n),
    "dotted tables": (20_000, "tables", lambda n: "".join(f"a{i}.b=1.5\n" for i in range(n))),
}


@pytest.mark.parametrize("name", TOML_LIMITS)
def test_toml_is_parsed_up_to_each_limit(name, tmp_path):
    limit, things, write = TOML_LIMITS[name]
    assert 'unknown key "a' in refuse_suite(write(limit), tmp_path)
    assert f"has more than the limit of {limit} {things}" in refuse_suite(
        write(limit + 1), tmp_path
    )


@pytest.mark.parametrize(("opening", "closing"), [("[\n", "]"), ("{a=", "}")])
def test_toml_values_nest_up_to_the_limit(opening, closing, tmp_path):
    assert 'unknown key "a' in refuse_suite(f"a = {opening * 31}1{closing * 31}", tmp_path)
    assert "nested value depth of 32" in refuse_suite(
        f"a = {opening * 32}1{closing * 32}", tmp_path
    )


def test_lists_and_fractions_are_not_counted_as_tables(tmp_path):
    assert 'unknown key "a' in refuse_suite("a = [\n" + "[1.5, 2.5],\n" * 30_000 + "]", tmp_path)


def test_a_long_unknown_key_is_abridged(tmp_path):
    message = refuse_suite("a" * MIB + " = 1", tmp_path)
    assert 'unknown key "a' in message
    assert len(message) < 1000


@pytest.mark.parametrize(
    "line", ["# '{}", 'a = "\\"{}"', "a = '{}\\'", 'a = """\n"{}\\"""""', "a = '''\n''{}''''"]
)
def test_toml_limits_pass_over_comments_and_strings_exactly(line, tmp_path):
    text = line.format("[{a." * 300) + "\n"
    assert "unknown key" in refuse_suite(text + "b = 1", tmp_path)
    message = refuse_suite(text + "b." * 100_000 + "b = 1", tmp_path)
    assert f":{len(text.splitlines()) + 1}: has more than the limit of 8 parts" in message


def test_a_suite_has_at_most_a_thousand_model_tables(tmp_path):
    message = refuse_suite((MODEL_TABLE + "prompts = 'a'\n") * 1001, tmp_path)
    assert "suite.toml:4001: the suite has more than the limit of 1000 [[model]] tables" in message


def test_prompt_tokens_are_counted_over_all_tables(tmp_path):
    (tmp_path / "p.txt").write_text(("a" * 100 + "\n") * 10_001)
    message = refuse_suite((MODEL_TABLE + "prompts_file = 'p.txt'\n") * 2, tmp_path)
    assert "p.txt:10000: takes the suite past the limit of 2000000 prompt tokens" in message


@pytest.mark.parametrize("name", ["p.txt\\u0000.jsonl", "p" * 4097], ids=["nul", "long"])
def test_a_name_that_no_file_can_have_is_refused(name, tmp_path):
    (tmp_path / "p.txt").write_text("a")
    for table in (
        MODEL_TABLE + f'prompts_file = "{name}"',
        f'[[model]]\nmodel = "{name}"\nnew_tokens = 1',
    ):
        assert "at most 4096 bytes, and no NUL" in refuse_suite(table, tmp_path)
