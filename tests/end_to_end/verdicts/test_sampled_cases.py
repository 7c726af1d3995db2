"""Sampled cases through the farm."""

import base64

import pytest
from harness.binary import FAIL, refusal, run, run_json

GREEDY = """
[[model]]
model = "seeded:tiny"
prompts = ["one", "three"]
new_tokens = 4
"""
SAMPLED = GREEDY + "temperature = 1.5\ntop_k = 100\ntop_p = 0.9\nsampling_seed = 3\n"
# Position 5 is the second prompt's first new token, so this changes the draw of its step 2.
WRONG_DRAW = "flip:operation=sampling,position=5,bit=22"


def explain(farm, finding):
    text = run("explain", finding["id"], *farm.credentials("viewer")).stdout
    return farm.ask("explain", finding["id"])["explanation"], text


def test_a_sampled_case_has_the_digest_of_generate_in_every_variation(farm, device):
    farm.start_agent("a")
    farm.start_agent("b", device=device)
    (case,) = farm.run(suite=SAMPLED + "batch = [1, 2]\ncache = [true, false]")["cases"]
    flags = ["--temperature", 1.5, "--top-k", 100, "--top-p", 0.9, "--sampling-seed", 3]
    flags += ["--prompt", "one", "--prompt", "three", "--new-tokens", 4, "--device", "cpu"]
    assert " sampled " in case["name"]
    assert case["approvable"] == run_json("generate", "--model", "seeded:tiny", *flags)["digest"]


def test_each_setting_makes_another_case_and_a_temperature_of_0_none(farm):
    farm.start_agent("a")
    farm.start_agent("b")
    changes = [("1.5", "1"), ("100", "101"), ("0.9", "0.8"), ("seed = 3", "seed = 4")]
    tables = [GREEDY, GREEDY + "temperature = 0\n", SAMPLED]
    tables += [SAMPLED.replace(*change) for change in changes]
    assert len(farm.run(suite="".join(tables))["cases"]) == 6


def test_a_wrong_draw_from_right_logits_is_ruled_on_and_replayed(farm, device, tmp_path):
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", WRONG_DRAW, device=device)
    suite = SAMPLED.replace('"one"', '"o"')
    (finding,) = farm.run("--bundles", tmp_path, suite=suite, expect=FAIL)["findings"]
    assert finding["devices"] == ["faulty"]
    found, text = explain(farm, finding)
    assert (found["operation"], found["sequence"], found["step"]) == ("sampling", 2, 2)
    assert found["ruling"] == "suspect_is_wrong"
    assert "prompt 2, step 2, operation sampling" in text
    split, (element,) = found["first_token"], found["elements"]
    assert split["suspect_token"] == element["suspect"]["number"] != split["peer_token"]
    assert split["suspect_margin"] == split["peer_margin"] > 0
    replay = ["replay", tmp_path / f"{finding['id']}.bundle", "--device", device]
    run(*replay)
    run(*replay, "--inject", WRONG_DRAW, expect=FAIL)


def test_wrong_logits_in_a_sampled_case_are_still_traced_to_their_operation(farm):
    farm.start_agent("healthy")
    farm.start_agent("faulty", "--inject", "flip:layer=1,operation=down,position=5,bit=20")
    (finding,) = farm.run(suite=SAMPLED, expect=FAIL)["findings"]
    found, _ = explain(farm, finding)
    assert (finding["devices"], found["ruling"]) == (["faulty"], "suspect_is_wrong")
    assert (found["layer"], found["operation"]) == (1, "down")


SPEC = {"arithmetic": "ordered", "arithmetic_version": 1, "fingerprint_version": 1}


def test_an_agent_refuses_sampling_that_an_older_one_would_not_notice(script):
    script.start_agent()
    model = {"sampling": {"temperature": 1, "top_p": 1}}
    script.give(SPEC | {"generator_version": 1, "model": model})
    assert "needs generator_version 2" in script.next_result().problem.reason


def test_a_worker_keeps_a_draw_that_differs_between_repeats(script):
    script.start_agent("--inject", WRONG_DRAW.replace("flip", "intermittent"))
    model = {"model": "seeded:tiny", "parameters": 1, "new_tokens": 3}
    model |= {"prompts": [{"tokens": [1] * 5}], "sampling": {"temperature": 1, "top_p": 1}}

    def outcome(task, content_hash):
        pinned = model | {"content_hash": base64.b64encode(content_hash).decode()}
        lease = {"run_key": "key", "task": task, "attempt": 1}
        script.give(SPEC | {"generator_version": 2, "model": pinned}, lease=lease, repeats=2)
        return script.next(lambda it: it.result.lease.task == task).result.outcome

    # An agent that is given the wrong hash answers with the right one.
    kept = outcome(2, outcome(1, bytes(32)).problem.found_hash).kept
    assert (kept.later.operation, kept.later.pieces[0].position) == ("sampling", 5)
    assert kept.later.pieces[0].values != kept.first.pieces[0].values
    assert kept.record.draw.temperature == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("top_k = 5", 'suite.toml:6: "top_k" needs a "temperature" above 0'),
        ("temperature = 0.0\nsampling_seed = 1", 'suite.toml:7: "sampling_seed" needs'),
        ("temperature = '0.8'", '"temperature" must be a number'),
        ("temperature = true", '"temperature" must be a number'),
        ("temperature = inf", "suite.toml:6: the temperature must be a finite number"),
        ("temperature = 1\ntop_p = 0", "suite.toml:7: top-p must be above 0"),
    ],
)
def test_a_key_that_is_wrong_or_would_be_ignored_is_refused(tmp_path, keys, message):
    (tmp_path / "suite.toml").write_text(GREEDY + keys)
    assert message in refusal("local", tmp_path / "suite.toml")
