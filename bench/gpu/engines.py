"""One model on each engine of the race, in bf16. A run starts from inputs on the GPU and ends when its output is done.

In a rehearsal PyTorch runs on the CPU, without graphs, and tegula under emulation.
"""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import onnx
import torch
from onnx import helper
from torch import Tensor, nn

import tegula
from bench import inputs, networks
from bench.gpu.narrow import in_bfloat16
from bench.gpu.results import COMPILED, EAGER, MATMUL, SUBJECT
from bench.tensors import Array, Feeds
from bench.tracing import export_network

MATMUL_SIZE, REHEARSED_MATMUL_SIZE = 4096, 64
WARM_UP_RUNS = 3
Run = Callable[[], Any]


class Product(nn.Module):
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return left @ right


@dataclass
class Contest:
    network: nn.Module
    feeds: Feeds
    is_rehearsal: bool

    @property
    def device(self) -> str:
        return "cpu" if self.is_rehearsal else "cuda"

    def wait(self) -> None:
        if not self.is_rehearsal:
            torch.cuda.synchronize()

    def placed(self, dtype: Any) -> tuple[nn.Module, list[Tensor]]:
        """A copy of the network and its inputs on the device, with floats of that type."""
        network = copy.deepcopy(self.network).to(self.device, dtype).eval()
        for name, option in getattr(network, "options", {}).items():
            network.options[name] = option.to(self.device) if isinstance(option, Tensor) else option
        tensors = [torch.from_numpy(array).to(self.device) for array in self.feeds.values()]
        return network, [tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in tensors]

    def exact_output(self) -> Array:
        torch.backends.cudnn.allow_tf32 = False
        network, tensors = self.placed(torch.float32)
        return as_array(network(*tensors))


def as_array(output: Any) -> Array:
    if isinstance(output, Tensor | tegula.DeviceTensor):
        output = torch.from_dlpack(output).float().cpu().numpy()
    result: Array = output.astype("f4")
    return result


def create_contest(name: str, is_rehearsal: bool) -> Contest:
    if name != MATMUL:
        return Contest(*networks.seeded_network(name), is_rehearsal)
    sampler, shape = inputs.Sampler(), (REHEARSED_MATMUL_SIZE if is_rehearsal else MATMUL_SIZE,) * 2
    return Contest(Product(), {"left": sampler.normal(shape), "right": sampler.normal(shape)}, is_rehearsal)


def copier_of_inputs(model: onnx.ModelProto) -> bytes:
    ports = model.graph.input
    nodes = [helper.make_node("Identity", [port.name], [f"{port.name}_copy"]) for port in ports]
    copies = [helper.make_value_info(f"{port.name}_copy", port.type) for port in ports]
    copier = helper.make_model(helper.make_graph(nodes, "copy", ports, copies), opset_imports=model.opset_import)
    return bytes(copier.SerializeToString())


def open_tegula(contest: Contest) -> Run:
    """Like PyTorch, it is fed tensors of its own kind."""
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as scratch:
        export_network(contest.network, contest.feeds, Path(scratch, "model.onnx"))
        model = in_bfloat16(onnx.load(Path(scratch, "model.onnx")))
    target = "cuda-emulated" if contest.is_rehearsal else "cuda"
    session = tegula.InferenceSession(model.SerializeToString(), target=target)
    tensors = contest.placed(torch.bfloat16)[1]
    if contest.is_rehearsal:
        tensors = [as_array(t).astype(ml_dtypes.bfloat16) if t.is_floating_point() else t.numpy() for t in tensors]
    copier = tegula.InferenceSession(copier_of_inputs(model), target=target)
    feeds = dict(zip(contest.feeds, copier.run(None, dict(zip(contest.feeds, tensors, strict=True))), strict=True))
    return lambda: session.run(None, feeds)[0]


def waiting(contest: Contest, start: Run) -> Run:
    def run() -> Any:
        output = start()
        contest.wait()
        return output

    return run


def open_eager(contest: Contest) -> Run:
    """The graph reads its inputs where they are, which is the best case for it."""
    network, tensors = contest.placed(torch.bfloat16)
    if contest.is_rehearsal:
        return lambda: network(*tensors)
    torch.backends.cudnn.benchmark = True
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    contest.wait()
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            network(*tensors)
    with torch.cuda.graph(graph, stream=stream):
        output = network(*tensors)

    def replay(_kept_alive: object = (network, tensors)) -> Tensor:
        graph.replay()
        return output

    return waiting(contest, replay)


def open_compiled(contest: Contest) -> Run:
    network, tensors = contest.placed(torch.bfloat16)
    compiled = torch.compile(network, mode=None if contest.is_rehearsal else "reduce-overhead")
    run = waiting(contest, lambda: compiled(*tensors))
    for _ in range(WARM_UP_RUNS):
        run()
    return run


# A failed capture can leave PyTorch unable to go on, so that comes last.
OPENERS = {SUBJECT: open_tegula, COMPILED: open_compiled, EAGER: open_eager}
