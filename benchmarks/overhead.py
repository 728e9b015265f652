"""Times the runner itself: its cost for each run, and the commands that should feel instant.

Usage: python benchmarks/overhead.py PYTHON, where PYTHON is any interpreter that has torch.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "repromatrix"]
RUNS = 200


def timed(command: list[str], folder: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of the largest process."""
    started = time.monotonic()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for arguments in ("--help", "list", "run --profile all --dry-run"):
            samples = [timed([*COMMAND, *arguments.split()], folder) for _ in range(7)]
            seconds, memory = map(statistics.median, zip(*samples, strict=True))
            print(f"{arguments}: {seconds:.2f} s, {memory:.0f} MB")
        Path(folder, "empty.py").touch()
        run = [*COMMAND, "run", "empty.py", "--python", python, "--repeat"]
        supervised = timed([*run, str(RUNS + 1)], folder)[0] - timed([*run, "1"], folder)[0]
        bare = sum(timed([python, "empty.py"], folder)[0] for _ in range(RUNS))
        print(f"each run, beyond a bare interpreter: {(supervised - bare) / RUNS * 1000:.0f} ms")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
