"""What every Python test shares: the built package, a private cache, and the devices."""

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GRIDFUSE_BUILD_DIR", ROOT / "build"))
STAND_IN = BUILD / "tests" / "stand_in" / "libcuda.so.1"
DEVICES = ("interpreter", "cpu", "cuda")

FOLDER = tempfile.TemporaryDirectory(prefix="gridfuse-tests-")


def prepend_path(variable, folder):
    return os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))


# In the environment too, for the tests that start other processes.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = prepend_path("PYTHONPATH", BUILD / "python")
os.environ["GRIDFUSE_CACHE_DIR"] = f"{FOLDER.name}/cache"
os.environ["GRIDFUSE_VERIFY"] = "1"


@functools.cache
def has_real_gpu():
    # Asked without loading a driver: once one is loaded, the stand-in cannot take its name.
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def pytest_addoption(parser):
    parser.addoption(
        "--device", action="append", choices=DEVICES, help="run on this device (default: all)"
    )


def load_stand_in():
    if not has_real_gpu() and STAND_IN.exists():
        ctypes.CDLL(str(STAND_IN))


def pytest_configure(config):
    # Before any test, since the library looks for a driver only once.
    load_stand_in()


def pytest_unconfigure(config):
    FOLDER.cleanup()


def chosen_devices(config):
    return config.getoption("--device") or DEVICES


def pytest_generate_tests(metafunc):
    own = any("device" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "device" in metafunc.fixturenames and not own:
        metafunc.parametrize("device", chosen_devices(metafunc.config), indirect=True)


@pytest.fixture
def device(request):
    """Each device in turn, for `gridfuse.compile(text, device=device)`."""
    if request.param not in chosen_devices(request.config):
        pytest.skip(f"--device leaves out {request.param}")
    return request.getfixturevalue("cuda") if request.param == "cuda" else request.param


@pytest.fixture
def cuda(request, monkeypatch):
    """The device `cuda`: a real GPU if there is one, else the stand-in driver."""
    if "cuda" not in chosen_devices(request.config):
        pytest.skip("--device leaves out cuda")
    if not has_real_gpu():
        assert STAND_IN.exists(), f"build {STAND_IN} first"
        monkeypatch.setenv("LD_LIBRARY_PATH", prepend_path("LD_LIBRARY_PATH", STAND_IN.parent))
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def real_device(request):
    """For work that is too much for the interpreter and the stand-in driver."""
    if request.param not in chosen_devices(request.config) or (
        request.param == "cuda" and not has_real_gpu()
    ):
        pytest.skip(f"there is no real {request.param} to run on")
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test files, which is no part of the repository."""
    folder = Path(os.environ.get("GRIDFUSE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no test data in {folder}; set GRIDFUSE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder and checks its exit status. `program` becomes f.expr."""
    monkeypatch.chdir(tmp_path)

    def run(*words, program=None, status=0, **options):
        if program is not None:
            Path("f.expr").write_text(program)
        options = {"capture_output": True, "text": True, "timeout": 120} | options
        done = subprocess.run([BUILD / "bin" / "gridfuse", *words], **options)
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
        return done

    return run
