"""What the host offers: its name, its features, its usable cores, their FMA peak and their memory bandwidth."""

import math
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench import native

CGROUP_ROOT = Path("/sys/fs/cgroup")


def cpu_field(*names: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(names)), "")


def cpu_name() -> str:
    return cpu_field("model name") or platform.machine()


def has_any(*features: str) -> bool:
    return not set(features).isdisjoint(cpu_field("flags", "Features").split())


def can_hide_features() -> bool:
    """See hide_avx512.c."""
    return has_any("cpuid_fault")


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
    program = native.build("peaks", "-march=native", "-ffp-contract=fast", "-pthread")
    return Peaks(*map(float, subprocess.check_output([program, str(threads)]).split()))
