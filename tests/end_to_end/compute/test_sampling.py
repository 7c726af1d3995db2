"""Sampling and log-probabilities, through `generate` and `score`."""

import functools
import json
import re

import numpy as np
import pytest
from harness.binary import INCOMPLETE, generate, refusal, run, run_json
from harness.checkpoints import CONFIG, random_weights, write_checkpoint
from oracle import sampling
from safetensors.numpy import load_file

TINY = "seeded:tiny"
PROMPTS = [np.random.default_rng(n).integers(0, 509, n).tolist() for n in (1, 62, 5, 70)]
SAMPLED = ["--temperature", 1.3, "--top-k", 200, "--top-p", 0.9, "--sampling-seed", 11]
ARITHMETICS = ["ordered", "integer", "block"]


def score_arguments(sequences, device="cpu", model=TINY):
    tokens = [word for it in sequences for word in ("--tokens", ",".join(map(str, it)))]
    return ["score", "--model", model, "--device", device, *tokens]


def score(sequences, device="cpu", flags=()):
    result = run_json(*score_arguments(sequences, device), *flags)["sequences"]
    assert [it["tokens"] for it in result] == sequences
    return [it["logprobs"] for it in result]


def generate_with_logits(folder, prompts, new_tokens, device, flags):
    file = folder / "logits.safetensors"
    sequences = generate(TINY, prompts, new_tokens, device, [*flags, "--logits-out", file])
    return sequences, load_file(file)["logits"]


@functools.cache
def rollouts(arithmetic):
    return generate(TINY, PROMPTS, 6, "cpu", [*SAMPLED, "--logprobs", "--arithmetic", arithmetic])


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"),
    [(1, 0, 1), (0.7, 40, 1), (2, 0, 0.8), (1.3, 200, 0.9), (1e-60, 0, 1), (5, 600, 1e-60)],
)
def test_tokens_and_logprobs_equal_the_second_implementation(
    device, tmp_path, temperature, top_k, top_p
):
    flags = ["--temperature", temperature, "--top-k", top_k, "--top-p", top_p, "--logprobs"]
    flags += ["--sampling-seed", 2**63 - 1, "--samples", 2]
    sequences, logits = generate_with_logits(tmp_path, PROMPTS[::2], 6, device, flags)
    assert [it["sample"] for it in sequences] == [0, 1, 0, 1]
    for sequence, rows in zip(sequences, logits, strict=True):
        settings = sampling.Settings(temperature, top_k, top_p, 2**63 - 1, sequence["sample"])
        tokens = sequence["prompt_tokens"]
        for row, token, logprob in zip(rows, sequence["tokens"], sequence["logprobs"], strict=True):
            assert token == sampling.draw(row, tokens, settings)
            assert logprob == sampling.logprob(row, token)
            exact = row[token] - np.log(np.exp(row.astype(np.float64)).sum())
            assert logprob == pytest.approx(exact, rel=1e-7, abs=2e-7)
            tokens = [*tokens, token]


@pytest.mark.parametrize(("temperature", "top_k", "top_p"), [(1, 0, 1), (0.6, 30, 0.8)])
def test_frequencies_pass_a_chi_square_test(tmp_path, temperature, top_k, top_p):
    flags = ["--temperature", temperature, "--top-k", top_k, "--top-p", top_p, "--samples", 4000]
    sequences, logits = generate_with_logits(tmp_path, [[3]], 1, "cpu", flags)
    order = np.argsort(-logits[0, 0])[: top_k or None]
    odds = np.exp(logits[0, 0, order].astype(np.float64) / temperature)
    odds = odds[np.cumsum(odds) - odds < top_p * odds.sum()]
    seen = np.bincount([it["tokens"][0] for it in sequences], minlength=509)[order[: len(odds)]]
    assert seen.sum() == 4000
    # Rare tokens are pooled, in bins that each expect about 20 draws or more.
    expected = 4000 * odds / odds.sum()
    _, bins = np.unique((np.cumsum(expected) - expected) // 40, return_inverse=True)
    seen, expected = np.bincount(bins, seen), np.bincount(bins, expected)
    freedom = len(seen) - 1
    assert freedom >= 5
    # Wilson and Hilferty's approximation of the 99.9th percentile.
    limit = freedom * (1 - 2 / (9 * freedom) + 3.09 * (2 / (9 * freedom)) ** 0.5) ** 3
    assert ((seen - expected) ** 2 / expected).sum() < limit


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_no_device_batch_chunk_or_cache_changes_a_sample(device, arithmetic):
    flags = [*SAMPLED, "--logprobs", "--arithmetic", arithmetic]
    for variation in (["--batch", 1], ["--batch", 3, "--prefill-chunk", 7, "--no-cache"]):
        assert generate(TINY, PROMPTS, 6, device, flags + variation) == rollouts(arithmetic)
    reordered = generate(TINY, [[9, 9], *PROMPTS[::-1], PROMPTS[0]], 6, device, flags)
    assert reordered[1:] == [*rollouts(arithmetic)[::-1], rollouts(arithmetic)[0]]


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_score_equals_what_generate_gave(device, arithmetic):
    made = rollouts(arithmetic)
    sequences = [it["prompt_tokens"] + it["tokens"] for it in made]
    whole = score(sequences, device, ["--arithmetic", arithmetic])
    assert [len(it) for it in whole] == [len(it) - 1 for it in sequences]
    assert [it[-6:] for it in whole] == [it["logprobs"] for it in made]
    assert all(float(np.float32(value)) == value for it in whole for value in it)
    for variation in (["--batch", 1, "--prefill-chunk", 33], ["--prefill-chunk", 1]):
        assert score(sequences, device, ["--arithmetic", arithmetic, *variation]) == whole


def test_prompts_seeds_and_samples_share_no_noise():
    """At this temperature every token is as likely, so the noise alone decides."""
    flags = ["--temperature", 1e30, "--samples", 3, "--sampling-seed"]
    sequences = [
        it for seed in (0, 1) for it in generate(TINY, [[1], [2]], 4, flags=[*flags, seed])
    ]
    assert len({tuple(it["tokens"]) for it in sequences}) == 12


def test_a_sequence_can_be_resumed_and_more_samples_leave_the_first():
    whole = rollouts("ordered")[2]
    resumed = generate(
        TINY, [PROMPTS[2] + whole["tokens"][:2]], 4, flags=[*SAMPLED, "--samples", 3]
    )
    assert resumed[0]["tokens"] == whole["tokens"][2:] != resumed[1]["tokens"]


def test_greedy_stays_the_default_and_is_the_limit_of_each_setting():
    greedy = generate(TINY, PROMPTS, 4)
    assert generate(TINY, PROMPTS, 4, flags=["--temperature", 0]) == greedy
    for flags in (["--logprobs"], ["--temperature", 9, "--top-k", 1], ["--temperature", 1e-30]):
        digests = [it["digest"] for it in generate(TINY, PROMPTS, 4, flags=flags)]
        assert digests == [it["digest"] for it in greedy]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--top-k", 5], "--top-k needs a --temperature above 0"),
        (["--temperature", 0, "--top-p", 0.5], "--top-p needs"),
        (["--sampling-seed", 0], "--sampling-seed needs"),
        (["--samples", 2], "--samples needs"),
        (["--temperature=-1e-60"], "at least 0"),
        (["--temperature", "nan"], "finite"),
        (["--temperature", 1e39], "finite"),
        (["--temperature", "0,8"], "not a number"),
        (["--temperature", 1, "--top-p", 0], "above 0 and at most 1"),
        (["--temperature", 1, "--top-p", 95], "above 0 and at most 1"),
        (["--temperature", 1, "--top-k=-1"], "--top-k"),
        (["--temperature", 1, "--tokens", 2, "--samples", 2**20], "at most 1048576 sequences"),
    ],
)
def test_a_setting_that_is_wrong_or_would_be_ignored_is_refused(flags, message):
    arguments = ["--model", TINY, "--tokens", 1, "--new-tokens", 1, "--device", "cpu"]
    assert message in refusal("generate", *arguments, *flags)


def test_the_printed_numbers_read_back_as_the_same_floats():
    arguments = ["--model", TINY, "--prompt", "ab", "--device", "cpu"]
    (logprobs,) = score([[97, 98]])
    assert [float(np.float32(run("score", *arguments).stdout))] == logprobs
    arguments += ["--new-tokens", 3, "--logprobs"]
    printed = run("generate", *arguments).stdout.split("logprobs: ")[1].split(",")
    (made,) = run_json("generate", *arguments)["sequences"]
    assert [float(np.float32(it)) for it in printed] == made["logprobs"]


def test_a_single_token_has_nothing_to_score():
    assert score([[4]]) == [[]]
    assert score([[4], [1, 2, 3], [5]]) == [[], *score([[1, 2, 3]]), []]


def test_score_refuses_what_the_model_cannot_take(tmp_path):
    assert "outside the model's vocabulary" in refusal(*score_arguments([[1, 509]]))
    short = write_checkpoint(tmp_path / "model", CONFIG | {"max_position_embeddings": 4})
    run(*score_arguments([[1, 2, 3, 4]], model=short))
    assert "5 tokens exceeds the model's 4" in refusal(*score_arguments([[1] * 5], model=short))


def test_logits_that_are_not_finite_give_no_sample_and_no_score(device, tmp_path):
    weights = random_weights(CONFIG)
    weights["lm_head.weight"][7, 3] = np.inf
    model = write_checkpoint(tmp_path / "model", weights=weights)
    scoring = score_arguments([[1, 2]], device, model)
    for arguments in (scoring, ["generate", *scoring[1:], "--new-tokens", 1, *SAMPLED]):
        result = run(*arguments, expect=INCOMPLETE)
        assert (result.stdout, "NaN" in result.stderr) == ("", True)


def test_scoring_needs_memory_for_only_a_few_rows_of_logits(device, tmp_path):
    """All the logits would take 24 MB."""
    model = write_checkpoint(tmp_path / "model", CONFIG | {"vocab_size": 20_000})
    arguments = [*score_arguments([list(range(300))], device, model), "--json"]
    message = run(*arguments, "--memory-limit", 1000, expect=INCOMPLETE).stderr
    needed = int(re.search(r"needs (\d+) bytes", message)[1])
    assert needed < 16e6
    tight, roomy = run(*arguments, "--memory-limit", needed), run(*arguments)
    assert json.loads(tight.stdout)["sequences"] == json.loads(roomy.stdout)["sequences"]
