"""What the race on a GPU measures, and its table."""

import statistics
from dataclasses import dataclass, field

SUBJECT, EAGER, COMPILED = "tegula", "eager", "compiled"
TITLES = {SUBJECT: "tegula", EAGER: "eager + graph", COMPILED: "torch.compile"}
MATMUL = "matmul"  # Its eager engine is cuBLAS.
# Rounding to bf16 is not the same in any two engines, so each is measured against the f32 network.
LEAST_ALLOWED_ERROR, ERROR_MARGIN = 0.02, 2


@dataclass
class Result:
    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        peer_errors = [ERROR_MARGIN * error for engine, error in self.errors.items() if engine != SUBJECT]
        return SUBJECT in self.seconds and self.errors[SUBJECT] <= max([LEAST_ALLOWED_ERROR, *peer_errors])

    def speedup(self, peer: str) -> float | None:
        return self.seconds[peer] / self.seconds[SUBJECT] if self.passed and peer in self.seconds else None


def cell(value: float | None, form: str, scale: float = 1) -> str:
    return f"{'-' if value is None else format(value * scale, form):>15}"


def print_row(result: Result) -> None:
    times = "".join(cell(result.seconds.get(engine), ".1f", 1e6) for engine in TITLES)
    errors = "".join(cell(result.errors.get(engine), ".4f") for engine in (SUBJECT, EAGER))
    print(f"{result.name:16}{times}{errors}{'' if result.passed else '  FAILED'}", flush=True)
    for engine, failure in result.failures.items():
        print(f"  {engine}: {failure}")


def print_heading() -> None:
    print(f"{'microseconds':16}" + "".join(f"{title:>15}" for title in [*TITLES.values(), "tegula's error", "eager's"]))


def print_summary(results: list[Result]) -> None:
    models = [result for result in results if result.name != MATMUL]
    for peer in (EAGER, COMPILED):
        if ratios := [ratio for result in models if (ratio := result.speedup(peer))]:
            mean = statistics.geometric_mean(ratios)
            print(f"{mean:.2f}x the speed of {TITLES[peer]}: geometric mean of {len(ratios)} of {len(models)} models")
    for result in results:
        if result.name == MATMUL and (ratio := result.speedup(EAGER)):
            print(f"{ratio:.0%} of the speed of cuBLAS on the matmul")
