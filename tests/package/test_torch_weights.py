"""torch.compile sees every change to a parameter or a buffer, unless it is told of none."""

import copy
import gc
import weakref

import pytest
from taut import Builder

torch = pytest.importorskip("torch")
nn = torch.nn
from taut._torch import weights  # noqa: E402
from torch_backend import Record, check, compiled  # noqa: E402


@pytest.fixture(params=["default", "inputs"])
def place(request, device, monkeypatch):
    """A device. The CPU also takes the way of a GPU, where weights are always inputs."""
    if request.param == "inputs":
        if device != "cpu":
            pytest.skip("it is the default")
        monkeypatch.setattr(weights, "can_check", lambda _: False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return device


def make(device):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5)
    model = nn.Sequential(*layers).eval().to(device, memory_format=torch.channels_last)
    return model, torch.randn(6, 3, 4, 4, device=device)


def fused_adam_step(model, x):
    with torch.enable_grad():
        model(x).square().sum().backward()
    torch.optim.Adam(model.parameters(), 0.1, fused=True).step()


def training_forward(model, x):
    model.train()(x * 3 + 1)
    model.eval()


def add_to_data(model, _):
    model[4].weight.data += 1


def load_state_dict(model, _, **options):
    model.load_state_dict({name: x * 2 for name, x in model.state_dict().items()}, **options)


def replace_data(model, _):
    model[0].weight.data = model[0].weight.data * 2


def transpose_data(model, _):
    model[0].weight.data = model[0].weight.data.mT


def swap_two_elements(model, _):
    row = model[4].weight.data[-1]
    row[[-1, -2]] = row[[-2, -1]]


def write_through_dlpack(model, _):
    torch.from_dlpack(model[0].weight.detach())[-1, -1, -1, -1] += 1


CHANGES = {
    "fused Adam": (torch.no_grad, fused_adam_step),
    "batch norm": (torch.no_grad, training_forward),
    "data": (torch.no_grad, add_to_data),
    "inference mode": (torch.inference_mode, load_state_dict),
    "assign": (torch.no_grad, lambda *given: load_state_dict(*given, assign=True)),
    "new data": (torch.no_grad, replace_data),
    "new strides": (torch.no_grad, transpose_data),
    "swap": (torch.no_grad, swap_two_elements),
    "another owner": (torch.no_grad, write_through_dlpack),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_seen(name, place):
    mode, change = CHANGES[name]
    with Record() as record, mode():
        model, x = make(place)
        ours = compiled(model)
        last = ours(x)
        for _ in range(3):
            change(model, x)
            got = ours(x)
            torch.testing.assert_close(got, model(x), rtol=1e-4, atol=1e-4)
            assert not torch.allclose(got, last)
            last = got
    assert record.builds > 0
    assert record.left == []


def test_statistics_that_compiled_code_moves_are_seen(place):
    theirs, x = make(place)
    model = copy.deepcopy(theirs)
    with Record(), torch.no_grad():
        ours = compiled(model)
        for is_training in (False, True, False, True, False):
            got, want = ours.train(is_training)(x + 2), theirs.train(is_training)(x + 2)
            torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(model.state_dict(), theirs.state_dict())


def test_a_buffer_that_each_call_replaces_stops_causing_builds(place):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3, device=place))

        def forward(self, x):
            self.total = self.total + x
            return self.total * 2

    with Record() as record, torch.no_grad():
        ours, x = compiled(Counter()), torch.ones(3, device=place)
        assert [ours(x)[0].item() for _ in range(8)] == list(range(2, 17, 2))
    assert record.builds <= 3


def test_a_change_anywhere_in_a_large_weight_is_seen():
    model, x = nn.Linear(1031, 2053, bias=False), torch.ones(1, 1031)
    with Record(), torch.no_grad():
        ours = compiled(model)
        ours(x)
        for row in (1000, -1):
            model.weight.detach().numpy()[row, -1] += 1
            torch.testing.assert_close(ours(x), model(x), rtol=1e-4, atol=1e-4)


def test_a_dropped_module_frees_its_weights(place):
    with Record(), torch.no_grad():
        apply = compiled(lambda module, x: module(x))
        model, x = make(place)
        apply(model, x)
        weight = weakref.ref(model[0].weight)
        del model
        gc.collect()
        assert weight() is None


def varied_layers():
    torch.manual_seed(0)
    twice = nn.BatchNorm2d(8)
    model = nn.Sequential(
        *(nn.Conv2d(3, 5, 1), nn.BatchNorm2d(5), nn.Conv2d(5, 8, 3), twice, nn.ReLU(), twice),
        *(nn.BatchNorm2d(8, eps=0.5), nn.BatchNorm2d(8, affine=False), nn.GroupNorm(2, 8)),
        *(nn.Flatten(), nn.Linear(32, 7), nn.BatchNorm1d(7), nn.LayerNorm(7), nn.Linear(7, 16)),
    )
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5)
    return model.eval()


def test_each_layer_gets_its_own_vectors(place):
    model, x = varied_layers().to(place), torch.randn(2, 3, 4, 4, device=place)
    assert check(model, [x], tolerance=1e-4).left == []
    check(model, [x], precision="fp16", tolerance=0.02)
    with torch.autocast(place, torch.float16):
        check(model, [x], tolerance=0.02)
    check(model.half(), [x.half()], tolerance=0.02)


def test_vectors_that_are_inputs_join_their_layers_kernels(taut, root, monkeypatch):
    if not (root / "build/lib/taut/cuda_build.so").exists():
        pytest.skip("built without CUDA")
    build = Builder.build

    def build_for_both(builder, network, **options):
        build(builder, network, precision="fp16", targets=["sm_90"]).save(taut.folder / "plan")
        return build(builder, network, **options)

    monkeypatch.setattr(Builder, "build", build_for_both)
    monkeypatch.setattr(weights, "can_check", lambda _: False)
    layers = [(nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.ReLU()) for _ in range(2)]
    check(nn.Sequential(*layers[0], *layers[1]).eval(), [torch.randn(2, 16, 8, 8)])
    assert "conv add multiply relu" in taut("inspect", "plan").stdout


def test_frozen_weights_are_constants(device):
    model, x = make(device)
    with Record() as record, torch.no_grad(), torch.backends.cudnn.flags(allow_tf32=False):
        ours, before = compiled(model, freezing=True), model(x)
        torch.testing.assert_close(ours(x), before)
        model[4].bias.data += 1
        torch.testing.assert_close(ours(x), before)
    assert record.builds == 1
    with pytest.raises(Exception, match="freezing is True or False"), torch.no_grad():
        compiled(model, freezing="no")(x)


def test_weights_that_are_inputs_cannot_be_quantized(device, monkeypatch):
    model, x = nn.Linear(256, 256).to(device), torch.randn(2, 256, device=device)
    with Record(), torch.no_grad():
        got = compiled(model, weight_dtype="int8", freezing=True)(x)
        assert 1e-4 < (got - model(x)).abs().max() < 0.03
    if device == "cpu":
        monkeypatch.setattr(weights, "can_check", lambda _: False)
    with Record(), torch.no_grad(), pytest.raises(Exception, match='add "freezing": True'):
        compiled(model, weight_dtype="int8")(x)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_call_waits_only_in_fp16_and_a_captured_one_reads_the_weights(device, precision):
    if device == "cpu":
        pytest.skip("streams are for GPUs")
    model, x = make(device)
    with Record() as record, torch.no_grad():
        ours = compiled(model, precision=precision)
        for _ in range(3):
            ours(x)
        torch.cuda._sleep(400_000_000)
        ours(x)
        assert torch.cuda.current_stream().query() == (precision == "fp16")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            got = ours(x)
        add_to_data(model, x)
        graph.replay()
        torch.testing.assert_close(got, model(x), rtol=1e-2, atol=1e-2)
    assert record.builds == 1
