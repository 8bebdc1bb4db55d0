"""The method in float64 NumPy, with gradients derived by hand. It shares no code with the package.

A network is a list of (W, b). A layer's W reads [the previous layer, that layer's fixed input].
"""

import numpy as np


def layers_of(params):
    names = sorted((name for name in params if name != "output"), key=lambda n: -int(n[6:]))
    layers = []
    for layer in (params[name] for name in [*names, "output"]):
        kernels = [layer[name] for name in ("own_kernel", "fixed_kernel") if name in layer]
        layers.append(
            (np.hstack(kernels).astype(np.float64), np.asarray(layer["bias"], np.float64))
        )
    return layers


def forward(layers, fixed):
    """Returns each layer's whole input, the hidden activations and the logits."""
    inputs, outputs = [], []
    for i, ((weights, bias), extra) in enumerate(zip(layers, fixed, strict=True)):
        inputs.append(np.hstack(outputs[-1:] + extra))
        total = inputs[-1] @ weights.T + bias
        outputs.append(total if i == len(layers) - 1 else np.maximum(total, 0))
    return inputs, outputs[:-1], outputs[-1]


def fixed_inputs(widths, x, bases):
    """Returns what each layer reads besides the one before it, given each base's hidden layers."""
    fixed = []
    for position, width in enumerate([*widths, 1]):
        back = len(widths) - position + 1
        if width:
            lateral = [hidden[-back] for hidden in bases if back <= len(hidden)]
            fixed.append([x, *lateral] if position == 0 else lateral)
    return fixed


def hidden_of(layers, x):
    return forward(layers, [[x]] + [[]] * (len(layers) - 1))[1]


def cost_and_gradients(layers, fixed, labels, sparsity=0.01, decay=0.0001):
    inputs, hidden, logits = forward(layers, fixed)
    count = len(labels)
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    cost = -np.log(shares[np.arange(count), labels]).mean()
    delta = (shares - np.eye(shares.shape[1])[labels]) / count
    gradients = []
    for i, (weights, _) in reversed(list(enumerate(layers))):
        cost += decay * (weights**2).sum()
        gradients.insert(0, (delta.T @ inputs[i] + 2 * decay * weights, delta.sum(axis=0)))
        if i:
            units = hidden[i - 1]
            raw = units.mean(axis=0)
            mean = raw.clip(0.001, 0.999)
            cost += sparsity * (0.05 * np.log(0.05 / mean) + 0.95 * np.log(0.95 / (1 - mean))).sum()
            push = sparsity * (0.95 / (1 - mean) - 0.05 / mean) * (mean == raw) / count
            delta = (delta @ weights[:, : units.shape[1]] + push) * (units > 0)
    return cost, gradients


def sgd_step(layers, fixed, labels, rate, sparsity=0.01):
    gradients = cost_and_gradients(layers, fixed, labels, sparsity)[1]
    pairs = zip(layers, gradients, strict=True)
    return [(w - rate * dw, b - rate * db) for (w, b), (dw, db) in pairs]


def assert_close(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance)
