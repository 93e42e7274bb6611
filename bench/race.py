"""Runs the engines on one case and checks their outputs.

Engines take turns, round after round, so that a slow spell of the machine does not fall on one of them. Every turn is a
new process, and the only one running: an idle engine's threads spin and would slow the next. Each engine starts
with an empty folder for its cache, so that the first round shows a start with nothing cached, and the others one with.

Two correct engines need not agree on a quantised model: a last bit that differs before a rounding becomes a whole step
after it, and that spreads. So there the test is that an engine is as close to the f32 model as the reference engine is.
In bf16 every engine is far from the f32 result, and only its error is recorded.
"""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bench import interfaces
from bench.engines import FORMS, STANDALONE, SUBJECT, Conditions
from bench.flops import count_flops, count_weight_bytes
from bench.generation import cache_bytes
from bench.suite import AVX2, BF16, ONE_THREAD, ONNX, Case
from bench.tensors import TOLERANCE, Array, Feeds, worst_error
from bench.worker import Job, Measurement, WorkerError, measure_in_child

QUANTIZATION_ERROR_MARGIN = 1.25
Rounds = dict[str, list[Measurement]]  # By engine.


@dataclass(frozen=True)
class Settings:
    engines: list[str]
    threads: int
    seconds: float
    rounds: int

    def engines_for(self, case: Case) -> list[str]:
        forms = FORMS if case.group == "suite" else ()
        return [engine for engine in self.engines if engine in (SUBJECT, *case.peers, *forms)]

    def conditions_for(self, case: Case) -> Conditions:
        return Conditions(1 if case.variant == ONE_THREAD else self.threads, case.variant == AVX2, case.variant == BF16)

    def rounds_for(self, case: Case) -> int:
        """Only a mean is asked of the suite's variants, and that evens out the noise."""
        return 1 if case.variant else self.rounds


@dataclass(frozen=True)
class Score:
    version: str
    median_seconds: float  # The best of the rounds' medians.
    round_median_seconds: list[float]
    prompt_seconds: float | None  # A decoder's, whose other times are for a step.
    runs: int
    import_seconds: float | None
    compile_seconds: float  # This and the next are of the first round, which no cache of code can have helped.
    first_result_seconds: float
    peak_bytes: int | None
    cached_first_result_seconds: float | None  # This and the next are the best of the later rounds.
    cached_peak_bytes: int | None
    relative_error: float | None  # None when the reference engine gave nothing to compare with.
    misses: bool
    float_seconds: float | None = None  # For a quantised model, the same engine's median on the f32 one.
    quantization_error: float | None = None  # To the reference engine's outputs of the f32 model.


@dataclass(frozen=True)
class Result:
    """Of one size of a case."""

    case: Case
    name: str
    flops: int | None  # Counted for ONNX models only.
    step_bytes: int | None  # What a decoder's step has to read: its weights and its caches.
    scores: dict[str, Score]
    failures: dict[str, str]

    @property
    def passed(self) -> bool:
        """A peer may fail to run, but no engine may be wrong, and tegula must both run and be checked."""
        unchecked = SUBJECT in self.scores and self.scores[SUBJECT].relative_error is None
        failed = any(engine in self.failures for engine in (SUBJECT, *FORMS))
        return not (failed or unchecked or any(score.misses for score in self.scores.values()))


def warm_page_cache(cases: list[Case | None]) -> None:
    """Keeps the first engine from paying for the disk on behalf of the others."""
    for path in (path for case in cases if case for path in case.model_files):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def take_turns(jobs: list[Job], failures: dict[str, str]) -> Rounds:
    """An engine that fails is added to `failures`, and gets no more turns."""
    rounds: Rounds = {}
    for job in jobs:
        if job.engine in failures:
            continue
        try:
            measurement = interfaces.measure(job) if job.engine in interfaces.MEASURERS else measure_in_child(job)
        except WorkerError as error:
            failures[job.engine] = str(error)
        else:
            rounds.setdefault(job.engine, []).append(measurement)
    return rounds


def outputs_of(rounds: list[Measurement], size: int) -> list[Array]:
    return rounds[0].timings[size].first_outputs


def largest_error(rounds: list[Measurement], size: int, expected: list[Array]) -> float:
    timings = [turn.timings[size] for turn in rounds]
    return max(worst_error(arrays, expected) for each in timings for arrays in (each.first_outputs, each.last_outputs))


def summarize(rounds: list[Measurement], size: int, reference: list[Measurement] | None) -> Score:
    timings = [turn.timings[size] for turn in rounds]
    medians = [timing.median_seconds for timing in timings]
    error = largest_error(rounds, size, outputs_of(reference, size)) if reference else None
    starts = [turn.compile_seconds + turn.timings[size].first_run_seconds for turn in rounds]
    peaks = [turn.peak_bytes for turn in rounds if turn.peak_bytes]
    return Score(
        version=rounds[0].version,
        median_seconds=min(medians),
        round_median_seconds=medians,
        prompt_seconds=min((timing.prompt_seconds for timing in timings if timing.prompt_seconds), default=None),
        runs=sum(timing.runs for timing in timings),
        import_seconds=rounds[0].import_seconds,
        compile_seconds=rounds[0].compile_seconds,
        first_result_seconds=starts[0],
        peak_bytes=max(peaks, default=None),
        cached_first_result_seconds=min(starts[1:], default=None),
        cached_peak_bytes=min(peaks[1:], default=None),
        relative_error=error,
        misses=error is not None and error > TOLERANCE,
    )


def beside_float_twin(score: Score, engine: str, reference: str, size: int, rounds: Rounds, twin: Rounds) -> Score:
    exact = outputs_of(twin[reference], size)
    error, allowed = (largest_error(rounds[name], size, exact) for name in (engine, reference))
    return replace(
        score,
        float_seconds=summarize(twin[engine], size, None).median_seconds,
        quantization_error=error,
        misses=score.misses and not error <= QUANTIZATION_ERROR_MARGIN * allowed,
    )


def size_label(feeds: Feeds) -> str:
    """The first input's shape, and for a decoder that has an encoder, the length of what that has read."""
    shape = "x".join(map(str, next(iter(feeds.values())).shape))
    return shape + next((f"+{array.shape[2]}" for name, array in feeds.items() if ".encoder." in name), "")


def count_work(case: Case, samples: list[Feeds]) -> list[tuple[int | None, int | None]]:
    """For each size, the operations of a run or the bytes of a step."""
    if case.is_decoder:
        weight_bytes = count_weight_bytes(case.model_path)
        return [(None, weight_bytes + cache_bytes(prompt)) for prompt in samples]
    return [(flops, None) for flops in count_flops((case.float_twin or case).model_path, samples)]


def measure_case(case: Case, settings: Settings, failures: dict[str, str]) -> tuple[Rounds, Rounds]:
    """On the case's model, and on its f32 twin if it has one."""
    warm_page_cache([case, case.symbolic_twin])
    engines, conditions = settings.engines_for(case), settings.conditions_for(case)
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as caches:
        racing = [Job(engine, case, conditions, settings.seconds, Path(caches, engine)) for engine in engines]
        checking = [] if case.reference in engines else [Job(case.reference, case, conditions, 0, Path(caches))]
        for job in racing:
            job.cache_home.mkdir()
        rounds = take_turns(racing * settings.rounds_for(case) + checking, failures)
        twin_jobs = [replace(job, on_float_twin=True) for job in racing + checking if case.float_twin]
        return rounds, take_turns(twin_jobs, failures)


def race(case: Case, settings: Settings) -> list[Result]:
    """Gives a result for each size."""
    failures: dict[str, str] = {}
    rounds, twin = measure_case(case, settings, failures)
    samples, is_checked = case.load_samples(), case.reference not in failures
    is_counted = is_checked and case.format == ONNX and not case.variant
    work = count_work(case, samples) if is_counted else [(None, None)] * len(samples)

    def score(engine: str, size: int) -> Score:
        plain = summarize(rounds[engine], size, rounds[case.reference] if is_checked else None)
        if engine == STANDALONE and SUBJECT in rounds:
            pairs = zip(outputs_of(rounds[engine], size), outputs_of(rounds[SUBJECT], size), strict=True)
            return replace(plain, misses=any(mine.tobytes() != jit.tobytes() for mine, jit in pairs))
        if case.variant == BF16:
            return replace(plain, misses=plain.relative_error == math.inf)
        return beside_float_twin(plain, engine, case.reference, size, rounds, twin) if twin and is_checked else plain

    return [
        Result(
            case,
            f"{case.name} {size_label(feeds)}" if len(samples) > 1 else case.name,
            *work[size],
            {engine: score(engine, size) for engine in settings.engines_for(case) if engine not in failures},
            failures,
        )
        for size, feeds in enumerate(samples)
    ]
