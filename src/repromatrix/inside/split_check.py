"""Prove that a split GPU works in this interpreter: two ranks, two devices, one NCCL all-reduce.

Exits 0 only if it does. Otherwise the last line of output is the reason.
"""

import datetime
import os
import sys
import tempfile
import traceback

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2
ELEMENTS = 1 << 20  # each sum is still exact in float32


def require(fact: bool, otherwise: str) -> None:
    if not fact:
        raise RuntimeError(otherwise)


def check_rank(rank: int, devices: int, store: str) -> None:
    require(torch.cuda.is_available(), f"torch {torch.__version__} cannot use CUDA here")
    require(dist.is_available() and dist.is_nccl_available(), "this torch has no NCCL")
    # Until CUDA starts torch may count through NVML, and later through the runtime. Scripts do
    # both, and the second is proved by using the device.
    seen = torch.cuda.device_count()
    require(seen == devices, f"torch sees {seen} of {devices} devices")
    torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl",
        init_method="file://" + store,
        rank=rank,
        world_size=RANKS,
        timeout=datetime.timedelta(seconds=120),
    )
    ramp = torch.arange(ELEMENTS, dtype=torch.float32)
    values = (ramp * (rank + 1)).cuda()
    require(values.device.index == rank, f"rank {rank} landed on {values.device}")
    dist.all_reduce(values)
    expected = ramp * sum(range(1, RANKS + 1))
    require(torch.equal(values.cpu(), expected), f"the all-reduce gave rank {rank} a wrong sum")
    dist.destroy_process_group()


def reason(error: Exception) -> str:
    """A rank's exception in one line. CUDA and NCCL follow theirs with lines of advice."""
    last = str(error).rpartition("Traceback (most recent call last):")[2]
    lines = (line for line in last.splitlines() if line[:1].strip())
    return next(lines, type(error).__name__)


def main() -> None:
    devices = int(os.environ.get("REPROMATRIX_SPLIT_DEVICES", "0"))
    if devices < RANKS:
        sys.exit(f"REPROMATRIX_SPLIT_DEVICES must be at least {RANKS}")
    with tempfile.TemporaryDirectory() as folder:
        try:
            mp.spawn(check_rank, (devices, os.path.join(folder, "store")), nprocs=RANKS)
        except Exception as error:  # old releases raise the bare class
            traceback.print_exc()
            sys.exit(reason(error))
    print(f"{RANKS} ranks on {RANKS} logical devices completed an NCCL all-reduce")


if __name__ == "__main__":
    main()
