"""Makes the example models, their sample inputs, and the outputs that ONNX Runtime gives for those.

Needs the packages of scripts/requirements.txt, and torch and scikit-learn. The files are written beside this script.
"""

import io
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

FOLDER = Path(__file__).parent
Arrays = dict[str, np.ndarray]
Axes = dict[str, dict[int, str]]
SAMPLE_RATE = 16_000


class Digits(nn.Module):
    """Reads an 8 x 8 image whose pixels go from 0 to 16."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 4 * 4, 10)),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.layers(images)
        return scores.argmax(1), scores.softmax(1)


class Encoder(nn.Module):
    """One transformer block over tokens below 50, averaged over the positions that the mask keeps."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm, self.qkv = nn.Embedding(50, 16), nn.LayerNorm(16), nn.Linear(16, 48)
        self.mix = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.embed(tokens)
        batch, length = tokens.shape
        q, k, v = self.qkv(self.norm(x)).reshape(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(2, 3) / 8**0.5 + (1 - mask[:, None, None]) * -1e4
        x = x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, 16)
        x = x + self.mix(x)
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class Denoiser(nn.Module):
    """Takes white noise out of tones. Each output sample sees 4 samples ahead and 130 back."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv1d(1, 16, 9, padding=4), nn.Conv1d(16, 1, 1)
        self.layers = nn.ModuleList(nn.Conv1d(16, 16, 3, dilation=2**depth) for depth in range(6))

    def forward(self, noisy: Tensor) -> Tensor:
        x = self.first(noisy)
        for layer in self.layers:
            x = x + layer(nn.functional.pad(x, (2 * layer.dilation[0], 0))).tanh()
        return self.last(x)


class Decoder(nn.Module):
    """Two layers of causal attention over tokens below 50. Four heads of queries share two of keys and values."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 32), nn.Linear(32, 50)
        self.layers = nn.ModuleList(nn.Linear(32, 64) for _ in range(2))

    def forward(self, tokens: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        (batch, new), seen = tokens.shape, past[0].shape[2]
        is_hidden = torch.arange(seen + new) > torch.arange(new)[:, None] + seen
        x, present = self.embed(tokens), []
        for layer, keys, values in zip(self.layers, past[::2], past[1::2], strict=True):
            q, k, v = layer(x).reshape(batch, new, 8, 8).transpose(1, 2).split([4, 2, 2], 1)
            present += [torch.cat([keys, k], 2), torch.cat([values, v], 2)]
            k, v = (cache[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for cache in present[-2:])
            scores = (q @ k.transpose(2, 3)).masked_fill(is_hidden, -torch.inf)
            x = x + (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        return self.head(x), *present


class Surrogate(nn.Module):
    """Stands in for `spectrum`, as a network would for a slow simulation."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, parameters: Tensor, energies: Tensor) -> Tensor:
        return self.layers(torch.cat([parameters.expand(energies.shape[0], 3), energies[:, None]], 1))[:, 0]


def train(name: str, network: nn.Module, x: np.ndarray, y: np.ndarray, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """Trains on four fifths of the data, and returns the rest."""
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    inputs, labels = torch.from_numpy(x_train), torch.from_numpy(y_train)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    right = (network.eval()(torch.from_numpy(x_test)).argmax(1).numpy() == y_test).sum()
    print(f"{name}: {right} of {len(y_test)} held-out samples right")
    return x_test, y_test


def export(name: str, network: nn.Module, inputs: Arrays, outputs: list[str], axes: Axes) -> Arrays:
    """Writes the model, its inputs and its outputs, and returns the outputs. `axes` has the inputs' open sizes."""
    file = io.BytesIO()
    torch.onnx.export(
        network.eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        file,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={output: {0: "batch"} for output in outputs} | axes,
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    model.graph.name = name
    onnx.save(model, FOLDER / f"{name}.onnx")
    if len(inputs) == 1:
        np.save(FOLDER / f"{name}.npy", next(iter(inputs.values())))
    else:
        np.savez(FOLDER / f"{name}.npz", allow_pickle=False, **inputs)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(outputs, inputs)
    expected = dict(zip(outputs, results, strict=True))
    np.savez(FOLDER / f"{name}.expected.npz", allow_pickle=False, **expected)
    return expected


def make_digits() -> None:
    data, network = load_digits(), Digits()
    images, labels = train("digits", network.layers, data.images[:, None].astype(np.float32), data.target, 15)
    one_of_each = np.stack([images[labels == digit][0] for digit in range(10)])
    export("digits", network, {"images": one_of_each}, ["digit", "probabilities"], {"images": {0: "batch"}})


def make_iris() -> None:
    data = load_iris()
    network = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
    train("iris", network, data.data.astype(np.float32), data.target, 200)
    flowers = np.array([[5.0, 3.4, 1.5, 0.25], [5.9, 2.8, 4.3, 1.3], [6.6, 3.0, 5.6, 2.05]], np.float32)
    network.append(nn.Softmax(1))
    expected = export("iris", network, {"flowers": flowers}, ["species"], {"flowers": {0: "batch"}})

    rows = [f"{name},{','.join(map(str, flower))}\n" for name, flower in zip("ABC", flowers, strict=True)]
    (FOLDER / "iris.csv").write_text("plant,sepal length,sepal width,petal length,petal width\n" + "".join(rows))

    data_set = FOLDER / "iris_case" / "test_data_set_0"
    data_set.mkdir(parents=True, exist_ok=True)
    (data_set.parent / "model.onnx").write_bytes((FOLDER / "iris.onnx").read_bytes())
    onnx.save_tensor(numpy_helper.from_array(flowers, "flowers"), data_set / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(expected["species"], "species"), data_set / "output_0.pb")


def make_custom() -> None:
    """The iris model, followed by an operator that no runtime knows."""
    model = onnx.load(FOLDER / "iris.onnx")
    model.opset_import.append(onnx.helper.make_opsetid("com.acme", 1))
    model.graph.node.append(onnx.helper.make_node("Top", ["species"], ["best"], "top", domain="com.acme", k=2))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("best", onnx.TensorProto.INT64, ["batch", 2]))
    onnx.save(model, FOLDER / "custom.onnx")


def make_encoder() -> None:
    tokens = np.random.default_rng(0).integers(0, 50, (2, 7))
    mask = (np.arange(7) < np.array([[7], [4]])).astype(np.float32)
    inputs: dict[str, np.ndarray] = {"tokens": tokens, "mask": mask}
    export("encoder", Encoder(), inputs, ["embedding"], {name: {0: "batch", 1: "length"} for name in inputs})


def make_decoder() -> None:
    caches = [f"{layer}.{kind}" for layer in range(2) for kind in ("key", "value")]
    past = {f"past_key_values.{name}": np.zeros((1, 2, 0, 8), np.float32) for name in caches}
    tokens, present = np.random.default_rng(0).integers(0, 50, (1, 12)), [f"present.{name}" for name in caches]
    axes = {name: {0: "batch", 1: "new"} for name in ("tokens", "logits")}
    axes |= {name: {0: "batch", 2: "past"} for name in past} | {name: {0: "batch", 2: "total"} for name in present}
    export("decoder", Decoder(), {"tokens": tokens} | past, ["logits", *present], axes)


def tones(count: int, samples: int) -> tuple[Tensor, Tensor]:
    """Chords of two tones between 100 and 600 Hz, with white noise and without."""
    phases = torch.rand(count, 2, 1) + (100 + 500 * torch.rand(count, 2, 1)) * torch.arange(samples) / SAMPLE_RATE
    clean = 0.2 * torch.sin(2 * torch.pi * phases).sum(1, keepdim=True)
    return clean + 0.1 * torch.randn_like(clean), clean


def make_denoiser() -> None:
    network = Denoiser()
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(400):
        noisy, clean = tones(8, 512)
        optimizer.zero_grad()
        nn.functional.mse_loss(network(noisy), clean).backward()
        optimizer.step()
    noisy, clean = tones(1, 2000)
    samples = (noisy * 2**15).round().numpy()
    with wave.open(str(FOLDER / "denoiser.wav"), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    axes = {name: {0: "batch", 2: "time"} for name in ("noisy", "clean")}
    (denoised,) = export("denoiser", network, {"noisy": samples / 2**15}, ["clean"], axes).values()
    print(f"denoiser: {20 * np.log10(0.1 / np.std(denoised - clean.numpy())):.0f} dB less noise")


def spectrum(parameters: Tensor, energies: Tensor) -> Tensor:
    """A peak over a falling background. Its position, its width and its height each follow a parameter from -1 to 1."""
    position, width, height = parameters.unbind(-1)
    peak = torch.exp(-(((energies - 0.4 * position) / (0.3 + 0.1 * width)) ** 2))
    return (1 + 0.5 * height) * peak + 0.3 * torch.exp(-energies)


def make_surrogate() -> None:
    network = Surrogate()
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4000)
    for _ in range(4000):
        rows = 2 * torch.rand(256, 4) - 1
        optimizer.zero_grad()
        nn.functional.mse_loss(network.layers(rows)[:, 0], spectrum(rows[:, :3], rows[:, 3])).backward()
        optimizer.step()
        schedule.step()
    inputs = {"parameters": np.zeros(3, np.float32), "energies": np.linspace(-1, 1, 9, dtype=np.float32)}
    export("surrogate", network, inputs, ["rates"], {name: {0: "bins"} for name in ("energies", "rates")})


if __name__ == "__main__":
    torch.set_num_threads(1)
    for make in (make_digits, make_iris, make_custom, make_encoder, make_decoder, make_denoiser, make_surrogate):
        torch.manual_seed(0)
        make()
