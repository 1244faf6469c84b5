"""The quotient on torch tensors

8×5 problems of the paper's family, already on the device, by the wall clock. On a GPU
the aim is a million in 3 seconds; without one, 10,000 run on the CPU. A host
synchronisation is a tensor read as a Python truth value or searched for its true entries.
"""

import importlib.util
import time
from unittest import mock

import numpy as np

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from tests.support.quotients import paper_family


def synchronisations(torch, job):
    truth = mock.Mock(wraps=torch.is_nonzero)
    with (
        mock.patch.object(torch.Tensor, "__bool__", lambda tensor: truth(tensor)),
        mock.patch.object(torch, "nonzero", wraps=torch.nonzero) as search,
    ):
        job()
    return truth.call_count + search.call_count


def rows():
    if not importlib.util.find_spec("torch"):
        return
    import torch

    on_gpu = torch.cuda.is_available()
    device, count = ("cuda", 1_000_000) if on_gpu else ("cpu", 10_000)
    name = torch.cuda.get_device_name() if on_gpu else "the CPU, one thread"
    torch.set_num_threads(1)
    pairs = np.array(paper_family(np.random.default_rng(0), count))
    expected = mk.maximize_quotient(*pairs[:, :1000], 5).value
    for dtype in torch.complex128, torch.complex64:
        A, B = torch.asarray(pairs, dtype=dtype, device=device)

        def solve(A=A, B=B):
            result = mk.maximize_quotient(A, B, 5)
            return result.value.cpu().numpy(), result.converged.cpu().numpy()

        seconds, (value, converged) = best_time(solve, 10, 3, time.perf_counter)
        error = abs(value[:1000] - expected).max()
        note = (
            f"{converged.mean():.2%} converged; within {error:.0e} "
            f"of NumPy's ln F; {synchronisations(torch, solve):,} host synchronisations"
        )
        yield Row(f"{count:,} in {dtype} on {name}", seconds, note=note)
