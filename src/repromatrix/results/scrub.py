"""Taking out of a text whatever names a person, a host or a secret."""

import contextlib
import getpass
import ipaddress
import os
import re
import socket
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from repromatrix import locations
from repromatrix.execution.supervisor import RUN_FOLDER_PREFIX

_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH|COOKIE|(^|_)(API|ACCESS)?(KEY|PASS|PAT)S?($|_)",
    re.IGNORECASE,
)
_MIN_SECRET_LENGTH = 6
_CREDENTIALS = re.compile(r"://([^/\s]+)@")
_URL = r"(?<![a-z0-9+])(?!file:)[a-z][a-z0-9+]{1,15}://(<secret>|[^\s\"'`<>)\]])+"
_PATTERNS = [
    (re.compile(r"\x1b\[[0-9;?]*[A-Za-z]"), ""),
    (re.compile(_URL), "<address>"),
    (re.compile(r"\b(hf_|gh[pousr]_|github_pat_|pypi-|sk-|glpat-|xox.-)[\w-]{20,}"), "<secret>"),
    (re.compile(r"\b(AKIA|ASIA)[A-Z0-9]{16}\b"), "<secret>"),
    (re.compile(r"\b(GPU|MIG)-[0-9a-f]{8}[0-9a-f-]*"), "<gpu>"),
]
# Not after `==`, where four numbers are a version; and not as short as `c10::add`.
_IP_ADDRESS = re.compile(
    r"(?<![\w.])(?<!==)(\d{1,3}(\.\d{1,3}){3}|[0-9a-f]{4}:([0-9a-f]{0,4}:){1,6}[0-9a-f]{1,4})"
    r"(?!\w|\.\d)"
)
# Replacing these would garble "root rank" and the like, and they name nobody.
_COMMON_NAMES = {"root", "user", "admin", "runner", "ubuntu", "localhost", "main", "test"}


class Scrubber:
    def __init__(self, paths: Mapping[str, str] | None = None) -> None:
        """`paths` gives stand-ins for further files and folders."""
        self._secrets = sorted(_secrets(), key=len, reverse=True)
        self._stand_ins = {
            str(Path.home()): "~",
            os.getcwd(): "<cwd>",
            sys.prefix: "<runner>",
            str(locations.INSIDE.parent): "<repromatrix>",
            str(locations.cache_folder()): "<cache>",
            **(paths or {}),
        }
        self._stand_ins |= {os.path.realpath(path): name for path, name in self._stand_ins.items()}
        telling = sorted(self._stand_ins.keys() - {"/", "/usr", "/tmp"}, key=len, reverse=True)
        self._paths = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, telling))})(?![\w-])")
        self._run_folder = re.compile(rf"{re.escape(tempfile.gettempdir())}/{RUN_FOLDER_PREFIX}\w+")

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        text = self._run_folder.sub("<run>", text)
        text = self._paths.sub(lambda found: self._stand_ins[found[1]], text)
        for pattern, stand_in in [*_PATTERNS, *_names()]:
            text = pattern.sub(stand_in, text)
        # A path that is not UTF-8 arrives with lone surrogates, which JSON cannot hold.
        return _IP_ADDRESS.sub(_hide_address, text).encode(errors="replace").decode()


def _secrets() -> set[str]:
    found = set()
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            found |= {value, *value.splitlines()}
        for credentials in _CREDENTIALS.findall(value):
            found |= {credentials, credentials.partition(":")[2]}
    return {secret for secret in found if len(secret) >= _MIN_SECRET_LENGTH}


def _names() -> list[tuple[re.Pattern[str], str]]:
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "<user>"
    return [
        (re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"), stand_in)
        for name, stand_in in names.items()
        if len(name) > 1 and name not in _COMMON_NAMES
    ]


def _hide_address(found: re.Match[str]) -> str:
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return found[0]
    return found[0] if address.is_loopback or address.is_unspecified else "<address>"
