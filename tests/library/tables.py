"""Runs a table of expressions as one program, and compares each with its reference.

A table is a string with one expression on each line. Its free names are keys of a dict of inputs.
The reference is the same text evaluated with NumPy's names, and PyTorch's for those NumPy lacks.
"""

import ast
import math
import warnings

import gridfuse
import numpy as np
import pytest
import torch
import torch.nn.functional as F

PYTORCH = {
    name: getattr(F, name)
    for name in ["linear", "grid_sample", "affine_grid", "interpolate", "pixel_shuffle"]
    + ["relu", "leaky_relu", "gelu", "softplus"]
    + [
        f"{kind}{n}d"
        for kind in ("conv", "conv_transpose", "avg_pool", "max_pool")
        for n in (1, 2, 3)
    ]
} | {
    "erf": torch.erf,
    "sigmoid": torch.sigmoid,
    "fma": lambda a, b, c: a * b + c,
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "log_softmax": lambda x, axis: torch.log_softmax(x, axis),
    "logsumexp": lambda x, axis, keepdims=False: torch.logsumexp(x, axis, keepdims),
}
NUMPY = (
    {name: getattr(np, name) for name in np.__all__ if not name.startswith("_")}
    | {f"{kind}{8 * size}": np.dtype(f"{kind}{size}").type for kind in "iuf" for size in (2, 4, 8)}
    | {
        "i8": np.int8,
        "u8": np.uint8,
        "c64": np.complex64,
        "c128": np.complex128,
        "np": np,
        "math": math,
    }
    | {"sliding_window_view": np.lib.stride_tricks.sliding_window_view}
)

WIDE = (np.float64, np.complex128)
# Relative to the largest finite value of a result, by the size of its floats.
TOLERANCE = {2: 2e-3, 4: 2e-6, 8: 1e-13}


def normal(*shape):
    """The same values for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape)


def cases(tables):
    return pytest.mark.parametrize("table", tables.values(), ids=tables)


def lines_of(table):
    return [line.strip() for line in table.strip().splitlines()]


def names_in(line):
    return {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}


def used_by(lines, inputs):
    names = set().union(*map(names_in, lines))
    return {name: value for name, value in inputs.items() if name in names}


def leaves(value):
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def run(device, lines, inputs, results=None):
    body = "".join(f"        ({line}),\n" for line in results or lines)
    text = f"import numpy as np\ndef table({', '.join(inputs)}):\n    return (\n{body}    )\n"
    return gridfuse.compile(text, device=device).table(*inputs.values())


def as_tensors(inputs):
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()}


def is_pytorch(line):
    return bool(names_in(line) & PYTORCH.keys())


def reference(line, inputs):
    with warnings.catch_warnings(action="ignore"):
        if is_pytorch(line):
            return [leaf.numpy() for leaf in leaves(eval(line, PYTORCH | as_tensors(inputs)))]
        return [np.asarray(leaf) for leaf in leaves(eval(line, NUMPY | inputs))]


def assert_agrees(actual, expected, label, tolerance=None):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    tolerance = tolerance or TOLERANCE[expected.real.dtype.itemsize]
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=label)


def check_values(device, table, inputs):
    """Types, shapes and values. An f64 argument keeps NumPy's own choice of float types."""
    lines = lines_of(table)
    inputs = used_by(lines, inputs)
    results = run(device, lines, inputs | {"_wide": np.zeros(1)})
    for line, result in zip(lines, results, strict=True):
        for actual, expected in zip(leaves(result), reference(line, inputs), strict=True):
            assert_agrees(actual, expected, line)


def autograd(line, inputs, variables, seed):
    tensors = as_tensors(inputs)
    wanted = [tensors[name].requires_grad_() for name in variables]
    with warnings.catch_warnings(action="ignore"):
        result = eval(line, PYTORCH | tensors)
    gradients = torch.autograd.grad(result, wanted, torch.tensor(seed))
    return [gradient.numpy() for gradient in gradients]


def central_differences(line, inputs, variables, seed, step=1e-6):
    code = compile(line, "table", "eval")
    gradients = [np.zeros_like(inputs[name]) for name in variables]
    for name, gradient in zip(variables, gradients, strict=True):
        scope = NUMPY | inputs | {name: inputs[name].copy()}
        for index in np.ndindex(gradient.shape):
            for way in (1, -1, 1j, -1j) if np.iscomplexobj(gradient) else (1, -1):
                scope[name][index] = inputs[name][index] + way * step
                gradient[index] += way * np.vdot(seed, eval(code, scope)).real / (2 * step)
            scope[name][index] = inputs[name][index]
    return gradients


def check_gradients(device, table, inputs):
    """The gradient of a randomly weighted sum of each line, by each of its f64 or c128 inputs."""
    lines = lines_of(table)
    inputs = used_by(lines, inputs)
    seeds, results, variables = {}, [], []
    for k, line in enumerate(lines):
        (value,) = reference(line, inputs)
        real, imag = np.random.default_rng(k).standard_normal((2, *value.shape))
        seeds[f"_seed{k}"] = real + 1j * imag if np.iscomplexobj(value) else real
        used = used_by([line], inputs)
        variables.append([n for n, v in used.items() if getattr(v, "dtype", "") in WIDE])
        loss = f"np.sum(({line}) * conj(_seed{k})).real"
        results.append(f"grad({loss}, [{', '.join(variables[-1])}])")

    gradients = run(device, lines, inputs | seeds, results)
    for line, actual, names, seed in zip(lines, gradients, variables, seeds.values(), strict=True):
        method, tolerance = (autograd, 1e-12) if is_pytorch(line) else (central_differences, 1e-7)
        for name, ours, theirs in zip(
            names, actual, method(line, inputs, names, seed), strict=True
        ):
            assert_agrees(ours, theirs, f"{line}, by {name}", tolerance)


def refusals(table):
    """Each line is an expression, `->`, and a part of the message that it must fail with."""
    pairs = [line.rsplit(" -> ", 1) for line in lines_of(table)]
    return pytest.mark.parametrize(("line", "message"), pairs, ids=[line for line, _ in pairs])


def check_refusal(device, line, message, inputs):
    with pytest.raises(gridfuse.Error) as caught:
        run(device, [line], used_by([line], inputs))
    lines = str(caught.value).splitlines()
    assert lines[0].startswith("<text>:4:"), "the error must name the caller's line"
    assert any(message in text for text in lines if line not in text), lines
