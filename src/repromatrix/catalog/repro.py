"""What a script says about itself. docs/repro-format.md explains each field."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

TRIGGER = "repro: trigger"
CANNOT_RUN = 77
NAME_PATTERN = r"^\w[\w.+-]{0,119}$(?!\n)"

Symptom = Literal["exception", "crash", "hang", "wrong-result"]
Evidence = Literal["native", "split-gpu", "cause", "model"]
Role = Literal["control", "workaround"]
_GiB = Annotated[float, Meta(ge=0, le=1e6)]


class _Table(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    pass


class Needs(_Table, frozen=True):
    gpus: Annotated[int, Meta(ge=0, le=1024)] = 0
    gpu_memory: _GiB = 0
    real_gpus: bool = False
    memory: _GiB = 1


class Variant(_Table, frozen=True):
    role: Role
    summary: str = ""
    env: dict[str, str] = {}
    packages: tuple[str, ...] = ()
    nccl: str | None = None
    torch: str = ""
    flavors: tuple[str, ...] = ()


class PackageRule(_Table, frozen=True):
    install: tuple[str, ...]
    torch: str = ""


class Wording(_Table, frozen=True):
    specific: tuple[str, ...] = ()
    generic: tuple[str, ...] = ()
    context: tuple[str, ...] = ()


class Header(_Table, frozen=True):
    """`[tool.repro]`. A plain script gets one too, with no source, and no symptom to hold it to."""

    title: str
    source: str = ""
    symptom: Symptom | None = None
    other_symptoms: tuple[Symptom, ...] = ()
    signature: str = ""
    area: str = "other"
    evidence: Literal["native", "cause", "model"] = "native"
    failure: str | None = None
    torch: str = ""
    flavors: tuple[str, ...] = ()
    needs: Needs = msgspec.field(default_factory=Needs)
    timeout: Annotated[float, Meta(gt=0, le=7 * 86400)] = 60
    repeat: Annotated[int, Meta(ge=1, le=1000)] = 1
    fresh: bool = False
    preload: tuple[str, ...] = ()
    variants: dict[str, Variant] = {}
    packages: tuple[PackageRule, ...] = ()
    explain: Wording = msgspec.field(default_factory=Wording)


@dataclass(frozen=True)
class Repro:
    name: str
    path: Path
    text: str = field(repr=False)
    sha256: str
    header: Header
    dependencies: tuple[str, ...] = ()
    """Requirements besides torch."""
    expect: str = ""
    """A user's pattern that the failure must match as well."""
    in_catalogue: bool = False

    @property
    def plain(self) -> bool:
        """Whether the script has no `[tool.repro]` header."""
        return not self.header.source

    @property
    def signature(self) -> str:
        return self.header.signature

    @property
    def marks_trigger(self) -> bool:
        return TRIGGER in self.text
