"""What `patch` does to a model's weights, to training, and to the rest of the process."""

import copy
import gc
import io
import pickle
import sys
import threading
import weakref

import pytest
import reprofarm
import torch
import transformers

from .models import (
    assert_same_bits,
    assert_same_numbers,
    build,
    continuing,
    fill,
    numbers,
    padded,
    relative_error,
    tokens,
)

IDS = tokens(2, 30)


def test_no_other_model_changes_even_if_it_shares_the_config():
    for family in ("gpt-oss", "qwen3.5"):
        other = build(family)
        before = other(IDS).logits
        model = fill(type(other)(other.config))
        assert reprofarm.patch(model) is model
        assert not model(IDS).logits.equal(before)
        assert_same_numbers(other(IDS).logits, before)


@pytest.mark.parametrize("family", ["llama", "qwen3.5", "gpt2"])
def test_the_source_of_a_family_stays_as_it_is_and_a_trainable_model_can_be_pickled(family):
    model = build(family)
    source = vars(sys.modules[type(model).__module__])
    before = dict(source)
    reprofarm.patch(model, trainable=True)
    assert_same_numbers(pickle.loads(pickle.dumps(model))(IDS).logits, model(IDS).logits)
    assert source == before


def test_the_fused_norms_and_rope_are_used():
    """Their bits are those of the separate operators, so only this shows that they are."""
    model = reprofarm.patch(build("llama", torch.bfloat16))
    with torch.profiler.profile() as profile:
        model(IDS)
    called = {event.name for event in profile.events()}
    assert "aten::add" in called
    assert not called & {"aten::neg", "aten::rsqrt", "aten::pow"}


def test_another_thread_is_stock_while_a_patched_model_runs():
    model, other, results = reprofarm.patch(build("llama")), build("llama"), []

    def run_in_a_thread(*_):
        thread = threading.Thread(target=lambda: results.append(other(IDS).logits))
        thread.start()
        thread.join()

    model.model.norm.register_forward_hook(run_in_a_thread)
    model(IDS)
    assert_same_numbers(results[0], other(IDS).logits)


def test_a_part_of_the_model_is_patched_when_it_is_called_alone():
    model = reprofarm.patch(build("llama"))
    assert_same_numbers(model.lm_head(model.model(IDS).last_hidden_state), model(IDS).logits)


@pytest.mark.parametrize("family", ["llama", "gpt-oss", "gpt2"])
def test_for_inference_the_original_weights_are_freed(family):
    model = build(family, tie_word_embeddings=False)
    originals = {name: weakref.ref(weight) for name, weight in model.named_parameters()}
    sizes = {name: weight.shape for name, weight in model.named_parameters()}
    reprofarm.patch(model)
    gc.collect()
    matrices = {name for name, ref in originals.items() if ref() is not None and ref().dim() > 1}
    assert all(
        any(it in name for it in ("embed", "wte", "wpe", "router", "bias")) for name in matrices
    )
    assert {name: weight.shape for name, weight in model.named_parameters()} == sizes


def test_rounded_weights_are_never_saved(tmp_path):
    model = reprofarm.patch(build("llama"))
    for save in (
        lambda: model.save_pretrained(tmp_path),
        lambda: model.model.save_pretrained(tmp_path),
        model.state_dict,
        lambda: torch.save(model, io.BytesIO()),
        lambda: torch.save(dict(model.named_parameters()), io.BytesIO()),
        lambda: model.lm_head.weight.sum(),
        lambda: model.lm_head.to(torch.bfloat16),
        lambda: reprofarm.patch(model, trainable=True),
    ):
        with pytest.raises(reprofarm.RoundedWeightsError, match="trainable=True"):
            save()
    assert not list(tmp_path.iterdir())


def test_a_cast_that_is_refused_changes_nothing():
    model = copy.deepcopy(reprofarm.patch(build("llama")))
    expected = model(IDS).logits
    for cast in (model.half, model.model.bfloat16, lambda: model.to("cpu", torch.float16)):
        with pytest.raises(reprofarm.RoundedWeightsError, match="A cast to"):
            cast()
        assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    assert model.float() is model
    assert_same_numbers(model(IDS).logits, expected)


@pytest.mark.parametrize("options", [{"arithmetic": "ordered"}, {"trainable": True}], ids=str)
@pytest.mark.parametrize("family", ["gpt-oss", "gpt2"])
def test_weights_that_are_not_rounded_are_saved_as_they_were(family, options, place, tmp_path):
    stock = build(family, torch.bfloat16, place)
    stock.save_pretrained(tmp_path / "stock")
    reprofarm.patch(stock, **options).save_pretrained(tmp_path / "patched")
    for file in (tmp_path / "stock").iterdir():
        assert file.read_bytes() == (tmp_path / "patched" / file.name).read_bytes()


@pytest.mark.parametrize("arithmetic", ["block", "ordered"])
def test_a_copy_or_a_move_of_a_patched_model_has_its_bits(arithmetic, place):
    model = reprofarm.patch(build("gpt-oss", torch.float16), arithmetic)
    expected = model(IDS).logits
    moved = copy.deepcopy(model).to(place)
    model.model.norm.weight.zero_()
    model.lm_head.weight.copy_(torch.zeros(211, 72))
    assert not model(IDS).logits.any()
    assert moved.device.type == moved.lm_head.weight.device.type == place.type
    assert_same_numbers(moved(IDS.to(place)).logits, expected)
    assert_same_numbers(moved.cpu()(IDS).logits, expected)


def test_patching_again_changes_nothing_and_bad_arguments_are_named():
    with torch.inference_mode():
        model = reprofarm.patch(build("llama"))
    expected = model(IDS).logits
    assert_same_numbers(reprofarm.patch(model)(IDS).logits, expected)
    with pytest.raises(ValueError, match="already patched with block"):
        reprofarm.patch(model, "ordered")
    with pytest.raises(ValueError, match=r"'integer'.*\"block\" or \"ordered\""):
        reprofarm.patch(model, "integer")
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        reprofarm.patch("llama")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        model.lm_head(torch.zeros(1, 71))


def test_a_buffer_that_the_user_has_set_stays():
    model = build("llama")
    model.model.rotary_emb.inv_freq /= 4
    stretched = model.model.rotary_emb.inv_freq.clone()
    assert_same_bits(reprofarm.patch(model).model.rotary_emb.inv_freq, stretched)


@pytest.mark.parametrize("family", ["llama", "qwen3-moe", "gpt-oss", "gemma2", "gpt2", "bert"])
def test_a_trainable_model_has_the_gradients_of_the_stock_one(family, place):
    inputs = padded([tokens(30), tokens(9)], "right", place)
    inputs["labels"] = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    stock = build(family, device=place, attn_implementation="eager")
    model = reprofarm.patch(build(family, device=place), "ordered", trainable=True)
    for it in (stock, model):
        it(**inputs).loss.backward()
    for (name, ours), theirs in zip(model.named_parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-5, msg=name)


@pytest.mark.parametrize("family", ["llama", "gemma3", "gpt-oss"])
def test_a_trainers_log_probabilities_equal_the_samplers_after_each_update(family, place):
    trainer = reprofarm.patch(build(family, torch.bfloat16, place), trainable=True).train()
    trainer.gradient_checkpointing_enable()
    sampler = reprofarm.patch(build(family, torch.bfloat16, place))
    optimizer = torch.optim.AdamW(trainer.parameters(), lr=1e-2, fused=True)
    prompts = padded([tokens(25), tokens(4, seed=1)], "left", place)
    options = {"do_sample": True, "output_logits": True, "return_dict_in_generate": True}
    logits = []
    for _ in range(2):
        torch.manual_seed(0)
        out = sampler.generate(**prompts, max_new_tokens=4, **options)
        mask = torch.nn.functional.pad(prompts["attention_mask"], (0, 3), value=1)
        logits.append(trainer(out.sequences[:, :-1], mask, use_cache=False).logits)
        with reprofarm.reproducible():
            trained = logits[-1][:, -4:].float().log_softmax(-1)
            sampled = torch.stack([step.log_softmax(-1) for step in out.logits], 1)
            trained.gather(2, out.sequences[:, -4:, None]).mean().backward()
        assert_same_numbers(trained, sampled)
        optimizer.step()
        sampler.load_state_dict(trainer.state_dict())
    assert relative_error(logits[1][0, :25], logits[0][0, :25]) > 0.05


def test_an_update_that_leaves_no_trace_takes_effect():
    model = reprofarm.patch(build("llama"), trainable=True)
    options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
    before = model.generate(IDS, **options).logits[0]
    model.lm_head.weight.data.mul_(2)
    assert_same_numbers(model.generate(IDS, **options).logits[0], before * 2)
    assert_same_numbers(model(IDS).logits[:, -1], before * 2)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_new_weights_for_inference_take_effect_however_they_are_written(family):
    source = build(family)
    for weight in source.parameters():
        weight.data *= 0.75
    expected = reprofarm.patch(copy.deepcopy(source))(IDS).logits
    for write in (lambda a, b: a.data.copy_(b), lambda a, b: setattr(a, "data", b.detach())):
        model = reprofarm.patch(build(family))
        for ours, new in zip(model.parameters(), source.parameters(), strict=True):
            write(ours, new)
        assert_same_numbers(model(IDS).logits, expected)


def test_a_backward_pass_through_rounded_weights_is_refused():
    model = reprofarm.patch(build("llama"))
    out = model(inputs_embeds=numbers(1, 3, 72).requires_grad_())
    with pytest.raises(reprofarm.RoundedWeightsError, match="backward pass"):
        out.logits.sum().backward()


@pytest.mark.parametrize("arithmetic", ["block", "ordered"])
def test_it_runs_on_the_callers_streams(arithmetic, gpu):
    """Work on any other stream would read the inputs before the delayed copies had made them."""
    model = reprofarm.patch(build("gpt-oss", torch.bfloat16, gpu).model.layers[0].mlp, arithmetic)
    inputs = [numbers(4, 300, 72, seed=seed).to(gpu, torch.bfloat16) for seed in range(3)]
    expected = [model(x)[0] for x in inputs]
    late, outputs = [torch.zeros_like(x) for x in inputs], []
    torch.cuda.synchronize()
    for x, delayed in zip(inputs, late, strict=True):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            outputs.append(model(delayed.copy_(x))[0])
    torch.cuda.synchronize()
    assert_same_numbers(torch.stack(outputs), torch.stack(expected))


def captured(call):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, call()


@pytest.mark.parametrize("arithmetic", ["block", "ordered"])
@pytest.mark.parametrize("family", ["llama", "qwen3-moe", "gpt-oss", "bert"])
@torch.no_grad()
def test_a_graph_follows_new_tokens_padding_and_weights(family, arithmetic, gpu):
    model = build(family, torch.bfloat16, gpu)
    reprofarm.patch(model, arithmetic, trainable=family == "qwen3-moe")
    inputs = padded([tokens(140), tokens(9)], "left", gpu)
    graph, logits = captured(lambda: model(**inputs, use_cache=False).logits)
    for name, tensor in padded([tokens(70, seed=1), tokens(140, seed=2)], "right", gpu).items():
        inputs[name].copy_(tensor)
    model.load_state_dict({k: v * 0.75 for k, v in build(family).state_dict().items()})
    graph.replay()
    assert_same_numbers(logits, model(**inputs, use_cache=False).logits)


def test_a_graph_decodes_with_a_static_cache(gpu):
    model = reprofarm.patch(build("llama", torch.bfloat16, gpu))
    ids = tokens(2, 132).to(gpu)
    cache = continuing(model, transformers.StaticCache(config=model.config, max_cache_len=140))
    model(ids[:, :125], **cache)
    token = ids[:, 125:126].clone()
    graph, logits = captured(lambda: model(token, **cache).logits)
    expected = model(ids).logits
    for position in range(126, 132):
        token.copy_(ids[:, position, None])
        graph.replay()
        assert_same_numbers(logits[:, 0], expected[:, position])
