"""The paper's step in PyTensor, in the style of Theano's tutorials: one compiled call a step."""

import numpy as np
import pytensor
import pytensor.tensor as pt

from benchmarks.peers import Network, Peer

NAME = f"PyTensor {pytensor.__version__}"


def build(network: Network) -> Peer:
    pytensor.config.floatX = "float32"

    def shared(array: np.ndarray) -> pt.TensorVariable:
        return pytensor.shared(np.ascontiguousarray(array), borrow=True)

    layers = [(shared(w.T.copy()), shared(b.copy())) for w, b in network.layers]
    rows = pt.ivector()
    if network.cached:
        fixed = [shared(array)[rows] for array in network.cached]
    else:
        fixed = [shared(network.images)[rows]]
        hidden, depths = fixed * len(network.bases), []
        for same_depth in zip(*network.bases, strict=True):
            pairs = zip(hidden, same_depth, strict=True)
            hidden = [pt.maximum(pt.dot(h, shared(w.T)) + shared(b), 0) for h, (w, b) in pairs]
            depths.append(pt.concatenate(hidden, axis=1))
        fixed = depths[-len(layers) :] or fixed

    (h, *later), sparsity = fixed, 0
    for i, (w, b) in enumerate(layers[:-1]):
        units = pt.maximum(pt.dot(h, w) + b, 0)
        mean = pt.clip(units.mean(axis=0), 0.001, 0.999)
        sparsity -= (0.05 * pt.log(mean) + 0.95 * pt.log(1 - mean)).sum()  # Less a constant.
        h = pt.concatenate([units, later[i]], axis=1) if later else units
    log_shares = pt.special.log_softmax(pt.dot(h, layers[-1][0]) + layers[-1][1], axis=1)
    loss = -log_shares[pt.arange(rows.shape[0]), shared(network.labels)[rows]].mean()
    cost = loss + 0.01 * sparsity + 0.0001 * sum((w**2).sum() for w, _ in layers)

    params = [array for layer in layers for array in layer]
    updates = [(p, p - 0.01 * g) for p, g in zip(params, pytensor.grad(cost, params), strict=True)]
    step = pytensor.function([rows], [], updates=updates, trust_input=True)
    return Peer(step, lambda: [(w.get_value().T, b.get_value()) for w, b in layers])
