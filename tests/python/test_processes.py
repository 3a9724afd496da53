"""Imports, threads, forks and signals."""

import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import gridfuse
import numpy as np
import pytest

TEXT = """
def total(x, k):
    return sum(x * k)

def spin(x, steps):
    for _ in range(steps):
        x = (x + roll(x, 1)) / 2
    return x

def spin_sum(x, steps):
    return x + (sum(sin(i) for i in range(steps)) > inf)
"""


def run_python(*parts):
    script = "\n".join(map(textwrap.dedent, (f"TEXT = {TEXT!r}", *parts)))
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_array_libraries_are_imported_only_for_a_result():
    printed = run_python("""
        import sys, gridfuse
        libraries = {"numpy", "torch", "jax", "cupy"}
        add = gridfuse.compile("def add(a, b): return a + b").add
        print(len(libraries & sys.modules.keys()), add(1, 2), *libraries & sys.modules.keys())
    """)
    assert printed == ["0", "3", "numpy"]


OURS = """
    import gridfuse, numpy as np, os
    print(gridfuse.compile(TEXT + f"# {os.getpid()}").total(np.ones(5), 2))
"""
THEIRS = """
    import jax, numba
    print(numba.njit(lambda x: x + 1)(1), jax.jit(lambda x: x + 2)(1))
"""


@pytest.mark.parametrize("order", [(OURS, THEIRS), (THEIRS, OURS)], ids=["first", "last"])
def test_other_copies_of_llvm_in_the_process(order):
    assert sorted(run_python(*order)) == ["10.0", "2", "3"]


def test_a_child_calls_and_compiles_after_fork():
    printed = run_python("""
        import gridfuse, numpy as np, os
        total, x = gridfuse.compile(TEXT).total, np.ones(1 << 21)
        total(x, 1)
        if os.fork() == 0:
            os._exit(0 if total(x, 2) == total(x.astype("i4"), 2) == 1 << 22 else 1)
        print(os.wait()[1], total(x, 0))
    """)
    assert printed == ["0", "0.0"]


DAEMONS = {
    "calling": "f(np.ones(100_000), 1)",
    "parsing": "gridfuse.compile(TEXT * 500)",
    "compiling": "gridfuse.compile(TEXT + f'# {time.time()}').total(np.ones(3), 1)",
}


@pytest.mark.parametrize("work", DAEMONS)
def test_the_process_may_exit_while_a_daemon_thread_works(work):
    printed = run_python(f"""
        import ctypes
        # This runs after every static destructor of gridfuse, as another library's might.
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.usleep, ctypes.c_size_t(100_000), None)

        import gridfuse, numpy as np, threading, time
        f, begun = gridfuse.compile(TEXT).total, threading.Event()
        def work():
            while True:
                {DAEMONS[work]}
                begun.set()
        threading.Thread(target=work, daemon=True).start()
        print(begun.wait())
        time.sleep(0.01)
    """)
    assert printed == ["True"]


def test_a_pytorch_without_the_exchange_table():
    printed = run_python("""
        import gridfuse, torch
        if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            del torch.Tensor.__dlpack_c_exchange_api__
        program = gridfuse.compile(TEXT)
        print(program.total(torch.ones(4, 6)[:, ::2], 2), program.spin(torch.ones(40000), 1).sum())
    """)
    assert printed == ["tensor(24.)", "tensor(40000.)"]


def test_threads_compile_and_call_at_once(device):
    total = gridfuse.compile(TEXT, device=device).total

    def work(k):
        x = np.ones(100 * k + 2, ["f4", "f8", "i4"][k % 3])
        return all(total(x, k) == x.size * k for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


@pytest.mark.parametrize("name", ["spin", "spin_sum"])
def test_other_threads_run_during_a_long_call_and_ctrl_c_stops_it(name):
    spin, x = gridfuse.compile(TEXT)[name], np.ones(1000)
    spin(x, 1)
    # The timer's thread needs the interpreter's lock to send the signal.
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            spin(x, 10**15)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert spin(x, 3).sum() == 1000
