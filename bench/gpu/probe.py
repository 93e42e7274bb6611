"""Fails unless there is a GPU: `python -m bench.gpu.probe`. It needs nothing installed, so that it can come first."""

import ctypes
import sys


def require_gpu() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("bench-gpu: this needs an NVIDIA GPU, and no driver was found")
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        sys.exit("bench-gpu: this needs an NVIDIA GPU, and the driver found none")


if __name__ == "__main__":
    require_gpu()
