"""What the host offers: its name, its usable cores, their FMA peak and their memory bandwidth."""

import math
import os
import platform
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def quota_cores(*files: Path) -> float:
    """The limit in a cgroup's files, which together hold a quota and a period; infinity where there is none."""
    try:
        quota, period = (int(word) for file in files for word in file.read_text().split())
    except (OSError, ValueError):
        return math.inf
    return quota / period if quota > 0 else math.inf


def usable_cores() -> int:
    limits = [
        len(os.sched_getaffinity(0)),
        quota_cores(CGROUP_ROOT / "cpu/cpu.cfs_quota_us", CGROUP_ROOT / "cpu/cpu.cfs_period_us"),
    ]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if line.startswith("0::/"):
            group = Path(line.removeprefix("0::/"))
            limits += [quota_cores(CGROUP_ROOT / folder / "cpu.max") for folder in (group, *group.parents)]
    return math.ceil(min(limits))


@dataclass(frozen=True)
class Peaks:
    gflops: float
    read_gigabytes_per_second: float


def measure_peaks(threads: int) -> Peaks:
    source = Path(__file__).with_name("peaks.c")
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as scratch:
        program = str(Path(scratch, "peaks"))
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run([*shlex.split(os.environ.get("CC") or "cc"), *flags, str(source), "-o", program], check=True)
        return Peaks(*map(float, subprocess.check_output([program, str(threads)]).split()))
