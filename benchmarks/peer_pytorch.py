"""The paper's step in eager PyTorch."""

import numpy as np
import torch
from torch.nn import functional

from benchmarks.peers import Network, Peer

NAME = f"PyTorch {torch.__version__}"


def build(network: Network) -> Peer:
    torch.set_num_threads(1)
    layers = [[torch.tensor(a, requires_grad=True) for a in layer] for layer in network.layers]
    bases = [[[torch.tensor(a) for a in layer] for layer in base] for base in network.bases]
    images, labels = torch.from_numpy(network.images), torch.from_numpy(network.labels).long()
    cached = [torch.from_numpy(array) for array in network.cached or ()]
    kernels, biases = zip(*layers, strict=True)
    groups = [{"params": kernels, "weight_decay": 2 * 0.0001}, {"params": biases}]
    optimizer = torch.optim.SGD(groups, lr=0.01, fused=True)

    def fixed_inputs(rows: torch.Tensor) -> list[torch.Tensor]:
        if cached:
            return [array[rows] for array in cached]
        x = images[rows]
        if not bases:
            return [x]
        hidden, depths = [x] * len(bases), []
        for same_depth in zip(*bases, strict=True):
            pairs = zip(hidden, same_depth, strict=True)
            hidden = [functional.linear(h, *layer).relu_() for h, layer in pairs]
            depths.append(hidden)
        return [torch.cat(each, dim=1) for each in depths[-len(layers) :]]

    def step(rows: np.ndarray) -> None:
        index = torch.from_numpy(rows)
        h, *later = fixed_inputs(index)
        hidden = []
        for i, layer in enumerate(layers[:-1]):
            hidden.append(functional.linear(h, *layer).relu())
            h = torch.cat([hidden[-1], later[i]], dim=1) if later else hidden[-1]
        mean = torch.cat(hidden, dim=1).mean(dim=0).clamp(0.001, 0.999)
        sparsity = -(0.05 * mean.log() + 0.95 * (1 - mean).log()).sum()  # Less a constant.
        loss = functional.cross_entropy(functional.linear(h, *layers[-1]), labels[index])
        optimizer.zero_grad()
        (loss + 0.01 * sparsity).backward()
        optimizer.step()

    return Peer(step, lambda: [(w.detach().numpy(), b.detach().numpy()) for w, b in layers])
