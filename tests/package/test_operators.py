"""Each covered operator computes what torch's does. test_devices.py compares their bits."""

import math
import random

import pytest
import reprofarm
import torch
from torch.nn import functional

from .models import assert_same_bits, assert_same_numbers, bits, numbers, relative_error
from .operators import CALLS


def operands(place, dtype=torch.float32):
    return [numbers(6, 10, 37, seed=seed, size=3).to(place, dtype) for seed in (1, 2)]


@pytest.mark.parametrize("name", CALLS)
def test_an_operator_and_its_gradient_are_those_of_torch(name, place):
    ours = [it.requires_grad_() for it in operands(place)]
    exact = [it.double().requires_grad_() for it in operands("cpu")]
    plain = operands(place)
    with reprofarm.reproducible("ordered"):
        actual = CALLS[name](*ours)
        with torch.inference_mode():
            inferred = CALLS[name](*plain)
    assert_same_numbers(inferred, actual)
    expected = CALLS[name](*exact)
    assert actual.shape == expected.shape
    torch.testing.assert_close(actual.double().cpu(), expected.double(), rtol=2e-5, atol=2e-5)
    if expected.requires_grad and name != "floor_divide":
        weights = numbers(*expected.shape)
        (actual * weights.to(place)).sum().backward()
        (expected * weights).sum().backward()
        # A GPU's backward pass may use TF32.
        torch.testing.assert_close(ours[0].grad.cpu().double(), exact[0].grad, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_operators_keep_a_16_bit_type(dtype):
    x, y = operands("cpu", dtype)
    for name, call in CALLS.items():
        with reprofarm.reproducible():
            actual = call(x, y)
        expected = call(x, y)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        assert name == "zeros" or relative_error(actual, expected) < 0.02, name


# The largest error of each, in units of the last place.
ULPS = {
    torch.exp: 1,
    torch.expm1: 0.51,
    torch.log: 0.51,
    torch.log1p: 0.51,
    torch.log2: 0.51,
    torch.sqrt: 0.5,
    torch.rsqrt: 1.5,
    torch.sin: 0.51,
    torch.cos: 0.51,
    torch.tanh: 3,
    torch.erf: 4,
    torch.sigmoid: 3,
}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -3.0, 1e-42, 1e30, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("function", ULPS, ids=lambda it: it.__name__)
def test_an_elementary_function_is_accurate_at_every_size(function, place):
    x = torch.cat([numbers(500, seed=power + 150) * 2.0**power for power in range(-140, 30)])
    x = torch.cat([x, torch.tensor([it for it in SPECIAL if it != 1e30])])
    with reprofarm.reproducible():
        actual = function(x.to(place)).cpu()
    exact = function(x.double())
    rounded = exact.float()
    is_normal = rounded.isfinite() & (rounded.abs() >= 2.0**-126)
    ulp = (rounded.abs().nextafter(torch.tensor(math.inf)) - rounded.abs()).double()
    assert ((actual - exact).abs() / ulp)[is_normal].max() <= ULPS[function]
    torch.testing.assert_close(
        actual[~is_normal], rounded[~is_normal], rtol=0, atol=2.0**-126, equal_nan=True
    )


def test_pow_has_the_special_values_of_c(place):
    base, exponent = torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).T
    with reprofarm.reproducible():
        actual = base.to(place) ** exponent.to(place)
    assert_same_bits(actual, (base.double() ** exponent.double()).float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_16_bit_number_is_widened_and_rounded_as_torch_does_it(dtype, place):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype).to(place)
    with reprofarm.reproducible():
        for function in (torch.exp, torch.tanh, torch.rsqrt):
            assert_same_bits(function(x), function(x.float()).to(dtype))


@pytest.mark.parametrize("seed", range(10))
def test_a_sum_ignores_the_order_of_its_terms_and_any_zeros_among_them(seed, place):
    chance = random.Random(seed)
    terms = [chance.uniform(-1, 1) * 2.0 ** chance.randint(-30, 9) for _ in range(3**seed)]
    terms = torch.tensor(terms).tolist()
    others = terms + [0.0, -0.0] * chance.randint(1, 300)
    chance.shuffle(others)
    with reprofarm.reproducible():
        total, other = (torch.tensor(it, device=place).sum() for it in (terms, others))
    assert_same_numbers(total, other)
    assert total.item() == pytest.approx(math.fsum(terms), rel=2**-23)


def test_sums_of_infinities_and_of_nothing(place):
    inf = math.inf
    rows = torch.tensor([[inf, 1], [-inf, -inf], [inf, -inf], [math.nan, inf], [3e38, 3e38]])
    with reprofarm.reproducible():
        sums, empty = rows.to(place).sum(1), rows.to(place)[:, :0].sum(1)
    assert_same_bits(sums, rows.sum(1))
    assert_same_bits(empty, torch.zeros(5))


@pytest.mark.parametrize("seed", range(10))
def test_masked_keys_change_no_bit_of_attention_wherever_they_lie(seed, place):
    chance = random.Random(seed)
    keys = chance.randint(2, 300)
    q, k, v = (numbers(2, keys, 13, seed=seed + i, size=2).to(place) for i in range(3))
    seen = torch.tensor([True] + [chance.random() < 0.6 for _ in range(keys - 1)], device=place)
    seen = seen.roll(chance.randrange(keys))
    with reprofarm.reproducible():
        masked = functional.scaled_dot_product_attention(q, k, v, seen)
        alone = functional.scaled_dot_product_attention(q[1:, :1], k[1:, seen], v[1:, seen])
    assert_same_numbers(masked[1:, :1], alone)


def test_equal_elements_keep_the_order_of_their_indices(place):
    x = torch.tensor([0.0, 1, -0.0, 1, 0, 1] * 20, device=place)
    with reprofarm.reproducible():
        assert x.topk(4).indices.tolist() == [1, 3, 5, 7]
        assert x.argsort()[:4].tolist() == [0, 2, 4, 6]
        largest = x[2:3].amax()
    assert bits(largest) == 0


def test_a_product_that_is_done_in_pieces_has_the_bits_of_its_rows(place):
    x, weight = numbers(300, 2).to(place), numbers(2**18 + 3, 2, seed=1).to(place)
    with reprofarm.reproducible():
        whole = functional.linear(x, weight, weight[:, 0])
        some = functional.linear(x[250:260], weight, weight[:, 0])
    assert_same_numbers(whole[250:260], some)
