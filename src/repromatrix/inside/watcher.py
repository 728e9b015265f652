"""Makes each Python process of a run able to say where it is.

The runner copies this file to `sitecustomize.py` in a folder on PYTHONPATH. Nothing of torch is
patched. In that folder:

    PID.stack  the process's stacks, written on a fatal signal or on SIGURG
    PID.rank   its rank, written when the runner opens the FIFO `ask`
    imported   touched whenever an import begins
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` takes 10 ms to import.
import _thread
import faulthandler
import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
# After a fork glibc hands the lost threads' stacks to new ones, and some bugs turn on who gets
# which. It reuses none over four times the size asked for, so a stack this small stays out of that.
STACK_BYTES = 256 << 10


class ImportClock:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        try:
            os.utime(f"{FOLDER}/imported")
        except OSError:
            return


def watch_this_process() -> None:
    try:
        file = os.open(f"{FOLDER}/{os.getpid()}.stack", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        faulthandler.enable(file)
        # A process that does not handle SIGURG ignores it, so it is safe to send to any.
        faulthandler.register(signal.SIGURG, file)
        # The new thread inherits a full mask, and so never takes a signal meant for the script.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        usual_size = _thread.stack_size(STACK_BYTES)
        try:
            started = _thread.allocate_lock()
            started.acquire()
            _thread.start_new_thread(tell_rank, (started,))
            started.acquire()  # A thread that starts while the interpreter exits can abort it.
        finally:
            _thread.stack_size(usual_size)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    except (OSError, RuntimeError):
        return  # Out of files or threads: that may be the very failure, so let the script meet it.


def tell_rank(started: _thread.LockType) -> None:
    started.release()
    try:
        os.close(os.open(f"{FOLDER}/ask", os.O_RDONLY))
        rank = find_rank()
        with open(f"{FOLDER}/{os.getpid()}.rank", "w") as file:
            file.write(f"{'' if rank is None else rank}\n")
    except Exception:
        return  # A traceback from here would land in the script's output.


def find_rank() -> object:
    dist = sys.modules.get("torch.distributed")
    if dist is not None and dist.is_available() and dist.is_initialized():
        return dist.get_rank()
    for top in sys._current_frames().values():
        frame = top
        while frame.f_back is not None:
            if frame.f_code.co_name == "init_process_group" and frame.f_locals.get("rank", -1) >= 0:
                return frame.f_locals["rank"]
            frame = frame.f_back
    return os.environ.get("RANK")


def run_hidden_sitecustomize() -> None:
    """The environment may have a `sitecustomize` of its own, which this one shadows."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != FOLDER])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, ImportClock)
watch_this_process()
os.register_at_fork(after_in_child=watch_this_process)
if __name__ == "sitecustomize":
    run_hidden_sitecustomize()
