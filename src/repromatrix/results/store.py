"""Writing records to `results/MACHINE/BUILD/`, so that a kill at any moment loses nothing."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from repromatrix import files
from repromatrix.environments.identity import Environment
from repromatrix.errors import InputError
from repromatrix.execution.verdict import MEASURED
from repromatrix.planning.cells import Cell
from repromatrix.results.reading import NewerFormat, Stored, read_beside, read_record
from repromatrix.results.record import Record
from repromatrix.results.recording import Recording, package_list, settings_of
from repromatrix.results.scrub import Scrubber


def save(results: Path, recording: Recording) -> None:
    """A measured cell is never lost to a run that measured nothing.

    An error is then kept beside it, and a skip is dropped unless the script has changed.
    """
    record = recording.record
    path, error_path = _paths(results, record.machine, record.build, record.repro)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path.parent):
        old, old_error = _read(path), _read(error_path)
        replaced = [old, old_error]
        if old and old.verdict in MEASURED and record.verdict not in MEASURED:
            if record.verdict == "error":
                path, replaced = error_path, [old_error]
            elif old.script_sha256 == record.script_sha256:
                return
        # The record comes last, so it never names a file that is not there.
        for name, text in recording.attachments.items():
            files.write_atomically(path.with_name(name), text.encode())
        files.write_atomically(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        if path != error_path:
            error_path.unlink(missing_ok=True)
        needed = {record.log, old.log if old and path == error_path else None}
        for log in {gone.log for gone in replaced if gone and gone.log} - needed:
            if log and log.startswith(f"{record.repro}."):
                path.with_name(log).unlink(missing_ok=True)


def reusable(
    results: Path, machine: str, cell: Cell, existing: Environment | None
) -> Record | None:
    """The record that `--resume` may keep: this script, measured in this way."""
    path, error_path = _paths(results, machine, cell.build.id, cell.repro.name)
    record = None if cell.skip or error_path.exists() else _read(path)
    if record is None or record.verdict not in MEASURED or record.software is None:
        return None
    now, then = settings_of(cell, Scrubber()), record.settings
    asked = ("timeout", "repeat", "expect", "dependencies", "split_gpu")
    same = all(getattr(now, name) == getattr(then, name) for name in asked)
    if not same or record.script_sha256 != cell.repro.sha256:
        return None
    if any(variant.verdict == "error" for variant in record.variants.values()):
        return None
    if record.software.source != cell.build.source:
        return None
    packages = read_beside(Stored(record, path.parent), record.software.packages)
    return None if existing and packages != package_list(existing.identity) else record


def _paths(results: Path, machine: str, build: str, repro: str) -> tuple[Path, Path]:
    """A repro's name cannot hold `@`, so the second is never another repro's first."""
    folder = results / machine / build
    return folder / f"{repro}.json", folder / f"{repro}@error.json"


def _read(path: Path) -> Record | None:
    """A damaged record may be replaced, but not one that a later release wrote."""
    try:
        return read_record(path)
    except NewerFormat:
        raise
    except InputError:
        return None


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # NFS cannot lock a folder. Each write is still atomic there.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
