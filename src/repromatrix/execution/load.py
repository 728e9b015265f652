"""What a run takes from the machine, and what the machine withholds from it."""

import contextlib
import re
import time
from collections.abc import Sequence
from pathlib import Path

import psutil


class FairClock:
    """Counts the time that a run has had, which leaves out its waits for a free core."""

    def __init__(self) -> None:
        self._waits: dict[Path, int] = {}
        self.restart()

    def restart(self) -> None:
        self.seconds = 0.0
        self._last = time.monotonic()

    def tick(self, members: Sequence[psutil.Process]) -> None:
        waits = _waits_for_a_core(members)
        longest = max((ns - self._waits.get(task, 0) for task, ns in waits.items()), default=0)
        now = time.monotonic()
        # A long gap means that the whole machine stood still, or we did.
        passed = min(now - self._last, 2)
        # The kernel books a wait when it ends, so one tick may take back what another granted.
        self.seconds = max(self.seconds + passed - longest / 1e9, 0)
        self._waits, self._last = waits, now


def _waits_for_a_core(members: Sequence[psutil.Process]) -> dict[Path, int]:
    """Nanoseconds for each thread. A kernel without these files gives the wall clock."""
    waits = {}
    for member in members:
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{member.pid}/task").iterdir():
                waits[task] = int((task / "schedstat").read_text().split()[1])
    return waits


def exceeds_memory(members: Sequence[psutil.Process], limit_gib: float) -> bool:
    """Resident size is quick to read but counts shared pages twice, so it is only a first test."""
    resident = proportional = 0
    for member in members:
        with contextlib.suppress(psutil.Error):
            resident += member.memory_info().rss
    for member in members if resident > limit_gib * 2**30 else ():
        with contextlib.suppress(psutil.Error):
            proportional += member.memory_full_info().pss
    return proportional > limit_gib * 2**30


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    try:
        count = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(count[1]) if count else 0
