"""The Engine has the results of the commands `generate` and `score`."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import reprofarm
from harness.binary import generate, run_json

TINY = "seeded:tiny"
PROMPTS = [[1, 2, 3], [9] * 140]


@pytest.mark.parametrize("arithmetic", ["ordered", "integer", "block"])
def test_it_has_the_commands_digests_and_log_probabilities(arithmetic, device):
    flags = ["--arithmetic", arithmetic, "--seed", 5, "--logprobs", "--ignore-eos"]
    flags += ["--temperature", 0.8, "--top-k", 50, "--top-p", 0.9, "--sampling-seed", 7]
    expected = generate(TINY, PROMPTS, 4, flags=[*flags, "--samples", 2])
    options = {"temperature": 0.8, "top_k": 50, "top_p": 0.9, "sampling_seed": 7, "samples": 2}
    with reprofarm.Engine(TINY, device=device, arithmetic=arithmetic, seed=5) as engine:
        results = engine.generate(PROMPTS, 4, logprobs=True, ignore_eos=True, batch=3, **options)
        scores = engine.score([it.prompt_tokens + it.tokens for it in results], prefill_chunk=50)
    for key in ("prompt_tokens", "tokens", "digest", "logprobs", "sample"):
        assert [getattr(it, key) for it in results] == [it[key] for it in expected]
    assert [row[-4:] for row in scores] == [it.logprobs for it in results]


def test_it_reads_and_writes_the_text_of_a_real_model(smollm2):
    prompt = "The capital of France is"
    (expected,) = generate(smollm2, [prompt], 3)
    scored = run_json("score", "--model", smollm2, "--prompt", prompt, "--device", "cpu")
    engine = reprofarm.Engine(smollm2)
    (result,) = engine.generate(prompt, 3)
    assert (result.text, result.digest) == (expected["text"], expected["digest"])
    assert result.text.startswith(" Paris")
    assert engine.score(prompt) == [scored["sequences"][0]["logprobs"]]


def test_bad_input_raises_and_leaves_the_engine_usable(tmp_path):
    engine = reprofarm.Engine(TINY)
    for call, error, words in [
        (lambda: reprofarm.Engine(TINY, arithmetic="blok"), ValueError, "block"),
        (lambda: reprofarm.Engine(TINY, device="tpu"), ValueError, 'no device "tpu"'),
        (lambda: reprofarm.Engine(tmp_path), (ValueError, reprofarm.Error), "config.json"),
        (lambda: reprofarm.Engine(TINY, memory_limit=99).score([[1, 2]]), MemoryError, "99"),
        (lambda: engine.generate([[10**6]], 1), ValueError, "outside the model's vocabulary"),
        (lambda: engine.generate([[2**32 + 1]], 1), ValueError, "a token is"),
        (lambda: engine.generate([[]], 1), ValueError, "no tokens"),
        (lambda: engine.generate([1, 2], 1), TypeError, "a list of prompts"),
        (lambda: engine.generate([[1]], 0), ValueError, "new_tokens"),
        (lambda: engine.generate([[1]], 1, top_k=5), ValueError, "temperature"),
        (lambda: engine.generate([[1]], 1, samples=2), ValueError, "temperature"),
        (lambda: engine.score([[]]), ValueError, "no tokens"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert engine.generate([], 1) == []
    assert engine.score([[1]]) == [[]]
    engine.close()
    with pytest.raises(reprofarm.Error, match="closed"):
        engine.score([[1, 2]])


def test_threads_may_share_it_and_an_interrupt_stops_it():
    engine = reprofarm.Engine(TINY, threads=1)
    (expected,) = engine.generate(PROMPTS[:1], 9)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        # This would take hours.
        engine.generate(PROMPTS * 5000, 300, ignore_eos=True, use_cache=False, batch=1)
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda _: engine.generate(PROMPTS[:1], 9)[0], range(8))
    assert list(results) == [expected] * 8
