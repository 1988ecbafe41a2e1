import copy
import gc

import pytest
import taut

torch = pytest.importorskip("torch")
nn = torch.nn
from torch_backend import Record, check, compiled  # noqa: E402


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)).eval()


def test_one_plan_serves_all_sizes(device):
    calls = [
        [torch.randn(batch, length, 8, device=device)]
        for batch, length in [(2, 5), (3, 9), (40, 2)]
    ]
    record = check(mlp().to(device), *calls, dynamic=True)
    assert (record.builds, record.left) == (1, [])


def test_what_taut_lacks_is_left_to_pytorch(device):
    def function(x):
        spectrum = torch.fft.rfft(x.tanh() * 2).abs()
        ordered = (spectrum + 1).sort(0).values
        return ordered.exp().reshape(x.shape[0] // 2, -1) + x.sum()

    calls = [[torch.randn(rows, 6, device=device)] for rows in (4, 10)]
    record = check(function, *calls, dynamic=True, tolerance=1e-4)
    assert record.builds == 3
    assert any("aten.sort" in note for note in record.left)


def test_sizes_that_are_no_input_s_are_passed_along():
    def function(x, count):
        flat = x.flatten().sort().values
        return flat.reshape(x.shape).softmax(1) * count

    calls = [[torch.randn(rows, columns), rows + 7] for rows, columns in [(3, 4), (5, 2), (6, 9)]]
    assert check(function, *calls, dynamic=True).builds == 1


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_sizes_that_follow_from_values_are_pytorch_s():
    check(lambda x: (x[x.exp() > 1] * 2).sum() + x.tanh(), [torch.randn(9)], [torch.randn(9)])


def test_results_are_laid_out_as_pytorch_s_are(device):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()
    model = nn.Sequential(*layers).eval().to(device, memory_format=torch.channels_last)
    x = torch.randn(2, 3, 6, 6).to(device, memory_format=torch.channels_last)
    with (
        Record() as record,
        torch.inference_mode(),
        torch.backends.cudnn.flags(True, allow_tf32=False),
    ):
        got = compiled(model)(x)
        torch.testing.assert_close(got, model(x), check_stride=True)
    assert record.left == []
    check(lambda x: (x + 1)[1:].as_strided((2, 2), (1, 2)) * 2, [torch.randn(4, 4, device=device)])


def test_tensors_may_move_between_devices(device):
    def function(x, y):
        return (x.exp().to(device) * y * torch.tensor(2.0)).tanh().cpu() + x, y + x.sum()

    check(function, [torch.randn(5), torch.randn(5, device=device)])


def test_each_module_has_its_own_weights_and_changes_are_seen():
    first, second, x = mlp(), mlp(), torch.randn(3, 8)
    with Record() as record, torch.no_grad():
        apply = compiled(lambda module: module(x))
        for module in (first, second, first, second):
            torch.testing.assert_close(apply(module), module(x))
        assert record.builds == 2
        for _ in range(6):
            first[0].bias.add_(1)
            torch.testing.assert_close(apply(first), first(x))
        assert record.builds == 4  # by then the bias is an input
        for _ in range(3):
            del second
            gc.collect()
            second = mlp()
            torch.testing.assert_close(apply(second), second(x))


def test_inputs_and_buffers_are_changed_as_in_pytorch():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x.relu_()
            return self.total * 2

    theirs = Counter()
    ours = copy.deepcopy(theirs)
    with Record() as record, torch.inference_mode():
        run = compiled(ours)
        for x in torch.randn(3, 3):
            y = x.clone()
            torch.testing.assert_close([run(y), y, ours.total], [theirs(x), x, theirs.total])
    assert record.builds == 1


def test_half_types_and_autocast(device):
    x = torch.randn(2, 3, 5, 8, device=device)
    check(mlp().to(device).bfloat16(), [x.bfloat16()], tolerance=0.02)
    check(lambda x: x * 1e-9 * 1e5, [torch.full([3], 6e4, device=device).half()], tolerance=0.02)
    layers, attend = mlp().to(device), nn.functional.scaled_dot_product_attention
    with torch.autocast(device):
        check(lambda x: layers(attend(x, x, x)), [x], tolerance=0.02)


def test_training_stays_in_pytorch():
    model = mlp()
    with Record() as record:
        compiled(model)(torch.randn(3, 8)).sum().backward()
    assert record.builds == 0
    assert "torch.no_grad()" in record.left[0]
    assert model[0].weight.grad.abs().sum() > 0


def test_a_mistaken_option_is_named():
    with pytest.raises(Exception, match="did you mean precision"), torch.no_grad():
        compiled(mlp(), precison="fp16")(torch.randn(3, 8))


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = mlp()

    def forward(self, x, shift=None):
        y = self.mlp(x) + shift
        return {"scores": y, "best": y.argmax(-1)}


def test_a_module_becomes_a_plan(device, tmp_path):
    model, shift = Pair(), torch.randn(4)
    shapes = {"x": ((1, 8), (4, 8), (64, 8))}
    options = {"device": device, "shapes": shapes, "refittable": True}
    taut.build(model, (torch.randn(4, 8), shift), **options).save(tmp_path / "m.taut")
    engine = taut.load(tmp_path / "m.taut", device)
    for rows in (1, 64):
        x = torch.randn(rows, 8)
        torch.testing.assert_close(engine(x=x, shift=shift), model(x, shift))
    assert {weight.name for weight in engine.plan.weights} >= set(model.state_dict())


def test_an_exported_program_is_taken_as_it_is():
    model, x = mlp(), torch.randn(3, 8)
    program = torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("rows")},))
    x = torch.randn(7, 8)
    torch.testing.assert_close(taut.build(program, device="cpu")(x)["output"], model(x))


def test_a_module_that_cannot_be_a_plan_is_explained():
    class Sorting(nn.Module):
        def forward(self, x):
            return x.sort().values.lgamma()

    with pytest.raises(taut.Error, match=r"(?s)aten.sort.*aten.lgamma.*torch.compile"):
        taut.build(Sorting(), torch.randn(3))
    with pytest.raises(taut.Error, match="needs example inputs"):
        taut.build(mlp())
    with pytest.raises(taut.Error, match=r"eval\(\) mode"):
        taut.build(nn.BatchNorm1d(3), torch.randn(4, 3))
    with pytest.raises(taut.Error, match="fixes sizes of 0 and 1"):
        taut.from_torch(mlp(), torch.randn(1, 8), dynamic_axes={"input": [0]})
