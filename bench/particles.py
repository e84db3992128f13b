"""Build two jet taggers on clouds of particles, with seeded weights: python particles.py FOLDER [NAME...]

They follow ParticleNet (Qu and Gouskos, 2020) and the Particle Transformer (Qu, Li and Qian, 2022).
"""

from pathlib import Path

import numpy as np
import torch
import zoo
from cases import Tensors
from torch import nn

FEATURES, CLASSES = 16, 10


def jets(particles: int) -> Tensors:
    """One jet, whose last fifth is padding. The rows of `momenta` are log pT, rapidity and azimuth."""
    mask = (np.arange(particles) < 0.8 * particles).astype(np.float32).reshape(1, 1, -1)
    return {"momenta": zoo.normal(1, 3, particles), "features": zoo.normal(1, FEATURES, particles), "mask": mask}


class EdgeConvolution(nn.Module):
    """Passes the edges from each particle to its nearest neighbours through 1 x 1 convolutions, and averages them."""

    NEIGHBOURS = 16

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        layers = [(nn.Conv2d(c, width, 1), nn.BatchNorm2d(width), nn.ReLU()) for c in (2 * inputs, width, width)]
        self.edges = nn.Sequential(*(module for layer in layers for module in layer))
        self.shortcut = nn.Sequential(nn.Conv1d(inputs, width, 1), nn.BatchNorm1d(width))

    def forward(self, points: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        squares = (points * points).sum(1, keepdim=True)
        closeness = 2 * points.transpose(1, 2) @ points - squares - squares.transpose(1, 2)
        nearest = closeness.topk(self.NEIGHBOURS + 1).indices[:, :, 1:]
        batch, channels, particles = x.shape
        rows = nearest + particles * torch.arange(batch).view(-1, 1, 1)
        neighbours = x.transpose(1, 2).reshape(-1, channels)[rows].permute(0, 3, 1, 2)
        centres = x.unsqueeze(3).expand_as(neighbours)
        edges = self.edges(torch.cat([centres, neighbours - centres], 1))
        return torch.relu(self.shortcut(x) + edges.mean(3))


class ParticleNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(EdgeConvolution(*widths) for widths in ((FEATURES, 64), (64, 128), (128, 256)))
        self.head = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, CLASSES), nn.Softmax(1))

    def forward(self, momenta: torch.Tensor, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        points, x = momenta[:, 1:], features * mask
        for block in self.blocks:
            # Padding is moved far away, so that it is no particle's neighbour.
            x = block(points * mask + 1e4 * (1 - mask), x) * mask
            points = x
        return self.head(x.sum(2) / mask.sum(2))


class BiasedAttention(nn.Module):
    """A transformer block that adds a bias for each pair of particles to its scores."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.LayerNorm(4 * width),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        normal = self.norms[0](x)
        x = x + self.norms[1](self.attention(normal, normal, normal, attn_mask=bias)[0])
        return x + self.feed_forward(x)


class ParticleTransformer(nn.Module):
    def __init__(self, width: int = 128, heads: int = 8) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(FEATURES, width), nn.GELU(), nn.Linear(width, width))
        layers = [(nn.Conv2d(c, 64, 1), nn.BatchNorm2d(64), nn.GELU()) for c in (4, 64, 64)]
        self.embed_pairs = nn.Sequential(*(module for layer in layers for module in layer), nn.Conv2d(64, heads, 1))
        self.blocks = nn.ModuleList(BiasedAttention(width, heads) for _ in range(8))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, CLASSES), nn.Softmax(1))

    def forward(self, momenta: torch.Tensor, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        (log_a, rapidity_a, phi_a), (log_b, rapidity_b, phi_b) = (momenta.unsqueeze(k).unbind(1) for k in (3, 2))
        azimuth = torch.remainder(phi_a - phi_b + torch.pi, 2 * torch.pi) - torch.pi
        rapidity = rapidity_a - rapidity_b
        distance = (rapidity**2 + azimuth**2).sqrt()
        pt_a, pt_b = log_a.exp(), log_b.exp()
        softer = torch.minimum(pt_a, pt_b)
        mass = 2 * pt_a * pt_b * ((rapidity.exp() + (-rapidity).exp()) / 2 - azimuth.cos())
        pairs = torch.stack([distance, softer * distance, softer / (pt_a + pt_b), mass], 1).clamp(min=1e-2).log()
        bias = self.embed_pairs(pairs).masked_fill(mask.unsqueeze(1) == 0, -torch.inf).flatten(0, 1)
        x = self.embed(features.transpose(1, 2))
        for block in self.blocks:
            x = block(x, bias)
        return self.head((x * mask.transpose(1, 2)).sum(1) / mask.sum(2))


def export(net: nn.Module, path: Path, dynamo: bool) -> list[Tensors]:
    feeds = [jets(100), jets(40)]
    return zoo.export(net, path, feeds, {name: {2: "particles"} for name in feeds[0]}, dynamo=dynamo)


if __name__ == "__main__":
    zoo.main(
        {
            "particle_net": lambda path: export(ParticleNet(), path, dynamo=False),
            "particle_transformer": lambda path: export(ParticleTransformer(), path, dynamo=True),
        }
    )
