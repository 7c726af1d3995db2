"""A patched model raises where it cannot promise the same bits, and `audit` lists those places."""

import pytest
import reprofarm
import torch
import transformers
from torch import nn
from torch.nn import functional

from .models import FAMILIES, assert_same_numbers, build, inputs_for, numbers, tokens

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
X = numbers(4, 8)


class Calls(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


def around(call):
    """A model whose module "1.0" makes the call."""
    return nn.Sequential(nn.Linear(8, 8), nn.Sequential(Calls(call))).eval()


@torch.library.custom_op("reprofarm_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


UNCOVERED = {
    "aten.erfinv": torch.erfinv,
    "aten.cumprod": lambda x: x.cumprod(1),
    "aten._fft_r2c": torch.fft.rfft,
    "aten.atan": lambda x: x.long().atan(),
    "aten.abs": lambda x: torch.complex(x, x).abs(),
    "aten.exp": lambda x: x.double().exp(),
    "aten.randn_like": torch.randn_like,
    "aten.randint": lambda x: torch.randint(9, (3,)),
    "aten.multinomial": lambda x: x.abs().multinomial(1),
    "aten.bernoulli": functional.dropout,
    "aten.index_put": lambda x: x.index_put((torch.tensor([0, 0]),), x[:2], accumulate=True),
    "aten.convolution": lambda x: functional.conv_transpose1d(x, x[:, None]),
    "batch_norm": lambda x: functional.batch_norm(x, None, None, training=True),
    "scaled_dot_product": lambda x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1),
    "reprofarm_tests.twice": twice,
    "numpy": lambda x: x.detach().numpy(),
    "data_ptr": lambda x: x.data_ptr(),
}


@pytest.mark.parametrize("name", UNCOVERED)
def test_an_uncovered_operator_raises_with_its_name_and_module_as_the_audit_says(name):
    model = around(UNCOVERED[name])
    listed = reprofarm.audit(model, X)
    model(X)
    reprofarm.patch(model)
    for mode in (torch.enable_grad, torch.inference_mode):
        with (
            mode(),
            pytest.raises(reprofarm.UncoveredOperatorError, match=f"{name}.* in 1.0: ") as e,
        ):
            model(X)
        assert e.value.uncovered == listed[0]
    assert reprofarm.audit(model, X) == listed
    assert X.erfinv().isfinite().all(), "the guard has ended with the error"


def test_an_audit_lists_every_place_once():
    model = nn.Sequential(Calls(lambda x: x.atan().atan().sinh()), Calls(torch.atan))
    assert [(it.operator, it.module) for it in reprofarm.audit(model, X)] == [
        ("aten.atan.default", "0"),
        ("aten.sinh.default", "0"),
        ("aten.atan.default", "1"),
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_audit_of_a_covered_model_finds_nothing_and_leaves_it_stock(family):
    model = build(family)
    inputs = inputs_for(model, 9)
    before = model(**inputs).logits
    assert reprofarm.audit(model, **inputs) == []
    assert_same_numbers(model(**inputs).logits, before)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_compilation_raises(fullgraph):
    options = {"backend": "eager", "fullgraph": fullgraph}
    model = reprofarm.patch(around(torch.sin))
    compiled_call = torch.compile(lambda x: x.sin() + 1, **options)
    compiled_call(X)
    for call in (
        torch.compile(model, **options),
        torch.compile(lambda x: model(x) + 1, **options),
        reprofarm.patch(around(compiled_call)),
    ):
        torch.compiler.reset()
        # With fullgraph, torch reports the error in one of its own.
        with pytest.raises(RuntimeError, match=None if fullgraph else "cannot be compiled"):
            call(X)
    with pytest.raises(reprofarm.CompilationError, match=r"before torch\.compile"):
        reprofarm.patch(torch.compile(around(torch.sin), **options))


def test_export_raises():
    with pytest.raises(reprofarm.CompilationError):
        torch.export.export(reprofarm.patch(around(torch.sin), trainable=True), (X,), strict=False)


def test_native_code_raises():
    """TorchScript calls ATen from C++, as an extension does."""
    native = torch.jit.CompilationUnit("def make(x):\n  return torch.empty_like(x)\n").make
    assert [it.operator for it in reprofarm.audit(Calls(native), X)] == [
        "the TorchScript function make",
        "an extension's kernel",
    ]


def wave(x):
    return x.sin() * x.exp() + x


# The newest versions of torch can neither script nor trace.
if hasattr(torch.jit, "script"):

    def test_a_scripted_function_is_covered_and_a_scripted_or_traced_module_is_refused(place):
        scripted, x = torch.jit.script(wave), numbers(999).to(place)
        for _ in range(3):
            scripted(x)
        assert_same_numbers(reprofarm.patch(Calls(scripted))(x), reprofarm.patch(Calls(wave))(x))
        model = nn.Sequential(torch.jit.script(nn.Tanh()))
        assert [it.module for it in reprofarm.audit(model, X)] == ["0"]
        with pytest.raises(reprofarm.UncoveredOperatorError, match="TorchScript module in 0"):
            reprofarm.patch(model)
        with pytest.raises(reprofarm.CompilationError):
            torch.jit.trace(reprofarm.patch(Calls(wave)), (X,))


def test_settings_that_differ_between_devices_raise():
    model = reprofarm.patch(around(torch.sin))
    with torch.autocast("cpu"), pytest.raises(reprofarm.UncoveredOperatorError, match="autocast"):
        model(X)
    with pytest.raises(reprofarm.UncoveredOperatorError, match="autocast"):
        reprofarm.patch(Calls(torch.autocast("cpu")(lambda x: x @ x.T)))(X)
    torch.set_flush_denormal(True)
    try:
        with pytest.raises(reprofarm.UncoveredOperatorError, match="subnormal"):
            model(X)
    finally:
        torch.set_flush_denormal(False)


def test_dropout_in_attention_raises():
    model = reprofarm.patch(build("llama", attention_dropout=0.1), trainable=True).train()
    with pytest.raises(reprofarm.UncoveredOperatorError, match=r"layers\.0\.self_attn.*eval\(\)"):
        model(tokens(1, 3))


def test_a_model_whose_cache_changes_its_bits_is_refused_and_stays_stock():
    config = transformers.MambaConfig(vocab_size=211, hidden_size=16, num_hidden_layers=1)
    model = transformers.MambaForCausalLM(config).eval()
    with pytest.raises(reprofarm.UncoveredOperatorError, match="other bits with a cache"):
        reprofarm.patch(model)
    assert "forward" not in vars(model)
    assert "with a cache" in reprofarm.audit(model, tokens(1, 3))[0].reason


def test_a_rope_that_follows_the_longest_sequence_raises_from_there_on():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    model = reprofarm.patch(build("llama", rope_parameters=rope, max_position_embeddings=16))
    model(tokens(1, 16))
    with pytest.raises(reprofarm.UncoveredOperatorError, match="keep within 16 tokens"):
        model(tokens(1, 17))
