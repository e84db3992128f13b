"""Computes with NumPy what this example prints."""

import sys

import numpy as np

LATENT = 8
SENDERS, RECEIVERS = [0, 1, 2, 3, 2], [1, 2, 1, 1, 2]


def numbers(seed: int, count: int) -> np.ndarray:
    return np.arange(seed, seed + count) ** 2 % 101 / 101 - 0.5


def dense(x: np.ndarray, seed: int, outputs: int) -> np.ndarray:
    return x @ numbers(seed, x.shape[1] * outputs).reshape(-1, outputs) + numbers(seed + 1, outputs)


def update(seed: int, *arguments: np.ndarray) -> np.ndarray:
    x = dense(np.maximum(dense(np.hstack(arguments), seed, 16), 0), seed + 2, LATENT)
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) + numbers(seed + 4, LATENT)


def core(nodes: np.ndarray, edges: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    edges = update(40, edges, nodes[RECEIVERS], nodes[SENDERS], whole.repeat(len(edges), 0))
    incoming = np.zeros((len(nodes), LATENT))
    np.add.at(incoming, RECEIVERS, edges)
    nodes = update(50, incoming, nodes, whole.repeat(len(nodes), 0))
    return [nodes, edges, update(60, edges.mean(0, keepdims=True), nodes.max(0, keepdims=True), whole)]


def main() -> None:
    nodes = np.array([[0, 1], [1, 0.5], [-1, 2], [0.5, -2], [3, 0]])
    edges = np.array([[1], [-2], [0.5], [3], [-1]])
    latest = encoded = [update(20, nodes), update(10, edges), update(30, np.array([[0.25]]))]
    for _ in range(3):
        latest = core(*map(np.hstack, zip(encoded, latest, strict=True)))
    np.savetxt(sys.stdout, np.vstack([dense(x, seed, 2) for x, seed in zip(latest, [80, 70, 90], strict=True)]), "%.4f")


if __name__ == "__main__":
    main()
