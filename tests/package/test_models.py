"""A patched model computes what it did, and no batch, padding or cache changes a bit of that."""

import random

import pytest
import reprofarm
import torch
import transformers
from bench.patch_accuracy import compare

from .models import (
    DECODERS,
    FAMILIES,
    assert_same_numbers,
    build,
    continuing,
    fill,
    inputs_for,
    numbers,
    padded,
    relative_error,
    tokens,
)

ARITHMETICS = ["block", "ordered"]
WITH_LOGITS = {"output_logits": True, "return_dict_in_generate": True}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_patched_model_is_close_to_the_stock_one(family, place):
    stock = build(family, attn_implementation="eager")
    inputs = inputs_for(stock, 50)
    if "input_ids" in inputs:
        inputs = padded([tokens(50), tokens(9)], "right")
    real = inputs.get("attention_mask", torch.ones(2)).bool()
    expected = stock(**inputs).logits[real]
    inputs = {name: tensor.to(place) for name, tensor in inputs.items()}
    for arithmetic, tolerance in (("ordered", 2e-5), ("block", 2e-2)):
        model = reprofarm.patch(build(family, device=place), arithmetic)
        assert relative_error(model(**inputs).logits[real], expected) < tolerance


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("family", [*DECODERS, "bert"])
def test_no_batch_or_padding_changes_a_bit(family, arithmetic, place):
    chance = random.Random(family + arithmetic)
    model = reprofarm.patch(build(family, torch.bfloat16, place), arithmetic)
    lengths = [chance.randint(129, 160), chance.randint(21, 128), 1]
    rows = [tokens(length, seed=length) for length in lengths]
    alone = torch.cat([model(row[None].to(place)).logits[0] for row in rows])
    for side in ("left", "right"):
        inputs = padded(rows, side, place)
        with torch.inference_mode():
            assert_same_numbers(model(**inputs).logits[inputs["attention_mask"] == 1], alone)


def test_no_number_of_threads_changes_a_bit():
    model, ids = reprofarm.patch(build("gpt-oss"), trainable=True), tokens(2, 150)
    expected = model(ids).logits
    torch.set_num_threads(3)
    assert_same_numbers(model(ids).logits, expected)


def test_no_batch_changes_a_bit_of_an_images_logits(place):
    model = reprofarm.patch(build("vit", torch.bfloat16, place))
    images = numbers(3, 3, 48, 48).to(place, torch.bfloat16)
    assert_same_numbers(model(images).logits[1:2], model(images[1:2]).logits)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("family", DECODERS)
def test_generate_has_the_logits_of_one_pass_with_no_cache(family, cache, place):
    """The longer prompt's new tokens cross into a second block of keys."""
    arithmetic, dtype = (
        ("block", torch.bfloat16) if cache == "dynamic" else ("ordered", torch.float32)
    )
    model = reprofarm.patch(build(family, dtype, place), arithmetic)
    rows = [tokens(126), tokens(18, seed=1)]
    options = {"max_new_tokens": 5, "cache_implementation": cache, **WITH_LOGITS}
    out = model.generate(**padded(rows, "left", place), **options)
    for i, row in enumerate(rows):
        whole = model(out.sequences[i : i + 1, 126 - len(row) : -1], use_cache=False).logits
        assert_same_numbers(torch.stack(out.logits, 1)[i], whole[0, -5:].float())


@pytest.mark.parametrize("arithmetic", ARITHMETICS)
@pytest.mark.parametrize("seed", range(3))
def test_no_chunking_of_a_padded_prompt_changes_a_bit_in_a_sliding_cache(seed, arithmetic, place):
    chance = random.Random(seed)
    window = chance.choice([1 + seed, 70, 128, 150]) + 1
    model = reprofarm.patch(build("gpt-oss", device=place, sliding_window=window), arithmetic)
    inputs = padded([tokens(330), tokens(chance.randint(150, 329), seed=1)], "left", place)
    ids, mask = inputs.values()
    cache, pieces = transformers.DynamicCache(config=model.config), []
    ends = sorted({*chance.sample(range(1, 329), 4), 329, 330})
    for begin, end in zip([0, *ends], ends, strict=False):
        pieces.append(model(ids[:, begin:end], mask[:, :end], **continuing(model, cache)).logits)
    assert_same_numbers(torch.cat(pieces, 1)[mask == 1], model(**inputs).logits[mask == 1])


@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_packed_sequences_have_the_bits_of_separate_ones(family, place):
    model = reprofarm.patch(build(family, torch.bfloat16, place))
    rows = [tokens(1, length, seed=length).to(place) for length in (37, 140, 1, 5)]
    positions = torch.cat([torch.arange(row.shape[1], device=place) for row in rows])[None]
    packed = model(torch.cat(rows, 1), position_ids=positions, use_cache=False).logits
    assert_same_numbers(packed, torch.cat([model(row).logits for row in rows], 1))


def test_a_mask_of_the_users_own_is_obeyed(place):
    seen = (numbers(1, 1, 30, 30) > 0).tril() | torch.eye(30, dtype=torch.bool)
    added = torch.where(seen, 0, torch.finfo(torch.float32).min)
    model = reprofarm.patch(build("llama", device=place), "ordered")
    for mask in (seen, added, added + numbers(1, 4, 30, 30)):
        expected = build("llama")(tokens(1, 30), mask).logits
        assert (
            relative_error(model(tokens(1, 30).to(place), mask.to(place)).logits, expected) < 2e-5
        )


def test_padding_inside_a_window_gives_the_same_with_a_cache_as_without(place):
    model = reprofarm.patch(build("gemma3", device=place))
    ids, mask = tokens(1, 160).to(place), torch.ones(1, 160, dtype=torch.long, device=place)
    mask[:, 150:153] = 0
    cache = continuing(model, transformers.DynamicCache(config=model.config))
    model(ids[:, :-1], mask[:, :-1], **cache)
    step = model(ids[:, -1:], mask, **cache).logits
    assert_same_numbers(step, model(ids, mask).logits[:, -1:])


@pytest.mark.parametrize("size", [6, 64, 128, 200, 300])
@pytest.mark.parametrize("arithmetic", ARITHMETICS)
def test_a_head_of_any_size_has_the_bits_of_a_cpu_in_decoding_too(size, arithmetic, place):
    model = reprofarm.patch(build("llama", torch.bfloat16, head_dim=size), arithmetic)
    ids = tokens(2, 131)
    expected = model(ids).logits
    model.to(place)
    cache = continuing(model, transformers.DynamicCache(config=model.config))
    pieces = [model(piece, **cache).logits for piece in ids.to(place).split(130, 1)]
    assert_same_numbers(torch.cat(pieces, 1), expected)


def test_sampled_tokens_follow_the_seed_and_not_the_batch(place):
    model = reprofarm.patch(build("llama", torch.bfloat16, place))
    rows = [tokens(9), tokens(4, seed=1)]

    def sample(rows, seed):
        torch.manual_seed(seed)
        options = {"do_sample": True, "top_p": 0.9, "num_return_sequences": 2, "max_new_tokens": 6}
        return model.generate(**padded(rows, "left", place), **options)[:, -6:].tolist()

    together = sample(rows, 1)
    assert together == sample(rows[:1], 1) + sample(rows[1:], 1)
    assert together[0] != together[1]
    assert together != sample(rows, 2)


def test_tokens_are_sampled_with_their_probabilities():
    model = reprofarm.patch(build("llama"))
    torch.manual_seed(0)
    options = {"do_sample": True, "top_k": 3, "temperature": 0.2, "num_return_sequences": 2000}
    sampled = model.generate(tokens(1, 1), max_new_tokens=1, **options)[:, -1]
    logits, likeliest = model(tokens(1, 1)).logits[0, -1].topk(3)
    shares = (sampled[:, None] == likeliest).float().mean(0)
    torch.testing.assert_close(shares, (logits / 0.2).softmax(0), rtol=0, atol=0.04)


def test_beam_search_finds_what_the_stock_model_finds(place):
    options = {"num_beams": 3, "max_new_tokens": 5}
    model = reprofarm.patch(build("llama", device=place), "ordered")
    expected = build("llama").generate(tokens(2, 7), **options)
    assert model.generate(tokens(2, 7).to(place), **options).tolist() == expected.tolist()
    assert model.generate(tokens(2, 7).to(place), do_sample=True, **options).shape == (2, 12)


def test_an_image_whose_tokens_see_each_other_inside_a_window(place):
    vision = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 4}
    config = transformers.Gemma3Config(
        text_config=FAMILIES["gemma3"][1],
        vision_config=vision,
        mm_tokens_per_image=16,
        image_token_index=5,
    )
    model = fill(transformers.Gemma3ForConditionalGeneration(config)).to(place)
    prompt = tokens(60).clamp(min=6).index_fill(0, torch.arange(30, 46), 5)

    def inputs(rows):
        text = padded(rows, "left", place)
        image = numbers(1, 3, 32, 32).to(place)
        return text | {"pixel_values": image, "token_type_ids": (text["input_ids"] == 5).long()}

    expected = model(**inputs([prompt])).logits
    reprofarm.patch(model, "ordered")
    assert relative_error(model(**inputs([prompt])).logits, expected) < 1e-4
    out = model.generate(**inputs([prompt]), max_new_tokens=3, **WITH_LOGITS)
    whole = model(**inputs([out.sequences[0, :-1].cpu(), tokens(70).clamp(min=6)])).logits
    assert_same_numbers(whole[0, -3:], torch.cat(out.logits))


def test_an_encoder_and_decoder_with_position_biases(place):
    config = transformers.T5Config(
        vocab_size=211, d_model=32, d_kv=8, d_ff=50, num_layers=1, decoder_start_token_id=0
    )
    model = fill(transformers.T5ForConditionalGeneration(config)).to(place)
    rows, options = [tokens(30), tokens(7, seed=1)], {"min_new_tokens": 3, "max_new_tokens": 3}
    expected = model.generate(rows[1][None].to(place), **options, **WITH_LOGITS).logits
    reprofarm.patch(model, "ordered")
    batched = model.generate(**padded(rows, "left", place), **options, **WITH_LOGITS).logits
    alone = model.generate(
        rows[1][None].to(place), use_cache=False, **options, **WITH_LOGITS
    ).logits
    assert_same_numbers(torch.stack(batched)[:, 1:], torch.stack(alone))
    assert relative_error(torch.stack(alone), torch.stack(expected)) < 2e-5


def test_torchs_own_transformer_with_padding(place):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 50, batch_first=True)
    model = fill(torch.nn.TransformerEncoder(layer, 2)).to(place)
    x = numbers(2, 20, 32).to(place)
    is_padding = (torch.arange(20) < torch.tensor([[0], [7]])).to(place)
    expected = model(x[1:, 7:])
    reprofarm.patch(model, "ordered")
    assert_same_numbers(model(x, src_key_padding_mask=is_padding)[1:, 7:], model(x[1:, 7:]))
    assert relative_error(model(x[1:, 7:]), expected) < 2e-5


def test_patched_smollm2_is_closer_to_fp32_than_stock_bf16_is(smollm2):
    text = "Floating-point addition is not associative, so a sum depends on the order of its terms."
    errors = compare(smollm2, text * 3, passages=1, length=48, arithmetics=["block"])
    assert errors["patched float32, block"].divergence < errors["stock bfloat16"].divergence
    assert errors["patched bfloat16, block"].divergence < errors["stock bfloat16"].divergence
