import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
CUBE = np.arange(24).reshape(2, 3, 4)


def test_public_files(read, convert, shared_data):
    paths = sorted((shared_data / "npy").iterdir())
    assert paths
    for path in paths:
        if path.name == "ragged-array.npy":
            assert "pickled" in convert(path, "out.npy", status=1).stderr
        elif path.suffix == ".npz":
            for key, array in np.load(path).items():
                assert_array_equal(read(f"{path}:{key}"), array, strict=True)
        else:
            assert_array_equal(read(path), np.load(path), strict=True)


@pytest.mark.parametrize("code", TYPES)
def test_every_type_in_both_orders_of_bytes_and_axes(read, code):
    values = CUBE * (1 - 2j) if code[0] == "c" else CUBE
    for byte_order, axis_order in ("<C", ">F"):
        np.save("in.npy", values.astype(byte_order + code, order=axis_order))
        assert_array_equal(read("in.npy"), values.astype(code), strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1,) * 32])
def test_odd_shapes(read, shape):
    np.save("in.npy", np.ones(shape))
    assert_array_equal(read("in.npy"), np.ones(shape), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions(read, version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, CUBE, version)
    assert_array_equal(read("in.npy"), CUBE)


def test_any_byte_but_zero_is_true(read):
    np.save("in.npy", np.array([0, 1, 2, 255], "u1").view(bool))
    assert read("in.npy").view("u1").tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, "c32"), "'<c32'"),
        (np.array(["text"]), "'<U4'"),
        (np.zeros(2, [("x", "f4"), ("y", "f4")]), "named fields"),
        (np.array([None]), "pickled"),
    ],
)
def test_other_element_types_are_refused(convert, array, cause):
    np.save("in.npy", array)
    error = convert("in.npy", "out.npy", status=1).stderr
    assert error.startswith("in.npy: error: ") and cause in error


@pytest.mark.parametrize("shape", [(2**40, 2**40), (-1,), (2**40,), (1,) * 33, (1.5,)])
def test_impossible_shapes_are_refused(convert, shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    with open("in.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(16))
    assert convert("in.npy", "out.npy", status=1).stderr.startswith("in.npy: error: ")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archive_keys(read, convert, save):
    save("in.npz", **{"a": CUBE, "layer/0:w.npy": -CUBE})
    assert_array_equal(read("in.npz:a"), CUBE)
    assert_array_equal(read("in.npz:layer/0:w.npy"), -CUBE)
    for source in ("in.npz", "in.npz:b"):
        assert "the keys are a, layer/0:w.npy" in convert(source, "out.npy", status=1).stderr
    save("one.npz", only=CUBE)
    assert_array_equal(read("one.npz"), CUBE)


def test_a_flipped_bit_in_an_archive_is_found(convert):
    buffer = io.BytesIO()
    np.savez(buffer, a=np.zeros(100))
    data = bytearray(buffer.getvalue())
    data[500] ^= 1
    Path("in.npz").write_bytes(data)
    assert "damaged" in convert("in.npz", "out.npy", status=1).stderr


def test_all_results_in_one_archive(cli):
    np.save("in.npy", CUBE)
    program = "def f(x):\n    return x.sum(), [x.transpose(1, 2, 0) * 2, x.astype(bf16)]\n"
    cli("run", "f.expr", "--device=interpreter", "x=in.npy", "-o", "out.npz", program=program)
    assert zipfile.ZipFile("out.npz").testzip() is None
    saved = np.load("out.npz")
    assert saved.files == ["arr_0", "arr_1", "arr_2"]
    assert saved["arr_0"] == CUBE.sum()
    assert_array_equal(saved["arr_1"], CUBE.transpose(1, 2, 0) * 2, strict=True)
    assert_array_equal(saved["arr_2"], CUBE.astype("f4"), strict=True)


@pytest.mark.parametrize("size", [4, 2**18], ids=["read", "mapped"])
def test_assigning_into_an_argument_leaves_its_file_alone(cli, size):
    np.save("in.npy", np.zeros(size))
    program = "def f(x):\n    x[1] = 5\n"
    cli("run", "f.expr", "--device=interpreter", "x=in.npy", "-o", "out.npy", program=program)
    assert not np.load("in.npy").any()
    assert np.load("out.npy")[:3].tolist() == [0, 5, 0]


def test_a_mapped_input_may_be_its_own_output(convert):
    array = np.arange(2.0**18)
    np.save("in.npy", array)
    convert("in.npy", "in.npy")
    assert_array_equal(np.load("in.npy"), array)
