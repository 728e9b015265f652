"""Asking the processes of a run where they are, through inside/watcher.py."""

import contextlib
import os
import re
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from repromatrix import locations
from repromatrix.processes import Stop

_ANSWER_SECONDS = 5
_MAX_DUMP_BYTES = 32 << 10
_MAX_PROCESSES = 64
_FRAME = re.compile(r'File "(.*)", line (\S+) in (.*)')
_OUR_FRAME = re.compile(r'^  File ".*/(inside/fork_server|watcher/sitecustomize)\.py".*\n', re.M)
_EMPTY_THREAD = re.compile(r"^(Current t|T)hread .*\n(\n|\Z)", re.M)
_STANDARD_LIBRARY = re.compile(r"^<frozen |/lib(64)?/python\d[\d.]*t?/(?!(site|dist)-packages/)")
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}


@dataclass(frozen=True)
class Stack:
    label: str
    dump: str
    """In faulthandler's format; empty if the process runs no Python, or no longer does."""

    @property
    def frames(self) -> list[tuple[str, str, str]]:
        """File, line and function of the main thread, which is listed last, innermost first."""
        return _FRAME.findall(self.dump.strip().rpartition("\n\n")[2])

    @property
    def importing(self) -> bool:
        return any("importlib._bootstrap" in file for file, _, _ in self.frames)


class Watcher:
    """The folder through which one run's processes answer."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "watcher"
        self.folder.mkdir()
        shutil.copyfile(locations.INSIDE / "watcher.py", self.folder / "sitecustomize.py")
        os.mkfifo(self.folder / "ask")
        (self.folder / "imported").touch()

    def last_import(self) -> int:
        return (self.folder / "imported").stat().st_mtime_ns

    def pids(self) -> list[int]:
        """Of every Python process that the run has had."""
        return [int(path.stem) for path in self.folder.glob("[0-9]*.stack")]

    def crashes(self) -> list[tuple[str, Stack]]:
        """The signal and last stack of each process that has crashed."""
        found = []
        for path in sorted(self.folder.glob("*.stack")):
            _, fatal, dump = _read(path).partition("Fatal Python error: ")
            if fatal and (name := _SIGNALS.get(dump.partition("\n")[0])):
                dump = dump.partition("\nExtension modules:")[0]
                found.append((name, Stack("crashed process", _tidy(dump))))
        return found[:_MAX_PROCESSES]

    def stacks(self, members: Sequence[psutil.Process], stop: Stop) -> list[Stack]:
        """The members come parents first."""
        members = [member for member in members if _is_live(member)][:_MAX_PROCESSES]
        watched = [member for member in members if self._file(member, "stack").exists()]
        for member in watched:
            self._file(member, "stack").write_bytes(b"")
            with contextlib.suppress(psutil.Error):
                member.send_signal(signal.SIGURG)
        self._await(watched, "stack", _ANSWER_SECONDS, stop)
        dumps = {member: _tidy(_read(self._file(member, "stack"))) for member in members}
        # A process that hangs with the GIL held cannot answer this, so it gets less time.
        asking = os.open(self.folder / "ask", os.O_RDWR)
        try:
            self._await([member for member in watched if dumps[member]], "rank", 1, stop)
        finally:
            os.close(asking)
        labels = self._labels(members)
        return sorted((Stack(labels[m.pid], dumps[m]) for m in members), key=_ranks_first)

    def _file(self, member: psutil.Process, kind: str) -> Path:
        return self.folder / f"{member.pid}.{kind}"

    def _await(self, members: list[psutil.Process], kind: str, limit: float, stop: Stop) -> None:
        """Until every file has an answer that has stopped growing."""
        deadline, sizes = time.monotonic() + limit, None
        while time.monotonic() < deadline:
            stop.wait(0.05)
            before, sizes = sizes, [len(_read(self._file(member, kind))) for member in members]
            if all(sizes) and sizes == before:
                return

    def _labels(self, members: Sequence[psutil.Process]) -> dict[int, str]:
        labels: dict[int, str] = {}
        for number, member in enumerate(members):
            rank, parent = _read(self._file(member, "rank")).strip(), ""
            with contextlib.suppress(psutil.Error):
                parent = labels.get(member.ppid(), "")
                rank = rank or member.environ().get("RANK", "")
            if not rank.isdigit():
                labels[member.pid] = f"child {number}" if number else "main"
            elif parent.endswith(f"rank {rank}"):  # A loader's worker inherits the rank.
                labels[member.pid] = f"child {number} of rank {rank}"
            else:
                labels[member.pid] = f"rank {rank}"
        return labels


def render(stacks: Sequence[Stack]) -> str:
    return "\n".join(f"[{s.label}]\n{s.dump.strip() or 'no Python stack'}\n" for s in stacks)


def whereabouts(stacks: Sequence[Stack]) -> str:
    """One line: the ranks if there are any, else the processes that do the script's work."""
    ranks = [stack for stack in stacks if stack.label.startswith("rank")]
    workers = [s for s in stacks if s.label == "main" or (s.dump and "_tracker.py" not in s.dump)]
    shown = ranks or workers
    places = [f"{stack.label} {_place(stack)}" for stack in shown[:8]]
    return ", ".join(places + [f"and {len(shown) - 8} more"] * (len(shown) > 8))


def _place(stack: Stack) -> str:
    frames = stack.frames
    if not frames:
        return "with no Python stack"
    exiting = frames[-1][2] in ("_shutdown", "_exit_function")
    file, line, function = next(
        (f for f in frames if not _STANDARD_LIBRARY.search(f[0])), frames[0]
    )
    if exiting:
        return f"at interpreter exit in {function}"
    if function == "<module>":
        return f"at line {line}"
    # A call into C has no frame, so in the script itself it is the line that tells.
    in_library = "-packages/" in file or _STANDARD_LIBRARY.search(file)
    return f"in {function}" if in_library else f"in {function} at line {line}"


def _ranks_first(stack: Stack) -> tuple[bool, int]:
    rank = re.fullmatch(r"rank (\d+)", stack.label)
    return (False, int(rank[1])) if rank else (True, 0)


def _is_live(member: psutil.Process) -> bool:
    try:
        return member.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _tidy(dump: str) -> str:
    return _EMPTY_THREAD.sub("", _OUR_FRAME.sub("", dump))


def _read(path: Path) -> str:
    """The end of the file, where the main thread is."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return ""
    if len(data) > _MAX_DUMP_BYTES:
        data = data[:1024] + b"\n[...]\n\n" + data[-_MAX_DUMP_BYTES:]
    return data.decode(errors="replace")
