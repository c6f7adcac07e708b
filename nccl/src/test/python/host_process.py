"""A Python host for the embedded JVM. It runs the scenario that its argument names."""

import ctypes
import faulthandler
import multiprocessing
import os
import signal
import sys
import time

nccl = ctypes.CDLL("libnccl.so.2")
comm = ctypes.c_void_p()
INT32, SUM = 2, 0


def make_calls(calls: int) -> None:
    """Every other call is refused, so that Java also allocates and throws."""
    data = ctypes.c_int(1)
    pointer = ctypes.byref(data)
    for i in range(calls):
        result = nccl.ncclReduce(
            pointer, pointer, ctypes.c_size_t(1), INT32, SUM, i % 2, comm, None
        )
        assert result == 4 * (i % 2)


def init_single_rank() -> None:
    assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0


def interrupt() -> None:
    # A build that runs in the background has SIGINT ignored, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    init_single_rank()
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(10)
    except KeyboardInterrupt:
        make_calls(2)
        print("interrupted")


def crash() -> None:
    make_calls(40_000)
    print("survived", flush=True)
    ctypes.string_at(8)


def early_faulthandler() -> None:
    faulthandler.enable()
    init_single_rank()
    crash()


def late_faulthandler() -> None:
    init_single_rank()
    faulthandler.enable()
    crash()


def forked_pool() -> None:
    init_single_rank()
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        total = sum(pool.map(abs, range(10), chunksize=1))
    make_calls(2)
    print(total)


globals()[sys.argv[1]]()
