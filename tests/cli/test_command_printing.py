import numpy as np
import pytest

CHANCE = np.random.default_rng(0)
SHAPES = [(), (1,), (7,), (40,), (3, 19), (2, 2, 2, 11), (1001,), (7, 200), (11, 2, 50), (0, 3)]


def samples(code):
    if code[0] == "c":
        for real in map(np.asarray, samples("f")):
            z = real.astype(complex)
            z.imag = -np.flip(real)
            yield z
        yield from (2j, -2j, 1 - 0j, complex(0, -0.0))
        return
    for shape in SHAPES:
        if code == "?":
            yield CHANCE.random(shape) < 0.9
        elif code[0] in "iu":
            limits = np.iinfo(code)
            yield CHANCE.integers(limits.min, limits.max, shape, code, endpoint=True)
            yield CHANCE.integers(0, 12, shape, code)
        else:
            for scale in (1e-6, 0.01, 1, 300, 1e4, 1e7, 1e17, 1e120):
                yield scale * CHANCE.uniform(1, 3, shape)
                yield scale * np.round(CHANCE.normal(size=shape), 1)
    if code[0] == "f":
        yield from ([np.nan], [-np.inf, 1], [np.nan, 1e-9, 0.5], [0, -0.0], [1e-4], [1, 1000])
        yield from (np.nan, -np.inf, -0.0, 1e-4, 1000, 1e6, 1e16, 0.1)


@pytest.mark.parametrize("code", ["?", "i1", "u2", "i8", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_results_print_as_numpy_prints_them(cli, code):
    with np.errstate(over="ignore"):
        arrays = {f"a{i}": np.array(a).astype(code, order="F") for i, a in enumerate(samples(code))}
    np.savez("in.npz", **arrays)
    program = "def f({0}):\n    return {0}\n".format(", ".join(arrays))
    words = [f"{name}=in.npz:{name}" for name in arrays]
    printed = cli("run", "f.expr", "--device=interpreter", *words, program=program).stdout
    for array in arrays.values():
        expected = f"{array!s}\n"
        assert printed[: len(expected)] == expected
        printed = printed[len(expected) :]
    assert not printed
