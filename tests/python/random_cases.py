"""Checks a range of seeds, and survives crashes and hangs: `python tests/python/random_cases.py 0:10000`.

An even seed features one operator, each in its turn, amid any others and at any opset that has it. An odd seed makes a
stack of common layers. A failure's model and inputs are written as ONNX test folders, for `tegula check`.
"""

import argparse
import os
import random
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

import random_control  # noqa: F401 (each family registers its proposals)
import random_images  # noqa: F401
import random_indexing  # noqa: F401
import random_language  # noqa: F401
import random_math  # noqa: F401
import random_quantized  # noqa: F401
import tegula
from graphs import HAS_AVX2, assert_close, walk
from random_graph import PROPOSALS, RandomGraph, Tensor
from random_nodes import LAYERS
from random_schemas import NEWEST_OPSET, OLDEST_OPSET, signature

OPERATORS = sorted(PROPOSALS)
HANG_SECONDS = 120


@dataclass
class Case:
    graph: RandomGraph
    outputs: list[Tensor]
    model: onnx.ModelProto

    @property
    def operators(self):
        nodes = [*self.model.graph.node, *(node for function in self.model.functions for node in function.node)]
        return {f"{node.domain}.{node.op_type}".lstrip(".") for node in walk(nodes)}

    def check(self, target, **options):
        """Checks every run against the oracle, and returns the bytes of all the results."""
        session = tegula.InferenceSession(self.model.SerializeToString(), target=target, **options)
        return self.check_runs(lambda feeds: session.run(None, feeds), target)

    def check_runs(self, run, label):
        results = []
        for i in range(self.graph.run_count):
            for found, expected in zip(run(self.graph.feeds(i)), self.outputs, strict=True):
                assert_close(found, expected.arrays[i], f"{label}: {expected.name} in run {i}", expected.error)
                results.append(found.tobytes())
        return results

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        for run in range(self.graph.run_count):
            (data := folder / f"test_data_set_{run}").mkdir(exist_ok=True)
            for role, tensors in (("input", self.graph.inputs), ("output", self.outputs)):
                for i, tensor in enumerate(tensors):
                    onnx.save_tensor(
                        onnx.numpy_helper.from_array(tensor.arrays[run], tensor.name), data / f"{role}_{i}.pb"
                    )


def featured_operator(seed):
    return None if seed % 2 else OPERATORS[seed // 2 % len(OPERATORS)]


def opsets_with(operator):
    return [opset for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1) if signature(operator, opset)]


def make_case(seed):
    operator, draws = featured_operator(seed), random.Random(seed)
    for _ in range(1000):
        graph = RandomGraph(draws.getrandbits(64), draws.choice(opsets_with(operator or "Conv")), bool(operator))
        if not operator:
            graph.grow(LAYERS)
            break
        if draws.random() < 0.5:
            graph.grow(OPERATORS + LAYERS, most_proposals=3)
        if any(graph.attempt(operator, graph.recent() if tries < 4 else None) for tries in range(100)):
            graph.grow(OPERATORS + LAYERS, most_proposals=4)
            break
    else:
        raise AssertionError(f"the oracle takes no proposal of {operator}")
    outputs = graph.outputs()
    return Case(graph, outputs, graph.model(outputs))


def check_seed(seed, options, on_generated):
    case = make_case(seed)
    on_generated()
    try:
        case.check("reference")
        case.check("cpu", cpu="haswell" if HAS_AVX2 and seed % 3 == 0 else None, threads=1 + seed % 5 // 3)
        if options.emulate:
            case.check("cuda-emulated")
    except (AssertionError, tegula.Error) as error:
        message = " ".join(str(error).split())[:300]
        print(f"seed {seed} (opset {case.graph.opset}; {' '.join(sorted(case.operators))}): {message}", flush=True)
        case.save(options.failures / f"seed_{seed}")
        return False
    return True


def start_worker(seeds, options, log):
    """The child writes each seed's stages to `log`, from which the parent learns how far it got."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        for seed in seeds:
            signal.alarm(HANG_SECONDS)
            print(seed, "oracle", file=log, flush=True)
            passed = check_seed(seed, options, lambda seed=seed: print(seed, "tegula", file=log, flush=True))
            print(seed, "passed" if passed else "failed", file=log, flush=True)
        status = 0
    except Exception:  # noqa: BLE001 (a child must never return into its parent's loop)
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def check_seeds(seeds, options):
    """Returns each seed's last stage: "passed", "failed", or the one that it died in."""
    stages, workers = {}, {}

    def start(share):
        log = os.fdopen(os.memfd_create("stages"), "w+")
        workers[start_worker(share, options, log)] = share, log

    for job in range(options.jobs):
        start(seeds[job :: options.jobs])
    while workers:
        pid, status = os.wait()
        share, log = workers.pop(pid)
        with log:
            log.seek(0)
            reached = {int(seed): stage for seed, stage in map(str.split, log)}
        stages |= reached
        if status:
            seed = share[len(reached) - 1]
            cause = signal.strsignal(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else "an exception"
            print(f"seed {seed}: {stages[seed]} ended with {cause}", flush=True)
            start(share[len(reached) :])
    return stages


def parse_seeds(text):
    return range(*map(int, text.split(":")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=parse_seeds, metavar="FIRST:END[:STEP]")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--failures", type=Path, default=Path("build/random"), help="default: %(default)s")
    parser.add_argument("--emulate", action="store_true", help="also check the target cuda-emulated")
    arguments = parser.parse_args()
    passed = list(check_seeds(arguments.seeds, arguments).values()).count("passed")
    print(f"{passed} passed, {len(arguments.seeds) - passed} failed")
    return 0 if passed == len(arguments.seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
