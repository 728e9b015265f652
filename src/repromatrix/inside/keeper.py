"""The parent of one process tree, which outlives every member of it.

Usage: keeper.py LINE COMMAND...

LINE is a socket to the runner. The keeper writes its own process id there, and later the command's
exit status. It ends the tree when the command exits or the socket closes, and the kernel closes the
socket however the runner dies. As a subreaper it inherits the orphans, so a descendant cannot get
away by starting its own session.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` takes 10 ms to import.
import ctypes
import os
import select
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 1.0


def fork_and_keep(line: int) -> None:
    """Returns in the child alone. The caller's process becomes its keeper."""
    os.setsid()
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        sys.exit("cannot become a subreaper")
    child = os.fork()
    if child == 0:
        os.close(line)
        os.setsid()
        _volunteer_for_oom_killer()
        return
    try:
        wake = _wake_on_signals()
        try:
            os.write(line, b"%d\n" % os.getpid())
            status = _wait(child, line, wake)
        finally:
            _sweep(wake)
        os.write(line, b"stopped\n" if status is None else b"%d\n" % status)
    finally:
        os._exit(0)


def _volunteer_for_oom_killer() -> None:
    try:
        with open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
    except OSError:
        pass  # Some sandboxes lack the file; the runner's own memory limit still holds.


def _wake_on_signals() -> int:
    reader, writer = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader


def _wait(child: int, line: int, wake: int) -> int | None:
    """The child's exit status, negative for a signal, or None if we were told to stop."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if pid == 0:
            ready, _, _ = select.select([line, wake], [], [])
            if line in ready or set(os.read(wake, 4096)) != {signal.SIGCHLD}:
                return None


def _sweep(wake: int) -> None:
    """Terminate first, so that resource trackers can free shared memory. Then kill."""
    deadline = time.monotonic() + GRACE_SECONDS
    if _children_remain():
        _signal_descendants(signal.SIGTERM)
    while _children_remain():
        if time.monotonic() > deadline:
            _signal_descendants(signal.SIGKILL)
        if select.select([wake], [], [], 0.02)[0]:
            os.read(wake, 4096)


def _children_remain() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _signal_descendants(number: int) -> None:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    pending = children.pop(os.getpid(), [])
    for pid in pending:
        pending += children.pop(pid, [])
        try:
            os.kill(pid, number)
        except OSError:
            continue


def give_up(reason: str) -> None:
    """The supervisor knows these words, and so never takes our failure for the script's."""
    print(f"repromatrix cannot start {reason}", file=sys.stderr, flush=True)
    os._exit(127)


def _execute(command: list[str]) -> None:
    # A runner started in the background or under nohup would hand down ignored signals.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        give_up(f"{command[0]}: {error.strerror}")


if __name__ == "__main__":
    fork_and_keep(int(sys.argv[1]))
    _execute(sys.argv[2:])
