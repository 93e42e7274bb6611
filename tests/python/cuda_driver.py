"""A user's side of NVIDIA's driver, real or mock: tensors on the GPU that speak DLPack.

NumPy writes and reads the DLPack structures here, so that they are another implementation's. Only the address and the
device are changed.
"""

import ctypes
from contextlib import contextmanager

import numpy as np

CPU, CUDA, LEGACY_STREAM = 1, 2, 1
SETTINGS = ["device_count", "architecture", "max_grid_blocks", "max_pitch_bytes", "memory_bytes"]
COUNTS = ["live_objects", "retains", "used_bytes", "allocations", "launches", "copies", "recordings", "replays"]
COUNTS += ["waits", "opt_ins", "overlaps"]


class MockState(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_int64) for name in SETTINGS + COUNTS), ("violation", ctypes.c_char * 1200)]


class TensorStart(ctypes.Structure):
    _fields_ = [("data", ctypes.c_uint64), ("device_type", ctypes.c_int32), ("device", ctypes.c_int32)]


def tensor_within(capsule):
    is_versioned = "dltensor_versioned" in repr(capsule)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned" if is_versioned else b"dltensor"
    )
    return TensorStart.from_address(address + (32 if is_versioned else 0))


class Gpu:
    def __init__(self, library):
        self.library, self.context, self.allocations = library, ctypes.c_void_p(), []
        assert library.cuInit(0) == library.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0) == 0

    def call(self, name, *arguments):
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        wide = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
        result = getattr(self.library, name)(*wide)
        self.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        assert result == 0, name

    def close(self):
        self.call("cuCtxSynchronize")
        for address in self.allocations:
            self.call("cuMemFree_v2", address)
        self.library.cuDevicePrimaryCtxRelease_v2(0)

    def put(self, array, misalignment=0, device=0):
        address = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(address), array.nbytes + misalignment + 1)
        self.allocations.append(address.value)
        return Producer(self, np.array(array, order="K"), address.value + misalignment, device)

    def get(self, tensor, **keywords):
        """A copy of a tensor on the GPU. `keywords` replace NumPy's for `__dlpack__`."""
        view, address = self.view(tensor, **keywords)
        ends = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
        memory = np.zeros(sum(ends) + view.itemsize if view.size else 0, np.uint8)
        if memory.size:
            self.call("cuMemcpyAsync", memory.ctypes.data, address, memory.size, 0)
            self.call("cuStreamSynchronize", 0)
        return np.ndarray(view.shape, view.dtype, memory, strides=view.strides if view.size else None).copy()

    def view(self, tensor, **keywords):
        """An array that must not be read, which keeps the tensor alive, and its address."""
        consumer = Consumer(tensor, keywords)
        return np.from_dlpack(consumer), consumer.address


class Producer:
    """Its elements are sent only once a consumer names a stream, and only as work on that stream."""

    def __init__(self, gpu, array, address, device):
        self.gpu, self.array, self.address, self.device = gpu, array, address, device

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream):
        assert stream == LEGACY_STREAM
        if self.array.size:
            self.gpu.call("cuMemcpyAsync", self.address, self.array.ctypes.data, self.array.nbytes, stream)
        capsule = self.array.__dlpack__()
        tensor = tensor_within(capsule)
        tensor.data, tensor.device_type, tensor.device = self.address, CUDA, self.device
        return capsule


class Consumer:
    def __init__(self, tensor, keywords):
        self.tensor, self.keywords, self.address = tensor, keywords, None

    def __dlpack_device__(self):
        return CPU, 0

    def __dlpack__(self, **keywords):
        capsule = self.tensor.__dlpack__(**keywords | self.keywords)
        tensor = tensor_within(capsule)
        assert (tensor.device_type, tensor.device) == self.tensor.__dlpack_device__() == (CUDA, 0)
        self.address, tensor.device_type = tensor.data, CPU
        return capsule


@contextmanager
def counting(state):
    """Gives a dictionary that afterwards holds how much each count has grown."""
    counts = {name: getattr(state, name) for name in COUNTS}
    yield counts
    for name in COUNTS:
        counts[name] = getattr(state, name) - counts[name]
