# /// script
# requires-python = ">=3.8"
# dependencies = ["torch"]
#
# [tool.repro]
# title = "DataParallel fails with NCCL Error 1 as it broadcasts the model"
# source = "https://github.com/ROCm/rccl/issues/1421"
# failure = "dataparallel_broadcast"
# area = "nccl"
# symptom = "exception"
# signature = 'RuntimeError: NCCL Error 1: unhandled \w+ error'
# needs = { gpus = 2, real-gpus = true }
# timeout = 120
# fresh = true
#
# [tool.repro.variants]
# unwrapped = { role = "control", summary = "the same model on one GPU, without DataParallel" }
# matching-gpus = { role = "workaround", summary = "leave integrated and odd GPUs out of device_ids" }
# fine-grain = { role = "workaround", summary = "set HSA_FORCE_FINE_GRAIN_PCIE=1", env = { HSA_FORCE_FINE_GRAIN_PCIE = "1" }, flavors = ["rocm*"] }
# p2p-off = { role = "workaround", summary = "set NCCL_P2P_DISABLE=1", env = { NCCL_P2P_DISABLE = "1" } }
#
# [tool.repro.explain]
# specific = ['NCCL Error 1: unhandled \w+ error']
# context = ['_broadcast_coalesced', 'parallel/(replicate|data_parallel)\.py', '\+rocm\d|RCCL version', 'Missing "iommu=pt"']
# ///
"""Symptom: the first forward pass of nn.DataParallel raises "NCCL Error 1: unhandled cuda error"
from broadcast_coalesced. It was reported on MI250 cards, and occurs on NVIDIA's too.

Cause: unknown. AMD saw it only with an integrated GPU among the visible devices. The report has no
debug log, so this script turns NCCL's on, and prints each architecture and the IOMMU mode.

Cure: none is confirmed. Try leaving out integrated or odd GPUs (device_ids, HIP_VISIBLE_DEVICES),
HSA_FORCE_FINE_GRAIN_PCIE=1 or NCCL_P2P_DISABLE=1.
"""

import os
import sys
from pathlib import Path

try:
    import torch
except ModuleNotFoundError as missing:
    print(f"needs {missing.name}")
    sys.exit(77)

SETTINGS = {"fine-grain": "HSA_FORCE_FINE_GRAIN_PCIE", "p2p-off": "NCCL_P2P_DISABLE"}


def describe(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    if torch.version.hip:
        return f"{gpu.name} ({getattr(gpu, 'gcnArchName', 'architecture not told')})"
    return f"{gpu.name} (sm_{gpu.major}{gpu.minor})"


if __name__ == "__main__":
    variant = sys.argv[1] if len(sys.argv) > 1 else ""
    if variant not in ("", "unwrapped", "matching-gpus", *SETTINGS):
        sys.exit(f"usage: {sys.argv[0]} [unwrapped|matching-gpus|fine-grain|p2p-off]")
    os.environ.update(NCCL_DEBUG="INFO", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    if variant in SETTINGS:
        os.environ[SETTINGS[variant]] = "1"
    ids = list(range(torch.cuda.device_count()))
    print(f"torch {torch.__version__}, on {', '.join(map(describe, ids)) or 'CPU'}")
    kernel = Path("/proc/cmdline")
    print("iommu=pt:", "iommu=pt" in kernel.read_text().split() if kernel.exists() else "unknown")
    if variant == "matching-gpus" and ids:
        largest = max(ids, key=lambda i: torch.cuda.get_device_properties(i).multi_processor_count)
        ids = [index for index in ids if describe(index) == describe(largest)]
    if len(ids) < 2:  # with one, DataParallel never reaches NCCL
        print(f"needs 2 GPUs{' of one kind' * (variant == 'matching-gpus')}, found {len(ids)}")
        sys.exit(77)

    model, batch = torch.nn.Linear(1000, 10), torch.randn(1000, 1000)
    expected = model(batch).detach()
    model, batch = model.cuda(ids[0]), batch.cuda(ids[0])
    if variant != "unwrapped":
        model = torch.nn.DataParallel(model, device_ids=ids)

    print("repro: trigger", flush=True)
    error = (model(batch).cpu() - expected).abs().max().item()
    assert error < 0.05, f"the output differs from the CPU's by {error}"
