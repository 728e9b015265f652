"""Running an installer or a probe to its end."""

import contextlib
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from repromatrix.errors import BuildError
from repromatrix.processes import Stop, Tree, start_command

STALL_SECONDS = 300.0
_KEPT_BYTES = 1 << 19


def run_tool(
    doing: str,
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    folder: Path,
    stop: Stop,
) -> str:
    """Its output. A slow tool may take its time, but one that stands still is ended."""
    output = b""
    with start_command(command, variables, folder, stop) as tree:
        work, checked = 0, time.monotonic()
        while (data := tree.read(STALL_SECONDS / 10)) is not None:
            output = (output + data)[-_KEPT_BYTES:]
            if time.monotonic() - checked > STALL_SECONDS:
                before, work, checked = work, _work_done(tree), time.monotonic()
                if work == before:
                    reason = f"{doing} stood still for {STALL_SECONDS:g} s; is the index down?"
                    raise BuildError(reason, output.decode(errors="replace"))
    text = output.decode(errors="replace")
    if tree.status != 0:
        raise BuildError(f"{doing} failed: {_gist(text) or f'exit status {tree.status}'}", text)
    return text


def _work_done(tree: Tree) -> int:
    """A number that grows while the tree computes or writes, but not while it only waits."""
    work = 0
    for member in tree.members():
        with contextlib.suppress(psutil.Error, OSError):
            work += int(sum(member.cpu_times()[:2]) / 5) + member.io_counters().write_chars // 2**16
    return work


def _gist(output: str) -> str:
    """An installer's message from its first word of failure on, or a traceback's last line."""
    start = re.search(r"^(error:|\s*\u00d7)", output, re.MULTILINE)
    lines = output[start.end() :].splitlines() if start else output.strip().splitlines()[-1:]
    return " ".join(re.sub(r"[\u2500-\u25ff]", " ", " ".join(lines)).split())[:600]
