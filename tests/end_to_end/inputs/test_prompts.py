"""Prompts from files, and where sequences end."""

import json
import shutil

import numpy as np
import pytest
from harness.binary import ROOT, generate, refusal, run_json
from safetensors.numpy import load_file

TEXTS = ["Janet’s ducks lay 16 eggs.", "  indented ", '{"looks": "like JSON"}']  # noqa: RUF001
RECORDS = [json.dumps({"question": text, "answer": "#### 18"}) for text in TEXTS]
STYLES = {
    "clean": lambda lines: "\n".join(lines) + "\n",
    "no last line end": "\n".join,
    "Windows": lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n",
    "old Mac": "\r".join,
    "blank lines": lambda lines: "\n \t\n" + "\n\r\n".join(lines) + "\n\n",
    "joined files": lambda lines: "".join(f"\ufeff{line}\n" for line in lines),
}
TINY = ["generate", "--model", "seeded:tiny", "--new-tokens", 1, "--device", "cpu"]


def prompts_in(file, *flags):
    sequences = run_json(*TINY, "--prompts-file", file, *flags)["sequences"]
    return [bytes(sequence["prompt_tokens"]).decode() for sequence in sequences]


@pytest.mark.parametrize("style", STYLES)
def test_a_file_reads_the_same_however_it_was_saved(style, tmp_path):
    (tmp_path / "a.txt").write_bytes(STYLES[style](TEXTS).encode())
    (tmp_path / "a.jsonl").write_bytes(STYLES[style](RECORDS).encode())
    assert prompts_in(tmp_path / "a.txt") == TEXTS
    assert prompts_in(tmp_path / "a.jsonl", "--prompt-field", "question") == TEXTS


def test_a_record_may_hold_several_lines_or_token_ids(tmp_path):
    file = tmp_path / "a.JSONL"
    file.write_text('{"prompt": "a\\nb", "score": NaN}\n{"prompt": [104, 105]}\nnever read')
    assert prompts_in(file, "--max-prompts", 2, "--prompt", "first") == ["first", "a\nb", "hi"]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        (
            "a.jsonl",
            RECORDS[0].encode(),
            ':1: has no prompt in the field "prompt"; its fields are answer, q',
        ),
        ("a.jsonl", b'{"prompt": "a"}\n\n{"prompt": 7}', ":3: prompt: must be a string"),
        ("a.jsonl", b'{"prompt": "a"', ":1: is not valid JSON"),
        ("a.jsonl", b'{"prompt": ""}', ":1: a prompt has no tokens"),
        ("a.jsonl", b'{"prompt": [509]}', ":1: token 509 is outside"),
        ("a.txt", "caf\xe9".encode("latin-1"), ":1: is not UTF-8"),
        ("a.txt", "a".encode("utf-16"), ": is UTF-16"),
        ("a.txt", b"\r\n \n", ": has no prompts"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(name, contents, cause, tmp_path):
    (tmp_path / name).write_bytes(contents)
    assert name + cause in refusal(*TINY, "--prompts-file", tmp_path / name)


def test_a_suites_file_lies_beside_it_and_makes_the_same_case(tmp_path):
    (tmp_path / "set.jsonl").write_text("\n".join(RECORDS))
    model = "[[model]]\nmodel = 'seeded:tiny'\nnew_tokens = 2\n"
    from_file = "prompts_file = 'set.jsonl'\nprompt_field = 'question'\nmax_prompts = 2\n"
    (tmp_path / "suite.toml").write_text(
        f"{model}{from_file}{model}prompts = {json.dumps(TEXTS[:2])}"
    )
    assert len(run_json("local", tmp_path / "suite.toml")["cases"]) == 1


@pytest.fixture
def stopping(tmp_path):
    """A model whose stop tokens end its sequences at different steps, and their whole tokens."""
    prompts = [[1], [2, 3], [4]]
    folder = shutil.copytree(ROOT / "tests" / "data" / "families" / "llama2", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    whole = [sequence["tokens"] for sequence in generate(folder, prompts, 8)]
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": whole[2][0]}))
    stops = [whole[0][0], whole[1][3]]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    ends = [
        next((i + 1 for i, token in enumerate(tokens) if token in stops), 8) for tokens in whole
    ]
    assert len(set(ends)) == 3
    return folder, prompts, whole, ends


def test_a_sequence_ends_with_its_first_stop_token(stopping, device, tmp_path):
    folder, prompts, whole, ends = stopping
    file = tmp_path / "logits.safetensors"
    sequences = generate(folder, prompts, 8, device, ["--logits-out", file])
    assert np.count_nonzero(load_file(file)["logits"].any(-1), axis=1).tolist() == ends
    for prompt, sequence, end in zip(prompts, sequences, ends, strict=True):
        assert [sequence] == generate(folder, [prompt], end, flags=["--ignore-eos"])
    assert [s["tokens"] for s in generate(folder, prompts, 8, device, ["--ignore-eos"])] == whole


def test_the_config_has_the_stop_tokens_only_if_there_is_no_generation_config(stopping):
    folder, prompts, whole, _ = stopping
    (folder / "generation_config.json").write_text('{"eos_token_id": null}')
    assert generate(folder, prompts, 8)[2]["tokens"] == whole[2]
    (folder / "generation_config.json").unlink()
    assert generate(folder, prompts, 8)[2]["tokens"] == whole[2][:1]


def test_stopping_and_going_on_are_two_cases_of_a_suite(stopping, tmp_path):
    folder, prompts, _, _ = stopping
    model = f"[[model]]\nmodel = '{folder}'\ntokens = {prompts}\nnew_tokens = 8\nbatch = [1, 3]\n"
    (tmp_path / "suite.toml").write_text(f"{model}{model}ignore_eos = true")
    report = json.dumps(run_json("local", tmp_path / "suite.toml")["cases"])
    flags = ["--model", folder, "--new-tokens", 8, "--device", "cpu"]
    flags += [word for prompt in prompts for word in ("--tokens", ",".join(map(str, prompt)))]
    for more in ([], ["--ignore-eos"]):
        assert run_json("generate", *flags, *more)["digest"] in report
