"""distilgpt2 and ResNet-18 from torch-mlir, with random weights as arguments, against PyTorch.

    python benchmarks/torch_models.py export FOLDER        (needs torch-mlir and transformers)
    python benchmarks/torch_models.py check FOLDER TARGET  (needs only pymlir)

The second step makes the same weights again from their seeds, so it may run on another machine.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def resnet18():
    """With the names that torchvision's and timm's weights have."""
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
            narrowing = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            self.downsample = nn.Sequential(*narrowing[: 2 * (stride > 1)])

        def forward(self, x):
            inner = self.bn1(self.conv1(x)).relu()
            return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()

    model = torch.nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.stem = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for number, width in enumerate((64, 128, 256, 512), 1):
        blocks = Block(max(width // 2, 64), width), Block(width, width)
        model.add_module(f"layer{number}", nn.Sequential(*blocks))
    model.pool, model.fc = (
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Linear(512, 1000),
    )
    return model.eval()


def arguments(shapes):
    """Scaled so that activations stay near 1."""
    for seed, (name, shape) in enumerate(shapes.items()):
        random = np.random.default_rng(seed)
        if name == "tokens":
            yield random.integers(0, 50257, shape)
        elif len(shape) == 1:
            yield random.uniform(0.5, 1.5, shape).astype(np.float32) / (
                1 + 9 * name.endswith(("bias", "mean"))
            )
        else:
            scale = 1 if name == "image" else np.prod(shape[1:]) ** -0.5
            yield random.standard_normal(shape, np.float32) * np.float32(scale)


def export(folder):
    import torch
    from torch_mlir import fx
    from transformers import GPT2Config, GPT2LMHeadModel

    class Stateless(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, *given):
            return self.function(*given)

    gpt = GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False)).eval()
    for name, model, first in (
        ("distilgpt2", gpt, {"tokens": (1, 32)}),
        ("resnet18", resnet18(), {"image": (1, 3, 224, 224)}),
    ):
        state = [*model.named_parameters(), *model.named_buffers()]
        weights = {key: tuple(each.shape) for key, each in state if each.is_floating_point()}

        def run(x, *values, model=model, weights=weights):
            found = torch.func.functional_call(model, dict(zip(weights, values, strict=True)), x)
            return found.logits[:, -1] if model is gpt else found

        given = list(map(torch.from_numpy, arguments(first | weights)))
        with torch.no_grad():
            np.save(folder / f"{name}.npy", run(*given).numpy())
            module = fx.export_and_import(Stateless(run), *given, output_type="linalg-on-tensors")
        (folder / f"{name}.mlir").write_text(str(module))
        (folder / f"{name}.json").write_text(json.dumps(first | weights))


def check(folder, target):
    import pymlir

    for path in sorted(folder.glob("*.mlir")):
        given = list(arguments(json.loads(path.with_suffix(".json").read_text())))
        wanted, start = np.load(path.with_suffix(".npy")), time.perf_counter()
        found = pymlir.compile(pymlir.parse(path.read_text()), target).main(*given)
        error = abs(found - wanted).max() / abs(wanted).max()
        print(
            f"{path.stem}: relative error {error:.1e}, {time.perf_counter() - start:.0f} s in all"
        )
        assert error < 1e-4


if __name__ == "__main__":
    step, folder, *rest = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    {"export": export, "check": check}[step](Path(folder), *rest)
