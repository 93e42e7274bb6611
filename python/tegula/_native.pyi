from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, final

from numpy import dtype as DType
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from tegula.options import RunOptions

version: str

def terminate_runs(options: RunOptions, /) -> None: ...

# The name, the element type, the shape, and whether it is a sequence and whether optional.
_Port: TypeAlias = tuple[str, str, list[int | str | None], int, int]

class _Description(TypedDict):
    inputs: list[_Port]
    overridable: list[_Port]
    outputs: list[_Port]
    values: list[str]
    properties: list[tuple[str, str]]
    producer: str
    graph_name: str
    domain: str
    documentation: str
    graph_documentation: str
    version: int
    pim: dict[str, Any] | None

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class DeviceTensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@disjoint_base
class Model:
    def __init__(
        self,
        source: bytes,
        is_path: bool,
        target: str | None,
        cpu: str | None,
        function: str | None,
        threads: int,
        dims: tuple[tuple[str, int], ...],
        pim: tuple[bytes, int, int, int, int, str | None, int, int, int],
        precision: str | None,
        device: int,
        triple: str | None,
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | _SupportsDLPack | Sequence[ArrayLike] | None],
        run_options: RunOptions | None = None,
    ) -> list[Any]: ...
    def _run_quantized(
        self, output_names: Sequence[str] | None, feed: Mapping[str, ArrayLike], calibration: Mapping[str, ArrayLike], /
    ) -> list[NDArray[Any]]: ...
    def _measure(self, wants_report: bool, /) -> tuple[dict[str, Any], str]: ...
    def _save(self, folder: bytes, as_json: bool, /) -> None: ...
    def _data_files(self) -> list[bytes]: ...
    def _keeps_source(self) -> bool: ...
    def _read_source(self) -> bytes: ...
    def _describe(self) -> _Description: ...
