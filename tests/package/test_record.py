"""What `record` writes, in this process. tests/end_to_end/programs/ has it under a farm."""

import dataclasses
import itertools
import json
import random

import pytest
import reprofarm
import safetensors.torch
import torch
import transformers
from reprofarm._record import entries, tensors

FILE = "modules.safetensors"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Records `work` as an agent would have it, and returns the outputs and the notes."""
    numbers = itertools.count()

    def recorded(model, work, focus="", **options):
        folder = tmp_path / f"run{next(numbers)}"
        folder.mkdir()
        monkeypatch.setenv("REPROFARM_OUTPUT", str(folder))
        monkeypatch.setenv("REPROFARM_FOCUS", focus and f"{FILE}:{focus}")
        for name in ("inputs", "versions"):
            monkeypatch.setenv(f"REPROFARM_{name.upper()}", str(folder / name))
        with reprofarm.record(model, **options):
            work()
        outputs = safetensors.torch.load_file(folder / FILE)
        return Record(outputs, *((folder / it).read_text() for it in ("inputs", "versions")))

    return recorded


@dataclasses.dataclass
class Record:
    outputs: dict
    inputs: str
    versions: str

    def differences(self, other):
        assert self.outputs.keys() == other.outputs.keys()
        return [it for it in sorted(self.outputs) if not self.outputs[it].equal(other.outputs[it])]


class Returns(torch.nn.Module):
    def forward(self, make):
        return make()


def tiny_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


def test_a_difference_in_attention_is_put_down_to_it_and_not_to_the_next_module(run, monkeypatch):
    model, tokens = tiny_llama(), torch.tensor([[1, 5, 9, 2]])

    def both(focus=""):
        sound = run(model, lambda: model(tokens), focus)
        with monkeypatch.context() as patch:
            patch.setattr(model.model.layers[1].self_attn, "scaling", 0.2501)
            return sound, run(model, lambda: model(tokens), focus)

    sound, other = both()
    first = sound.differences(other)[0]
    assert first[9:] == "model.layers.1.self_attn, o_proj's input 0"
    sound, other = both(first)
    operator, *later = sound.differences(other)
    assert operator[5:] == "scaled_dot_product_attention in model.layers.1.self_attn"
    assert f"inputs {operator[:4]}" in sound.outputs.keys() - later


@dataclasses.dataclass
class Scores:
    values: torch.Tensor


class Slotted:
    __slots__ = ("inner", "itself")

    def __init__(self, inner):
        self.inner, self.itself = inner, self


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        Scores,
        Slotted,
        lambda it: {"a": [None, (it,)]},
        lambda it: it.numpy(),
        lambda it: it.to_sparse(),
        lambda it: it.to(torch.complex64),
        lambda it: it.to(torch.float8_e4m3fn),
        lambda it: it.double(),
        lambda it: it[-1],
        lambda it: it[-1:].expand(3),
        lambda it: torch.nested.nested_tensor([it[:1], it]),
        lambda it: transformers.DynamicCache([(it.view(1, 1, 1, 4), it.view(1, 1, 1, 4))]),
    ],
)
def test_no_value_that_holds_a_tensor_is_passed_over(run, wrap):
    model = Returns()
    one, same, other = (
        run(model, lambda last=last: model(lambda: wrap(torch.tensor([0, 1, 2.0, last]))))
        for last in (3, 3, 4)
    )
    digests = [
        {k: v.item() for k, v in it.outputs.items() if k[0] == "0"} for it in (one, same, other)
    ]
    assert digests[0] == digests[1] != digests[2]
    assert any(it.startswith("result 0000 ") for it in one.outputs)


def test_what_cannot_be_recorded_is_refused(run):
    model = Returns()
    with pytest.raises(reprofarm.Error, match="cannot read Returns, a generator"):
        run(model, lambda: model(lambda: (it for it in [torch.ones(1)])))
    with pytest.raises(reprofarm.Error, match="saw no tensor"):
        run(model, lambda: model.forward(lambda: torch.ones(1)))


@pytest.mark.filterwarnings("ignore")
def test_an_encoder_that_nests_its_padded_batch_is_recorded(run):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 1).eval()
    padding = torch.tensor([[False, False, True], [False, False, False]])
    names = run(model, lambda: model(torch.randn(2, 3, 8), src_key_padding_mask=padding)).outputs
    assert any(it.endswith(" layers.0.linear2[1]") for it in names)


def test_a_compiled_model_that_is_warm_is_recorded_whole(run):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    compiled, x = torch.compile(model, backend="eager"), torch.ones(2)
    with torch.no_grad():
        compiled(x)
    assert run(model, lambda: compiled(x)).differences(run(model, lambda: model(x))) == []


def test_a_long_loop_has_few_outputs_and_each_run_of_entries_can_be_opened(run, monkeypatch):
    monkeypatch.setattr(entries, "FIRST_LONG_RUN", entries.SINGLE_ENTRIES + 128)
    model = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(49)))

    def both(focus=""):
        def loop(last):
            for step in [*range(49), last]:
                model(torch.tensor([float(step)]))

        return run(model, lambda: loop(1), focus), run(model, lambda: loop(2), focus)

    one, other = both()
    assert sum(it[0] == "0" for it in one.outputs) == entries.SINGLE_ENTRIES + 3
    assert one.differences(other)[0] == "00004224 +4096"
    one, other = both("00004224 +4096")
    assert one.differences(other)[0] == "00004900 the program, Sequential's input 0"


def test_any_changed_bit_changes_a_fingerprint_and_no_device_or_layout_does(place):
    chance = random.Random(1)
    for dtype in (torch.uint8, torch.bfloat16, torch.float32, torch.float64):
        for rows in (1, 7, 1100):
            bits = torch.randint(256, (rows, 1000 * dtype.itemsize), dtype=torch.uint8)
            before = tensors.digest_of_tensor(bits.view(dtype))
            moved = bits.view(dtype).T.contiguous().to(place).T
            assert tensors.digest_of_tensor(moved) == before
            for _ in range(2):
                bits.view(-1)[chance.randrange(bits.numel())] ^= 128
                assert tensors.digest_of_tensor(bits.view(dtype)) != before


def test_a_nan_is_shown_to_the_agent(run):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Softmax(0))
    outputs = run(model, lambda: model(torch.tensor([torch.inf]))).outputs
    assert outputs["NaN in 1"].isnan().all()


def test_gradients_are_recorded_and_can_be_opened(run):
    model = torch.nn.Linear(2, 1)

    def both(focus=""):
        def train(scale):
            model.zero_grad()
            (scale * model(torch.ones(2))).sum().backward()

        return [run(model, lambda it=it: train(it), focus, gradients=True) for it in (1, 3)]

    one, other = both()
    assert [it[9:] for it in one.differences(other)] == ["gradient of bias", "gradient of weight"]
    one, other = both(one.differences(other)[1])
    assert other.outputs["entry gradient of weight"].tolist() == [[3, 3]]


def test_the_weights_and_the_stored_config_are_inputs(run, tmp_path):
    tiny_llama().save_pretrained(tmp_path / "model")

    def inputs(change=lambda _: None):
        model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model")
        change(model)
        return run(model, lambda: model(torch.tensor([[1]]))).inputs

    sound = inputs()
    assert inputs(lambda it: it.model.rotary_emb.inv_freq.mul_(2)) == sound
    assert inputs(lambda it: it.lm_head.weight.data[-1, -1].add_(1)) != sound
    config = json.loads((tmp_path / "model/config.json").read_text())
    config["rope_parameters"]["rope_theta"] = 5e5
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    assert inputs() != sound


def test_the_settings_in_force_at_the_call_are_noted(run, place, monkeypatch, request):
    model, x = torch.nn.Linear(2, 1).to(place), torch.ones(2, device=place)
    variable = "MKL_CBWR" if place.type == "cpu" else "NVIDIA_TF32_OVERRIDE"

    def work():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            model(x)

    usual = set(run(model, lambda: model(x)).versions.split())
    monkeypatch.setenv(variable, "0")
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.allow_tf32 = True
    expected = {f"{variable}=0", "sdpa_disabled=cudnn+efficient+flash"}
    expected |= {"matmul_tf32=True"} if place.type == "cuda" else set()
    assert set(run(model, work).versions.split()) - usual == expected


def test_results_past_the_limit_are_marked_as_left_out(run):
    model = Returns()
    outputs = run(model, lambda: [model(lambda: torch.ones(3, 1 << 19)) for _ in range(3)]).outputs
    kept = {name: list(it.shape) for name, it in outputs.items() if name.startswith("result")}
    assert kept == {
        "result 0000 Returns": [3, 1 << 19],
        "result 0001 Returns": [2, 1 << 19],
        "results are left out": [1],
    }
