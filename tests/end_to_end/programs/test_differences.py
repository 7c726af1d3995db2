"""How much a command's outputs differ, and the tolerance that a suite may allow."""

import pytest
from harness.binary import FAIL, INCOMPLETE, refusal, run
from harness.farm import kinds
from harness.programs import SUITE, install, start

# Each node but "a" moves one logit by its parameter, and answers with another word.
PROGRAM = """
import struct
logits = [0.0, 1.0, 0.5, 0.25] * 3
logits[6] += given.get(node, 0)
logits += [0.0] * given.get("padding", 0)
header = json.dumps({"logits": {"dtype": "F32", "shape": [len(logits) // 4, 4],
                                "data_offsets": [0, 4 * len(logits)]}}).encode()
body = struct.pack(f"<{len(logits)}f", *logits)
(out / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + body)
word = "Zürich" if node in given.get("other_word", "") else "Bern"
(out / "answer.txt").write_text(f"Q: The capital?\\nA: It is {word} <b>.\\n", encoding="utf-8")
"""
BY_ARCHITECTURE = SUITE + "agree = 'architecture'\n"


@pytest.fixture
def two_architectures(farm):
    start(farm, "a", PROGRAM)
    start(farm, "b", PROGRAM, device="cpu:scalar")
    return farm


def test_a_finding_says_how_far_numbers_logits_and_text_lie_apart(two_architectures):
    farm = two_architectures
    report = farm.run(suite=SUITE + "parameters = { b = 0.75, other_word = 'b' }", expect=FAIL)
    (finding,) = report["findings"]
    (logits,) = finding["outputs"]["magnitudes"]
    assert (logits["output"], logits["largest_difference"]) == ("model.safetensors:logits", 0.75)
    assert logits["rms_difference"] == pytest.approx(0.75 / 12**0.5)
    token, text = logits["first_token"], finding["outputs"]["text"]
    is_a_first = finding["sides"][0]["devices"] == ["a"]
    assert (token["row"], token["first"], token["second"]) == (
        (1, 1, 2) if is_a_first else (1, 2, 1)
    )
    assert logits["kl_divergence"] == pytest.approx(0.01950 if is_a_first else 0.02127, abs=1e-5)
    assert (text["line"], text["first" if is_a_first else "second"]) == (2, "A: It is Bern <b>.")
    assert "reprofarm.patch" in finding["next_step"]

    shown = run("report", 1, *farm.credentials("viewer"), expect=FAIL).stdout
    assert '"A: It is Zürich <b>."' in shown
    assert "the largest difference is 0.75, and the RMS difference 0.217" in shown
    assert "It is Zürich &lt;b&gt;." in farm.get(f"/findings/{finding['id']}").body.decode()


def test_a_regression_is_measured_against_its_baseline(farm):
    source = PROGRAM.replace("given.get(node, 0)", "os.path.exists('../upgraded') / 8")
    start(farm, "ab", source)
    farm.run(suite=SUITE)
    farm.decide("baseline", "approve", 1)
    (farm.folder / "upgraded").touch()
    (finding,) = farm.run(suite=SUITE, expect=FAIL)["findings"]
    (logits,) = finding["outputs"]["magnitudes"]
    assert (logits["largest_difference"], logits["first_token"]) == (0.125, None)


@pytest.mark.parametrize("tolerance", ["0.02", "{ relative = 0.04 }"])
def test_groups_may_differ_within_a_tolerance_and_are_each_others_witness(
    two_architectures, tolerance
):
    suite = BY_ARCHITECTURE + f"tolerance = {tolerance}\nparameters = "
    two_architectures.run(suite=suite + "{ b = 0.01 }")
    for parameters, cause in [
        ("{ b = 0.03 }", "element 6 of model.safetensors:logits is 0.5"),
        ("{ b = 1e30 }", "element 6"),
        ("{ other_word = 'b' }", "answer.txt differs"),
    ]:
        report = two_architectures.run(suite=suite + parameters, expect=FAIL)
        assert kinds(report) == {("architecture_divergence",)}
        assert cause in report["findings"][0]["summary"]


def test_inside_one_model_the_bits_must_still_match(farm):
    start(farm, "abc", PROGRAM)
    report = farm.run(suite=SUITE + "tolerance = 1\nparameters = { b = 1e-6 }", expect=FAIL)
    assert kinds(report) == {("device_fault", "b")}


def test_outputs_too_large_to_hold_to_a_tolerance_are_no_pass(two_architectures):
    suite = BY_ARCHITECTURE + "tolerance = 1\nparameters = { b = 0.01, padding = %d }"
    two_architectures.run(suite=suite % (1 << 20))
    only = ["--only", "a", "--only", "b"]
    report = two_architectures.run(*only, suite=suite % (1 << 21), expect=INCOMPLETE)
    assert any("8 MiB at most" in it for it in report["coverage"]["shortfalls"])


def test_noted_inputs_that_differ_are_an_input_mismatch(farm):
    note = "open(os.environ['REPROFARM_INPUTS'], 'w').write(str(node == 'b'))"
    start(farm, "abc", PROGRAM + note)
    report = farm.run(suite=SUITE + "parameters = { b = 0.5 }", expect=FAIL)
    assert kinds(report) == {("input_mismatch", "b")}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("tolerance = -1", ":3: a tolerance must be finite"),
        ("tolerance = nan", ":3: "),
        ("tolerance = '1e-3'", ":3: "),
        ("tolerance = { atol = 1 }", 'unknown key "atol"'),
        ("tolerance = 1\nagree = 'everywhere'", "leave one of them out"),
        ("tolerance = 1\n" + SUITE + "tolerance = 2", 'another "tolerance"'),
    ],
)
def test_a_wrong_tolerance_is_refused(keys, message, tmp_path):
    (tmp_path / "suite.toml").write_text(SUITE + keys)
    assert message in refusal("local", tmp_path / "suite.toml", *install(tmp_path, PROGRAM))
