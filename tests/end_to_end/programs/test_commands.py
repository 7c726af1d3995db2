"""A user's own program as a workload: its verdicts and explanations."""

import hashlib
import json

import numpy as np
import pytest
from harness.binary import FAIL, INCOMPLETE, refusal, run, run_json
from harness.farm import ONE_CASE, kinds
from harness.programs import SUITE, install, start

WRITES = "(out / 'result').write_text('the same')\n"
SUMS = """
import numpy as np, safetensors.numpy
x = np.linspace(0, 1, 3000, dtype=np.float32)
safetensors.numpy.save_file({"a": x, "b": %s, "c": x}, out / "t.safetensors", {"on": node})
"""


def digest(report):
    (side,) = report["cases"][0]["cells"][0]["sides"]
    return side["digest"]


def test_a_program_passes_is_approved_and_is_flagged_once_its_numerics_change(farm):
    start(farm, "ab", SUMS % "np.cumsum(x)")
    farm.run(suite=SUITE)
    farm.decide("baseline", "approve", 1)
    farm.run(suite=SUITE + "[require]\nbaseline = true")

    for name in "ab":
        install(farm.folder / name, SUMS % "np.cumsum(x, dtype='f8').astype('f4')")
    (finding,) = farm.run(suite=SUITE, expect=FAIL)["findings"]
    assert (finding["kind"], finding["devices"]) == ("regression", [])
    changes = finding["outputs"]
    assert (changes["differing"], changes["total"], changes["first"]) == (1, 3, ["t.safetensors:b"])
    assert "t.safetensors:b" in run("explain", finding["id"], *farm.credentials("viewer")).stdout
    farm.ask("compare", 2, 3, expect=FAIL)

    farm.decide("baseline", "approve", 3)
    farm.run(suite=SUITE)
    assert farm.ask("findings")["findings"] == []


def test_the_digest_is_as_the_manual_defines_it(farm):
    source = """
import numpy as np, safetensors.numpy
(out / "z").mkdir()
(out / "z" / "text").write_text("hello")
x = np.arange(6, dtype="i2").reshape(2, 3)
np.save(out / "x.npy", x)
np.save(out / "y.npy", x.T)
np.save(out / "scalar.npy", np.float64(2))
safetensors.numpy.save_file({"b": x, "a": x > 1}, out / "t.safetensors")
"""
    start(farm, "ab", source)
    x = np.arange(6, dtype="i2").reshape(2, 3)
    outputs = [
        ("scalar.npy", "F64 []", np.float64(2).tobytes()),
        ("t.safetensors:a", "BOOL [2, 3]", (x > 1).tobytes()),
        ("t.safetensors:b", "I16 [2, 3]", x.tobytes()),
        ("x.npy", "I16 [2, 3]", x.tobytes()),
        ("y.npy.T", "I16 [2, 3]", x.tobytes()),
        ("z/text", "U8 [5]", b"hello"),
    ]
    text = "".join(
        f"{name}\n{kind}\n{hashlib.sha256(it).hexdigest()}\n" for name, kind, it in outputs
    )
    assert digest(farm.run(suite=SUITE)) == hashlib.sha256(text.encode()).hexdigest()
    assert not list(farm.folder.glob("*-state/outputs/*/*"))


def test_parameters_arrive_as_data_and_the_program_sees_its_own_device(farm, device):
    source = """
seen = {key: os.environ[key] for key in ("CUDA_VISIBLE_DEVICES", "REPROFARM_DEVICE")}
pathlib.Path("seen.json").write_text(json.dumps([given, seen]))
"""
    start(farm, "a", source + WRITES, device=device)
    start(farm, "b", source + WRITES)
    text = '$(touch gotcha); `x` "é"\n'
    table = (
        f"{{ text = {json.dumps(text)}, sizes = [1, 2.5], on = true, none = [], t = {{ u = -1 }} }}"
    )
    report = farm.run(suite=SUITE + f"parameters = [{{}}, {table}]")
    assert len(report["cases"]) == 2
    given, seen = json.loads((farm.folder / "a" / "seen.json").read_text())
    assert given == {"text": text, "sizes": [1, 2.5], "on": True, "none": [], "t": {"u": -1}}
    own = report["devices"][0]["id"] if "cuda" in device else device
    assert seen == {
        "REPROFARM_DEVICE": own,
        "CUDA_VISIBLE_DEVICES": own if "cuda" in device else "",
    }
    assert not list(farm.folder.rglob("gotcha"))


@pytest.mark.parametrize(
    ("kind", "theirs", "ours", "ulps"),
    [
        ("f2", -1.5, -1.25, 256),
        ("f4", 2.0**-149, -(2.0**-149), 2),
        ("f8", 1.0, 1 + 2.0**-52, 1),
        ("i1", -128, 127, 255),
        ("i8", -3, 4, 7),
        ("u2", 65535, 0, 65535),
    ],
)
def test_explain_names_the_first_tensor_that_differs_and_its_elements(
    farm, kind, theirs, ours, ulps
):
    source = f"""
import numpy as np
pathlib.Path(os.environ["REPROFARM_VERSIONS"]).write_text("stack=1.2\\n")
x = np.zeros((3, 40, 50), "{kind}")
np.save(out / "1.npy", x)
x[2, 7, 9] = x[0, 0, 1] = {ours!r} if node == "c" else {theirs!r}
np.save(out / "2.npy", x)
np.save(out / "3.npy", x[::-1])
"""
    start(farm, "abc", source)
    report = farm.run(suite=SUITE, expect=FAIL)
    assert kinds(report) == {("device_fault", "c")}
    found = farm.ask("explain", "1-1")["explanation"]
    assert (found["output"]["name"], found["output"]["shape"]) == ("2.npy", [3, 40, 50])
    assert [element["index"] for element in found["elements"]] == [[0, 0, 1], [2, 7, 9]]
    element = found["elements"][1]
    assert (element["suspect"]["number"], element["peer"]["number"]) == (ours, theirs)
    assert (element["ulps"], found["suspect"]["library"]) == (ulps, "stack=1.2")
    assert "[2, 7, 9]" in run("explain", "1-1", *farm.credentials("viewer")).stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "(out / 'log').write_text('x' * (3 if node == 'c' else 2))",
            "log is U8 [3] on c, and U8 [2] on a",
        ),
        ("node == 'c' or (out / 'extra').write_text('x')", "extra is missing on c"),
    ],
)
def test_explain_names_an_output_that_is_missing_or_of_another_shape(farm, source, words):
    start(farm, "abc", WRITES + source)
    (finding,) = farm.run(suite=SUITE, expect=FAIL)["findings"]
    assert words in finding["explanation"]["summary"]


def test_a_stale_script_is_no_bad_card_and_its_finding_closes_once_it_is_replaced(farm):
    start(farm, "ab", WRITES)
    start(farm, "c", WRITES.replace("same", "old"))
    assert kinds(farm.run(suite=SUITE, expect=FAIL)) == {("input_mismatch", "c")}
    install(farm.folder / "c", WRITES)
    farm.run(suite=SUITE)
    assert farm.ask("findings")["findings"] == []


def test_a_split_that_follows_the_programs_versions_is_the_environments(farm):
    source = """
version = "new" if node in "cd" else "old"
pathlib.Path(os.environ["REPROFARM_VERSIONS"]).write_text(f"stack={version}")
(out / "result").write_text(version)
"""
    start(farm, "abcd", source)
    assert kinds(farm.run(suite=SUITE, expect=FAIL)) == {("environment_divergence",)}


def test_agree_narrows_where_the_bits_must_be_equal(farm):
    source = "(out / 'result').write_text(os.environ['REPROFARM_DEVICE'])"
    start(farm, "ab", source)
    start(farm, "cd", source, device="cpu:scalar")
    assert kinds(farm.run(suite=SUITE, expect=FAIL)) == {("architecture_divergence",)}
    farm.run(suite=SUITE + "agree = 'architecture'")
    farm.run(suite=SUITE + "agree = 'model'", expect=FAIL)
    start(farm, "e", source, "--inject", "flip")
    narrow = farm.run(suite=SUITE + "agree = 'architecture'", expect=FAIL)
    assert kinds(narrow) == {("device_fault", "e")}


def test_a_program_that_never_repeats_itself_neither_hides_a_bad_card_nor_condemns_good_ones(farm):
    source = "(out / 'result').write_bytes(os.urandom(8))"
    start(farm, "ab", source)
    start(farm, "c", source, "--inject", "flip")
    findings = farm.run(suite=ONE_CASE + SUITE, expect=FAIL)["findings"]
    (built_in,) = [finding for finding in findings if finding["case"].startswith("gemm")]
    assert (built_in["kind"], built_in["devices"], len(built_in["cases"])) == (
        "device_fault",
        ["c"],
        1,
    )
    findings.remove(built_in)
    assert {finding["kind"] for finding in findings} == {"unstable"}
    assert not any("quarantine" in finding["next_step"] for finding in findings)


def test_an_agent_that_lacks_the_command_or_an_input_skips_it_with_the_reason(farm):
    start(farm, "abc", WRITES)
    farm.start_agent("d")
    (farm.folder / "c" / "probe.py").unlink()
    report = farm.run(suite=SUITE, expect=INCOMPLETE)
    reasons = {gap["device"]: gap["reason"] for gap in report["coverage"]["missing"]}
    assert "probe.py" in reasons.pop("c")
    assert reasons == {"d": "its agent's --config has no [commands.probe]"}


def test_local_takes_a_config_and_counts_its_processor_as_one_witness(tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE)
    flags = [*install(tmp_path, WRITES), "--device", "cpu", "--device", "cpu:scalar"]
    report = run_json("local", tmp_path / "suite.toml", *flags, expect=INCOMPLETE)
    assert report["coverage"]["ran"] == 2
    assert "one processor" in report["coverage"]["shortfalls"][0]


@pytest.mark.parametrize(
    ("config", "suite", "words"),
    [
        ("[commands.p]\nargv = 'sh x'", SUITE, 'agent.toml:2: "argv" must be a list'),
        ("[commands.p]\nargv = ['x']\ntimout = '1s'", SUITE, 'did you mean "timeout"'),
        ("[commands.p]\nargv = ['x']\ntimeout = '0s'", SUITE, "agent.toml:3"),
        ("[commands.'a b']\nargv = ['x']", SUITE, "only letters"),
        ("", SUITE + "argv = ['x']", 'suite.toml:3: unknown key "argv"'),
        ("", SUITE + "parameters = { day = 2026-01-01 }", 'suite.toml:3: "day" must be'),
        ("", SUITE + "agree = 'promised'", '"architecture", "model" or "everywhere"'),
        ("", ONE_CASE + "agree = 'model'", '"promised" or "everywhere"'),
    ],
)
def test_a_wrong_config_or_table_is_refused_with_its_line(tmp_path, config, suite, words):
    (tmp_path / "agent.toml").write_text(config)
    (tmp_path / "suite.toml").write_text(suite)
    assert words in refusal("local", tmp_path / "suite.toml", "--config", tmp_path / "agent.toml")
