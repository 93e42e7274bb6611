"""The exceptions that tegula raises."""


class Error(RuntimeError):
    """The base of them all."""


class InvalidModel(Error):
    """The model is unreadable, malformed or unsupported."""


class InvalidArgument(Error, ValueError):
    """An option makes no sense, or the inputs do not suit the model."""


class Cancelled(InvalidArgument):
    """The run's options said `terminate`."""


class OutOfMemory(Error, MemoryError):
    """The model, or this run of it, needs more memory than the process can get."""


class DeviceError(Error):
    """There is no suitable GPU or no driver, or the GPU or its emulator reports a fault."""
