"""Reading exceptions, and the deaths of ranks, out of a run's output."""

import re
from dataclasses import dataclass
from pathlib import Path

_RANK_PREFIX = re.compile(r"^\[(?:rank|default)\d+\]: ?", re.MULTILINE)
_FRAME = re.compile(r'\s+File "(.*)", line \d+')
_AFTER_FRAMES = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_ANYWHERE = re.compile(r"[\w.]+Error: ")
# These only pass on, or follow from, what happened in another process.
_SECOND_HAND = re.compile(
    r"(Process(Raised|Exited)Exception|ChildFailedError|CalledProcessError|^Exception:\s*$)"
    r"|Connection (closed|reset) by peer"
)
_CHECKING_CODE = re.compile(r"/(torch/testing|numpy/testing|unittest)/")
# How torch.multiprocessing, a DataLoader, torchrun and subprocess report a child's signal.
_CHILD_SIGNALS = (
    r"terminated with signal (SIG\w+)",
    r"is killed by signal: (\w+(?: \w+)*)",
    r"Signal \d+ \((SIG\w+)\) received by PID",
    r"died with <Signals\.(SIG\w+)",
)
WORTH_KEEPING = (r"Traceback \(most recent call last\)", *_CHILD_SIGNALS)


@dataclass(frozen=True)
class Raised:
    line: str
    """The exception's type and the first line of its message."""
    file: str
    """Where it was raised."""

    def is_failed_check(self, script: Path) -> bool:
        """An assertion inside torch is an exception like any other."""
        ours = self.file == str(script) or _CHECKING_CODE.search(self.file) is not None
        return ours and self.line.startswith("AssertionError")


def exceptions(output: str) -> list[Raised]:
    """The exceptions in order, leaving out second-hand ones unless there are no others."""
    found = []
    file, after_frames, ignored = "", False, False
    for line in _RANK_PREFIX.sub("", output).splitlines():
        if frame := _FRAME.match(line):
            file, after_frames = frame[1], True
        elif line.startswith("Exception ignored"):
            ignored = True
        elif file and (_AFTER_FRAMES if after_frames else _ANYWHERE).match(line):
            if not ignored:
                found.append(Raised(line.strip(), file))
            after_frames = ignored = False
    return [raised for raised in found if not _SECOND_HAND.search(raised.line)] or found


def child_signals(output: str) -> list[str]:
    return [name for pattern in _CHILD_SIGNALS for name in re.findall(pattern, output)]


def without_echo(output: str, script: Path) -> str:
    """Drop the script's own lines from tracebacks.

    `assert torch.new_api(), "wrong sum"` shows its message even when the API is what is missing.
    """
    if str(script) not in output:
        return output
    frame = rf'(File "{re.escape(str(script))}", line \d+.*\n)'
    return re.sub(rf"{frame}(?:(?:\[\w+\]: ?)? {{4}}(?! *File \").*\n)+", r"\1", output)
