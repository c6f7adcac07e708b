"""A Python program beside the JVM. Its argument names the scenario; it prints what it saw."""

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


def work(calls: int) -> None:
    """Every other call is refused, so that Java also allocates and throws."""
    data = ctypes.c_int(1)
    pointer = ctypes.byref(data)
    for i in range(calls):
        result = nccl.ncclReduce(
            pointer, pointer, ctypes.c_size_t(1), INT32, SUM, i % 2, comm, None
        )
        assert result == 4 * (i % 2)


def begin() -> None:
    assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0


def interrupt() -> None:
    # A build that runs in the background has SIGINT ignored, and hands that down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    begin()
    try:
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(10)
    except KeyboardInterrupt:
        work(2)
        print("interrupted")


def crash() -> None:
    work(40_000)
    print("survived", flush=True)
    ctypes.string_at(8)


def early_faulthandler() -> None:
    faulthandler.enable()
    begin()
    crash()


def late_faulthandler() -> None:
    begin()
    faulthandler.enable()
    crash()


def loaders() -> None:
    begin()
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        total = sum(pool.map(abs, range(10), chunksize=1))
    work(2)
    print(total)


globals()[sys.argv[1]]()
