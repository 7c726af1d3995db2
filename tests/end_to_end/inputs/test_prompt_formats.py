"""Prompt files as data sets come: compressed, piped, nested, in a list or in a table."""

import csv
import gzip
import io
import json
import random
import subprocess

import pytest
from harness.binary import BAD_INPUT, command, refusal

TOKENIZE = ["tokenize", "--model", "seeded:tiny", "--prompts-file"]
TEXTS = ["Name a river.", ' Größe, "a"; b\t| c\n\n]}\\', "prompt"]
RECORDS = [{"id": i, "prompt": text, "answer": "Nile"} for i, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue().encode()


ROWS = [list(RECORDS[0]), *(record.values() for record in RECORDS)]
FILES = {
    "lines.jsonl": LINES,
    "lines.JSONL.GZ": gzip.compress(LINES),
    "members.gz": gzip.compress(LINES[:9]) + gzip.compress(LINES[9:]) + bytes(7),
    "list.json": json.dumps(RECORDS).encode(),
    "indented.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig").replace(b"\n", b"\r\n"),
    "texts.json": json.dumps(TEXTS).encode(),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "commas.csv": table(ROWS),
    "titled.csv": b"sep=,\nMy set,,\n\n" + table(ROWS),
    "excel.csv": b"\xef\xbb\xbf" + table(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs.tsv.gz": gzip.compress(table(ROWS, delimiter="\t", lineterminator="\n")),
}


def tokenize(file, *flags, piped=None):
    arguments = command(*TOKENIZE, file, *flags)
    return subprocess.run(arguments, input=piped, capture_output=True, check=False)


def texts_in(file, *flags, piped=None):
    result = tokenize(file, *flags, piped=piped)
    assert result.returncode == 0, result.stderr
    return [bytes(map(int, line.split(b","))).decode() for line in result.stdout.split()]


@pytest.mark.parametrize("name", FILES)
def test_a_format_reads_the_same_from_a_file_a_pipe_and_a_redirection(name, tmp_path):
    file = tmp_path / name
    file.write_bytes(FILES[name])
    assert texts_in(file) == TEXTS
    assert texts_in(file, "--max-prompts", 2) == TEXTS[:2]
    assert texts_in("/dev/stdin", piped=FILES[name]) == TEXTS
    with file.open() as redirected:
        output = subprocess.check_output(command(*TOKENIZE, "/dev/stdin"), stdin=redirected)
    assert output == tokenize(file).stdout


@pytest.mark.parametrize(
    "text",
    [
        "[INST] Hi [/INST]\nb",
        "{name} is\nb",
        "Hi, you\nYes, me",
        '["a"] sorted?',
        "Be brief, prompt, kind\nb",
        "a\nprompt\nb",
        'a\n{"b": 1}',
    ],
)
def test_piped_text_stays_text(text):
    assert texts_in("/dev/stdin", piped=text.encode()) == text.splitlines()


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.prompts", "prompts"])
def test_a_text_file_stays_text_whatever_its_lines_look_like(name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(LINES) if name.endswith("gz") else LINES)
    assert texts_in(tmp_path / name) == LINES.decode().splitlines()


@pytest.mark.parametrize(
    ("contents", "field", "text"),
    [
        ('{"body": {"prompt": "a"}}', "body.prompt", "a"),
        ('{"body": {"prompt": "a"}, "body.prompt": "b"}', "body.prompt", "b"),
        ('{"turns": ["a", "b"]}', "turns.1", "b"),
        ('[{"chat": [{"value": "a"}]}]', "chat[0].value", "a"),
        ("Question,Answer\na,b", "question", "a"),
        ("q,Q\na,b", "Q", "b"),
        ("sep=;\nMy set;\n;\nid;Q;\n\n1;a,b;\n;;\nid;Q;\n", "Q", "a,b"),
        ('id, Q, answer\n1, "a, b" , c', "Q", "a, b"),
        ('Q\tanswer\n"Hi" is 2" long\tb', "Q", '"Hi" is 2" long'),
        ('Q\r\n"a\r\nb; c"\r\n', "Q", "a\nb; c"),
    ],
)
def test_a_named_field_is_found(contents, field, text):
    assert texts_in("/dev/stdin", "--prompt-field", field, piped=contents.encode()) == [text]


@pytest.mark.parametrize("seed", range(8))
def test_what_python_writes_is_read_back(seed, tmp_path):
    chance = random.Random(seed)
    texts = ["x" + "".join(chance.choices('é ,;|\t\n"\\[]{}', k=i % 9)) for i in range(200)]
    rows = [("a", "prompt", "b"), *zip(reversed(texts), texts, texts, strict=True)]
    (tmp_path / "a.csv").write_bytes(table(rows, delimiter=",;\t|"[seed % 4], quoting=seed // 4))
    records = [{text: [text], "prompt": text} for text in texts]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=seed or None))
    assert texts_in(tmp_path / "a.csv") == texts_in(tmp_path / "a.json") == texts


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        (
            "a.jsonl",
            b'{"prompt": null}',
            ':1: has no prompt in the field "prompt"; "prompt" is null',
        ),
        ("a.jsonl", b'{"prompt": ["a"]}', ":1: prompt: is a list of texts; name one of them"),
        ("a.jsonl", b'{"messages": "[]"}', ":1: messages: must be a list of one or more messages"),
        ("a.jsonl", b'{"prompt": "a"}\nb', ":2: is no JSON object"),
        ("a.json", b'[\n"a",\n{"prompt": 7}]', ":3: prompt: must be a string"),
        ("a.json", b'[\n"a",\n]', ":3: is not valid JSON: a record is missing"),
        ("a.json", b'[{"prompt": "a"},\n{"prompt": "b"}', ":2: is not valid JSON: the list needs"),
        ("a.json", b'["a"]\n["b"]', ":2: follows the end of the list"),
        ("a.json", b"[ ]", ": has no prompts"),
        (
            "a.csv",
            b"question,answer\na,b",
            ':1: has no column "prompt"; its columns are question, a',
        ),
        ("a.csv", b"prompt,prompt\na,b", ':1: has more than one column "prompt"'),
        ("a.csv", b'id,prompt\n1,"a\nb"\n2,c, d', ":4: has 3 cells, but the header has 2"),
        ("a.csv", b"prompt,id\na\nb,1", ":2: has 1 cell, but the header has 2"),
        ("a.csv", b'prompt\n"a\nb', ":2: has a quote that does not end its cell"),
        (
            "a.csv",
            b"prompt\n" + b"," * 16384,
            ":2: has a quote that does not end its cell, or is p",
        ),
        ("a.csv", b"id,prompt\n1,", ':2: has no prompt in the column "prompt"'),
        ("a.csv", b"prompt\ncaf\xe9", ":2: is not UTF-8"),
        ("a.csv", b"prompt\n", ": has no prompts"),
        ("a.gz", gzip.compress(LINES)[:-3], ": is a damaged gzip file: it is cut short"),
        ("a.gz", gzip.compress(LINES)[:-8] + bytes(8), ": is a damaged gzip file: incorrect data"),
        (
            "a.gz",
            gzip.compress(b"a" * 2**20) * 257,
            ": unpacks to more than the limit of 268435456",
        ),
        ("a.xlsx", b"PK\x03\x04\x00", ": is a ZIP archive or a workbook"),
        ("a.jsonl.zst", b"\x28\xb5\x2f\xfd\x00", ": is compressed with Zstandard"),
        ("a.bin", b"PAR1\x15\x00", ": is Parquet"),
        ("a.txt", b"a\x00", ": holds a NUL byte"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(name, contents, cause, tmp_path):
    (tmp_path / name).write_bytes(contents)
    assert name + cause in refusal(*TOKENIZE, tmp_path / name)


@pytest.mark.parametrize(
    "contents",
    [
        b'{"question": "a"}',
        b'{"prompt": "a"',
        b'[{"prompt": "a"}',
        b"Q,Answer\na,b",
        b"// A comment\n" + LINES,
        b"```json\n" + LINES,
        b"id, prompt\n1, a\n2, b, c",
    ],
)
def test_a_piped_record_never_becomes_the_prompt_as_a_whole(contents):
    result = tokenize("/dev/stdin", piped=contents)
    assert (result.returncode, result.stdout) == (BAD_INPUT, b"")


def test_the_line_that_converts_parquet_quotes_the_files_name(tmp_path):
    (tmp_path / "it's $a.parquet").touch()
    message = refusal(*TOKENIZE, "it's $a.parquet", cwd=tmp_path)
    assert message.endswith(r"lines=True)' 'it'\''s $a.parquet' > converted.jsonl" + "\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("new_tokens\u00a0= 1", "a no-break space"),
        ("new_tokens =\u202f1", "a narrow no-break space"),
        ("\u00a0\u00a0new_tokens = 1", "a no-break space"),
        ("new_tokens = 1\u200b", "an invisible space"),
        ("prompts = \u201ca\u201d", "a curly quote"),
    ],
)
def test_a_character_that_only_looks_right_in_a_suite_is_named(line, cause, tmp_path):
    (tmp_path / "suite.toml").write_text(f"\ufeff[[model]] # \u00a0\nmodel = '\u00a0'\n{line}\n")
    message = refusal("local", tmp_path / "suite.toml")
    assert f"suite.toml:3: is not valid TOML: it has {cause}" in message
