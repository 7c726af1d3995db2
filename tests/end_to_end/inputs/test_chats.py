"""Chats go through the model's own template, and give the token ids of transformers."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from harness.binary import ROOT, refusal, run, run_json
from harness.checkpoints import write_checkpoint
from harness.downloads import SMOLLM2, download

DATA = ROOT / "tests" / "data" / "chats"
EXPECTED = json.loads((DATA / "expected.json").read_text())
ECHO = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}{{ tools or '' }}"
QUESTION = {"role": "user", "content": "Q"}
ANSWER = {"role": "assistant", "content": "A"}
HINT = "model has a chat template"


@pytest.fixture(autouse=True)
def python_with_jinja(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.fixture
def model(tmp_path):
    folder = write_checkpoint(tmp_path / "model")
    shutil.copy(DATA / "tokenizer.json", folder)
    (folder / "chat_template.jinja").write_text(ECHO)
    return folder


def ask(model):
    return ["tokenize", "--model", model, "--chat", "--prompt", "Q"]


def piped(model, records):
    arguments = ["tokenize", "--model", model, "--prompts-file", "/dev/stdin"]
    return arguments, {"input": "\n".join(map(json.dumps, records))}


def rendered(model, records, *flags):
    arguments, options = piped(model, records)
    return [it["text"] for it in run_json(*arguments, *flags, **options)["sequences"]]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_ids_are_those_of_transformers(name, tmp_path):
    if name == SMOLLM2:
        download(name, "tokenizer_config.json")
        folder = download(name, "tokenizer.json").parent
    else:
        folder = shutil.copytree(DATA / "models" / name, tmp_path / name)
        shutil.copy(DATA / "tokenizer.json", folder)
    flags = ["--prompts-file", DATA / "chats.jsonl", "--chat", "--prompt", "Name a river."]
    result = run("tokenize", "--tokenizer", folder, *flags)
    assert result.stdout.split() == [EXPECTED[name][0], *EXPECTED[name]]
    assert result.stderr == ""


def test_chats_are_read_as_data_sets_store_them(model):
    shared = [{"from": who, "value": who[0]} for who in ("system", "human", "gpt", "human", "gpt")]
    records = {
        "user:Q;": {"messages": [QUESTION, ANSWER, ANSWER]},
        "system:s;user:h;assistant:g;user:h;": {"conversations": shared, "system": "unused"},
        "system:S;user:Q;": {"prompt": [QUESTION], "system": "S", "tools": ""},
        "user:Q;[{'b': 1, 'a': 2}]": {"messages": [QUESTION], "tools": '[{"b": 1, "a": 2}]'},
        "user:P;[{}]": {"prompt": "P", "messages": [QUESTION], "tools": [{}]},
        "assistant:A;user:Q;": {"prompt": None, "messages": [ANSWER, QUESTION]},
        "hi": {"prompt": [71, 72]},
    }
    assert rendered(model, records.values(), "--chat") == list(records)
    batch = {"body": {"messages": [QUESTION], "tools": [{}]}}
    assert rendered(model, [batch], "--prompt-field", "body.messages") == ["user:Q;[{}]"]


def test_indented_records_and_tables_make_chats_too(model, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([[QUESTION], "Q"], indent=1), newline="\r\n")
    (tmp_path / "a.csv").write_text("id,prompt\n1,Q\n")
    for name, count in (("a.json", 3), ("a.csv", 2)):
        sequences = run_json(*ask(model), "--prompts-file", tmp_path / name)["sequences"]
        assert [it["text"] for it in sequences] == ["user:Q;"] * count


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": [ANSWER]}, "the chat has only the assistant's messages"),
        ({"messages": [QUESTION, "A"]}, "message 2 is no JSON object"),
        ({"messages": [{"text": "Q"}]}, 'message 1 needs "role" and "content"'),
        ({"messages": [{"role": "user", "content": None}]}, "message 1 needs a text"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "message 1 has a part"),
        ({"messages": [QUESTION], "tools": "weather"}, '"tools" must be a list'),
    ],
)
def test_a_bad_chat_is_refused_with_its_line(record, cause, model):
    arguments, options = piped(model, [{"messages": [QUESTION]}, record])
    assert f"/dev/stdin:2: {cause}" in refusal(*arguments, **options)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('Roles must\x1b alternate') }}", r"chat: Roles must\x1b alternate"),
        ("\n{% if %}", "chat_template.jinja is not valid Jinja: line 2"),
        ("{{ messages[3].role }}", "fails on this chat: UndefinedError"),
        ("{{ messages.__class__.__name__ }}", "SecurityError"),
        ("{{ messages.append(1) }}", "SecurityError"),
        ("{{ namespace(__html__=1) }}", "SecurityError"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ messages[0].content * 2**31 }}", "more than the limit of 1073741824 bytes of memory"),
        ("{{ messages[0].content * 2**23 }}", "longer than the limit of 4194304 bytes"),
        ("{{ 7 ** (7 ** 9 * messages | length) ** 1 }}", "limit of 3 s of processor time"),
        ("#" * (2**20 + 1), "more than the limit of 1048576 bytes"),
        ("version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
    ],
    ids=lambda text: text[:30],
)
def test_a_template_that_fails_is_named_with_the_cause(template, cause, model):
    (model / "chat_template.jinja").write_text(template)
    assert cause in refusal(*ask(model))


def test_an_unusual_role_must_be_one_that_the_template_names(model):
    (model / "chat_template.jinja").write_text(ECHO + "{% if 'critic' %}{% endif %}")
    assert rendered(model, [{"messages": [QUESTION | {"role": "critic"}]}]) == ["critic:Q;"]
    for message in (QUESTION | {"role": "User"}, {"from": "bard", "value": "A"}):
        arguments, options = piped(model, [{"messages": [message]}])
        assert "does not know the role" in refusal(*arguments, **options)


def test_a_chat_needs_a_template(model):
    (model / "chat_template.jinja").unlink()
    assert f"is a chat, but {model} has no chat template" in refusal(*ask(model))
    assert "a seeded model has no chat template" in refusal(*ask("seeded:tiny"))


def test_only_chats_need_python_and_jinja(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "chats need Python 3 with Jinja2" in refusal(*ask(model))
    run("tokenize", "--model", model, "--prompt", "Q")
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"')
    (tmp_path / "python3").chmod(0o755)
    assert "chats need Jinja2, which" in refusal(*ask(model))
    (tmp_path / "python3").write_text("#!/bin/sh\necho no such version >&2; exit 3")
    assert "exited with code 3: no such version" in refusal(*ask(model))


def test_the_working_folders_modules_are_not_imported(model, monkeypatch):
    for name in ("jinja2", "json", "sitecustomize"):
        (model / f"{name}.py").write_text("import os; os._exit(9)")
    monkeypatch.setenv("PYTHONPATH", ":.")
    assert run_json(*ask("."), cwd=model)["sequences"][0]["text"] == "user:Q;"


def test_a_plain_text_gets_one_hint_and_keeps_its_tokens(model):
    command = ["generate", "--model", model, "--new-tokens", 1, "--device", "cpu", "--json"]
    result = run(*command, "--prompt", "hi", "--prompt", "hi")
    assert result.stderr.count(HINT) == 1
    assert json.loads(result.stdout)["sequences"][0]["prompt_tokens"] == [256, 71, 72, 257]
    assert run(*command, "--tokens", 1).stderr == ""
    (model / "chat_template.jinja").unlink()
    (model / "tokenizer_config.json").write_text("{broken")
    assert run(*command, "--prompt", "hi").stderr == ""


def test_a_suites_chat_is_the_case_of_its_token_ids(model, tmp_path):
    table = f"[[model]]\nmodel = '{model}'\nnew_tokens = 2\n"
    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": [QUESTION]}))
    ids = run(*ask(model)).stdout.strip()
    same = ["prompts = 'Q'\nchat = true", "prompts_file = 'chats.jsonl'", f"tokens = [{ids}]"]
    plain = ["prompts = 'Q'\nchat = false", "prompts = 'Q'", "prompts = 'Q'"]
    (tmp_path / "suite.toml").write_text("".join(f"{table}{keys}\n" for keys in same + plain))
    result = run("local", tmp_path / "suite.toml", "--json")
    assert len(json.loads(result.stdout)["cases"]) == 2
    assert result.stderr.count(HINT) == 1
    assert f"suite.toml:20: this {HINT}" in result.stderr
