"""The command on other processors, under perf, and with a driver that fails."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

PROGRAM = """
def f(x):
    y = exp(x) + floor(x.T) + fma(x, x, x) + astype(astype(x, f16), f32) + x % 0.75
    return y[argmax(x, axis=0)] @ x
"""


@pytest.mark.parametrize(("processor", "arch"), [("core2duo", "x86-64"), ("Haswell", "x86-64-v3")])
def test_an_older_processor_gets_code_that_it_can_run(cli, build_folder, processor, arch):
    def emulated(*words):
        command = ["qemu-x86_64", "-cpu", processor, build_folder / "bin" / "gridfuse", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    np.save("x.npy", np.random.default_rng(0).random((37, 37), np.float32))
    # This leaves code for the real processor in the cache.
    cli("run", "f.expr", "x=x.npy", "--device", "cpu", "-o", "here.npy", program=PROGRAM)
    assert f", {arch}, " in emulated("info")
    emulated("run", "f.expr", "x=x.npy", "--device", "cpu", "-o", "there.npy")
    np.testing.assert_allclose(np.load("there.npy"), np.load("here.npy"), rtol=1e-6)


def jitdump_records(path):
    contents = path.read_bytes()
    magic, _, position = struct.unpack_from("4sII", contents)
    assert magic == b"DTiJ"
    while position < len(contents):
        kind, size = struct.unpack_from("II", contents, position)
        yield kind, contents[position + 16 : position + size]
        position += size


def test_perf_is_told_names_and_lines_only_when_asked(cli):
    program = "def blend(x):\n    y = sin(x)\n    return y - mean(y)\n"
    words = ("run", "f.expr", "x=[1.0,2.0]", "--device", "cpu")
    cli(*words, program=program)
    assert os.listdir() == ["f.expr"]
    for _ in ("compiled", "cached"):
        cli(*words, env=os.environ | {"GRIDFUSE_PERF_DIR": "."})
        (path,) = Path().glob("jit-*.dump")
        records, numbers = list(jitdump_records(path)), set()
        assert [kind for kind, _ in records] == [2, 0] * (len(records) // 2)
        for (_, lines), (_, code) in zip(records[::2], records[1::2], strict=True):
            start, size = struct.unpack_from("QQ", code, 16)
            assert code[40:].startswith(b"blend")
            source = bytes(Path("f.expr").absolute()) + b"\0"
            for address, line, _, name in struct.iter_unpack(f"QII{len(source)}s", lines[16:]):
                assert start <= address <= start + size and name == source
                numbers.add(line)
        assert 3 in numbers and numbers <= {2, 3}
        path.unlink()
    missing = os.environ | {"GRIDFUSE_PERF_DIR": "missing"}
    assert "cannot write missing/jit-" in cli(*words, env=missing, status=1).stderr


def test_each_driver_call_of_a_whole_process_fails_cleanly(cli, build_folder):
    Path("f.expr").write_text("def f(x): return 2 * x")
    settings = os.environ | {"LD_LIBRARY_PATH": str(build_folder / "tests" / "stand_in")}
    statuses = []
    while statuses[-10:] != [0] * 10:
        settings["GRIDFUSE_STAND_IN_FAIL_AT"] = str(len(statuses) + 1)
        done = cli("run", "f.expr", "x=[1,2]", "--device", "cuda", env=settings, status=(0, 1))
        assert ("cannot" in done.stderr) if done.returncode else (done.stdout == "[2 4]\n")
        statuses.append(done.returncode)
    assert sum(statuses) > 15


@pytest.mark.parametrize(("arch", "works"), [("80", True), ("90", False)])
def test_auto_passes_over_a_gpu_whose_driver_is_too_old(cli, build_folder, arch, works):
    settings = os.environ | {
        "LD_LIBRARY_PATH": str(build_folder / "tests" / "stand_in"),
        "GRIDFUSE_STAND_IN_ARCH": arch,
        "GRIDFUSE_STAND_IN_VERSION": "12000",
    }
    words = "run", "f.expr", "x=[1,2]", "--device"
    assert cli(*words, "auto", program="def f(x): return 2 * x", env=settings).stdout == "[2 4]\n"
    done = cli(*words, "cuda", env=settings, status=0 if works else 1)
    assert ("needs a driver for CUDA 12.1" in done.stderr) != works


WIDE_STENCILS = """
def f(u):
    u, v = copy(u), 0.5 * u
    p = lambda a: pad(a, ((2, 2), (1, 1), (1, 1)))
    q = lambda a: pad(a, ((2, 2), (2, 2), (1, 1)))
    for t in range(14):
        w = p(v)[1:-3, 1:-1, 1:-1] + p(v)[1:-3, 1:-1, 2:] - p(v)[:-4, 2:, :-2]
        v = q(u)[4:, 1:-3, 1:-1] - q(u)[1:-3, 4:, :-2] + q(u)[3:-1, 1:-3, :-2]
        u, v = w, v + q(u)[:-4, 1:-3, 1:-1] - q(u)[4:, 1:-3, 2:]
    return u
"""


@pytest.mark.parametrize("seed", ["", "2", "3"])
def test_walks_fit_the_shared_memory_of_the_oldest_gpu(cli, cuda, monkeypatch, seed):
    monkeypatch.setenv("GRIDFUSE_STAND_IN_ARCH", "75")
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", seed)
    np.save("u.npy", np.arange(32.0).reshape(2, 4, 4))
    for device in cuda, "cpu":
        words = "u=u.npy", "--device", device, "-o", f"{device}.npy"
        cli("run", "f.expr", *words, program=WIDE_STENCILS)
    np.testing.assert_array_equal(np.load("cuda.npy"), np.load("cpu.npy"))
