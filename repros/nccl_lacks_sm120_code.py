# /// script
# requires-python = ">=3.8"
# dependencies = ["torch"]
#
# [tool.repro]
# title = "The NCCL that torch loads has no code for RTX 50 cards (sm_120)"
# source = "https://github.com/pytorch/pytorch/issues/152780"
# failure = "vit_ddp_illegal_access"
# area = "nccl"
# evidence = "cause"
# symptom = "wrong-result"
# signature = 'AssertionError: NCCL [\d.]+ has no sm_120 code'
# torch = ">=2.7"
# flavors = ["cu12*", "cu13*"]
#
# [tool.repro.variants]
# sm90 = { role = "control", summary = "look for Hopper's code (sm_90) in the same way" }
# newer-nccl = { role = "workaround", summary = "install nvidia-nccl-cu12==2.27.3", nccl = "2.27.3", torch = "<2.8", flavors = ["cu12*"] }
# ///
"""Symptom: on RTX 50 cards, large collectives end in an illegal memory access, as in
vit_ddp_illegal_access. This script needs no GPU: it reads the library and does not run it.

Cause: the NCCL wheel that torch pins holds no machine code for sm_120, so the driver falls back on
PTX that was written for an older architecture.

Cure: install a newer NCCL wheel under the same torch.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys

try:
    import torch
except ModuleNotFoundError as missing:
    print(f"needs {missing.name}")
    sys.exit(77)

FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)
MACHINE_CODE = 2  # the kind of a fatbin entry; 1 is PTX


def file_mapped_at(address: int) -> str:
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= address < end:
                return line.split(maxsplit=5)[5].strip()
    raise LookupError(f"nothing is mapped at {address:#x}")


def elf_section(elf: mmap.mmap, wanted: bytes) -> tuple[int, int]:
    table, size, count, names = struct.unpack_from("<Q10xHHH", elf, 0x28)
    sections = [struct.unpack_from("<I20xQQ", elf, table + i * size) for i in range(count)]
    for name, offset, length in sections:
        start = sections[names][1] + name
        if elf[start : elf.find(b"\0", start)] == wanted:
            return offset, offset + length
    raise LookupError(f"the library has no section {wanted.decode()}")


def architectures(path: str) -> list[int]:
    found = set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf:
        position, end = elf_section(elf, b".nv_fatbin")
        while (fatbin := elf.find(FATBIN_MAGIC, position, end)) >= 0:
            header, size = struct.unpack_from("<6xHQ", elf, fatbin)
            position = fatbin + header
            while position < fatbin + header + size:
                kind, entry_header, payload, sm = struct.unpack_from("<H2xIQ12xI", elf, position)
                if kind == MACHINE_CODE:
                    found.add(sm)
                position += entry_header + payload
    return sorted(found)


if __name__ == "__main__":
    variant = sys.argv[1] if len(sys.argv) > 1 else ""
    if variant not in ("", "sm90", "newer-nccl"):
        sys.exit(f"usage: {sys.argv[0]} [sm90|newer-nccl]")
    print(f"torch {torch.__version__}, on CPU", flush=True)
    try:  # NOLOAD finds only the copy that importing torch has brought in
        get_version = ctypes.CDLL("libnccl.so.2", os.RTLD_NOLOAD).ncclGetVersion
    except OSError:
        print("needs a CUDA build of torch that loads libnccl.so.2")
        sys.exit(77)
    code = ctypes.c_int()
    get_version(ctypes.byref(code))
    version = f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
    if variant == "newer-nccl" and code.value < 22703:
        print(f"needs a newer NCCL than {version}: pip install --no-deps nvidia-nccl-cu12==2.27.3")
        sys.exit(77)

    print("repro: trigger", flush=True)
    found = architectures(file_mapped_at(ctypes.cast(get_version, ctypes.c_void_p).value))
    print(f"NCCL {version} has code for", *(f"sm_{sm}" for sm in found), flush=True)
    wanted = 90 if variant == "sm90" else 120
    assert wanted in found, f"NCCL {version} has no sm_{wanted} code"
