"""Build models of more families, with both of PyTorch's exporters: python families.py FOLDER [NAME...]

NAME_dynamo comes from the newer exporter and NAME_traced from the older. Weights are seeded unless a docstring names
published ones. resnet18_int8 is the zoo's resnet18 after ONNX Runtime's static quantiser.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import zoo
from cases import Tensors
from torch import nn
from zoo import calibrated, normal, photo, tokens

Family = tuple[nn.Module, list[Tensors], zoo.OpenSizes]
MODELS: dict[str, zoo.Build] = {}


def family(build: Callable[[], Family]) -> Callable[[], Family]:
    def export(path: Path, dynamo: bool) -> list[Tensors]:
        net, feeds, open_sizes = build()
        return zoo.export(net, path, feeds, open_sizes, dynamo=dynamo)

    for exporter in ("dynamo", "traced"):
        MODELS[f"{build.__name__}_{exporter}"] = partial(export, dynamo=exporter == "dynamo")
    return build


class OfOne(nn.Module):
    """Gives a network plain tensors as its arguments and results, as the exporters need."""

    def __init__(self, net: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.net, self.call = net, call

    def forward(self, x: torch.Tensor) -> object:
        return self.call(self.net, x)


class OfTwo(OfOne):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> object:  # type: ignore[override]
        return self.call(self.net, x, y)


@family
def detr() -> Family:
    """A detector: facebook/detr-resnet-50."""
    from transformers import DetrForObjectDetection

    net = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", attn_implementation="eager")
    return OfOne(net, lambda net, image: net(image).to_tuple()[:2]), [{"image": photo()}], None


@family
def t5() -> Family:
    """An encoder and a decoder: google-t5/t5-small."""
    from transformers import T5Model

    repo = "google-t5/t5-small"
    net = OfTwo(
        T5Model.from_pretrained(repo, attn_implementation="eager"),
        lambda net, x, y: net(x, decoder_input_ids=y, use_cache=False)[0],
    )
    feeds = [{"source": tokens(repo, 1, a), "target": tokens(repo, 1, b)} for a, b in ((48, 16), (7, 9))]
    return net, feeds, {"source": {1: "read"}, "target": {1: "written"}}


@family
def dinov2() -> Family:
    """A vision transformer: facebook/dinov2-small, whose positions are resized to the image."""
    from transformers import Dinov2Model

    net = OfOne(Dinov2Model.from_pretrained("facebook/dinov2-small"), lambda net, image: net(image).pooler_output)
    return net, [{"image": photo()}], None


@family
def llama() -> Family:
    """A decoder with rotary positions, RMS norms and shared keys, on a prompt."""
    from transformers import LlamaConfig, LlamaModel

    sizes = {"hidden_size": 256, "intermediate_size": 704, "num_attention_heads": 8, "num_key_value_heads": 2}
    net = LlamaModel(LlamaConfig(vocab_size=1000, num_hidden_layers=4, **sizes))
    feeds = [{"ids": np.random.randint(0, 1000, (1, length))} for length in (96, 5)]
    return (
        OfOne(net, lambda net, ids: net(ids, torch.ones_like(ids), use_cache=False)[0]),
        feeds,
        {"ids": {1: "length"}},
    )


@family
def efficientnet() -> Family:
    """Squeeze-and-excitation and SiLU."""
    import torchvision

    return calibrated(torchvision.models.efficientnet_b0()), [{"image": normal(1, 3, 224, 224)}], None


@family
def convnext() -> Family:
    """Depthwise windows of 7 x 7, and layer norms over the channels."""
    import timm

    return timm.create_model("convnext_atto", ls_init_value=0.5), [{"image": photo()}], None


@family
def segmenter() -> Family:
    """LR-ASPP on MobileNetV3, with dilated convolutions and bilinear resizing."""
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    net = calibrated(lraspp_mobilenet_v3_large(weights_backbone=None))
    return OfOne(net, lambda net, image: net(image)["out"]), [{"image": normal(1, 3, 224, 224)}], None


@family
def unet() -> Family:
    """Skip connections, group norms and transposed convolutions."""

    def block(a: int, b: int) -> nn.Module:
        return nn.Sequential(*(m for c in (a, b) for m in (nn.Conv2d(c, b, 3, 1, 1), nn.GroupNorm(8, b), nn.SiLU())))

    def forward(net: nn.ModuleList, x: torch.Tensor) -> torch.Tensor:
        top = net[0](x)
        middle = net[1](nn.functional.max_pool2d(top, 2))
        bottom = net[2](nn.functional.avg_pool2d(middle, 2))
        middle = net[3](torch.cat([middle, nn.functional.interpolate(bottom, scale_factor=2.0)], 1))
        return net[6](net[5](torch.cat([top, net[4](middle)], 1)))

    blocks = [block(3, 16), block(16, 32), block(32, 64), block(96, 32), nn.ConvTranspose2d(32, 16, 2, 2)]
    net = nn.ModuleList([*blocks, block(32, 16), nn.Conv2d(16, 2, 1)])
    return OfOne(net, forward), [{"image": normal(1, 3, 128, 128)}], None


def resnet18_int8(path: Path) -> list[Tensors]:
    from onnxruntime import quantization

    class Photos(quantization.CalibrationDataReader):
        feeds = iter([{"image": photo(2)}])

        def get_next(self) -> Tensors | None:
            return next(self.feeds, None)

    floats = path.with_name("floats.onnx")
    feeds = zoo.resnet18(floats)
    quantization.quantize_static(
        floats, path, Photos(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    floats.unlink()
    return feeds


if __name__ == "__main__":
    zoo.main(MODELS | {"resnet18_int8": resnet18_int8})
