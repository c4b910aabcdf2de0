"""What test_python.py runs on every rank. The C++ tests cover the operators; these, the package."""

import builtins
import csv
import gc
import json
import shutil
import signal
import tempfile
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mpi4py import MPI

import nibblas as nb

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
KINDS = [*nb.FORMATS, "float32", "bfloat16", "float16"]


def values(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def stored(x, kind):
    if kind in nb.FORMATS:
        return nb.quantize(x, kind)
    return x.astype(getattr(ml_dtypes, kind, kind))


def floats(x):
    return nb.dequantize(x) if isinstance(x, nb.BlockTensor) else x.astype(np.float32)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def check_operators(comm, kind):
    a = [stored(values(r, 5, 64), kind) for r in range(SIZE)]
    w = [nb.quantize(values(10 + r, 7, 64), "mxfp4") for r in range(SIZE)]
    bias = values(20, 7)
    sums = [nb.matmul(a[r], w[r].T, out_dtype="float32") for r in range(SIZE)]
    total = (sum(sums[1:], sums[0]) + bias).astype(nb.matmul(a[0], w[0].T).dtype)
    own = a[RANK], nb.pack(w[RANK].T) if RANK == 1 else w[RANK].T, comm
    assert_same(nb.dist.matmul_all_reduce(*own, bias, shots=2), total)
    rows = nb.dist.shard(5, SIZE, RANK)
    assert_same(nb.dist.matmul_reduce_scatter(*own, bias, rounds=2), total[rows])

    parts = [stored(values(30 + r, r, 64), kind) for r in range(SIZE)]
    own = parts[RANK], *own[1:]
    stack = np.vstack([nb.matmul(parts[r], w[r].T) for r in range(SIZE)])
    assert_same(nb.dist.matmul_all_gather(*own), stack)
    assert_same(nb.dist.matmul_all_to_all(*own), stack[:, nb.dist.shard(7, SIZE, RANK)])
    y, gathered = nb.dist.all_gather_matmul(*own, return_gathered=True)
    assert_same(y, np.vstack([nb.matmul(part, w[RANK].T) for part in parts]))
    assert_same(floats(gathered), np.vstack([floats(part) for part in parts]))

    k = nb.dist.shard(64, SIZE, RANK, 64 if kind == "hif4" else 32)
    assert_same(nb.dist.all_to_all_matmul(a[0][:, k], *own[1:]), (a[0] @ w[RANK].T)[rows])


def check_out_and_norm(comm):
    a, w, gamma = values(1, 4, 32), values(2, 6, 32), values(3, 6)
    out = np.ones((6, 4), np.float32).T
    y, normed = nb.dist.matmul_all_reduce(a, w.T, comm, out=out, residual=out, gamma=gamma)
    assert y is out
    np.testing.assert_allclose(y, SIZE * a @ w.T + 1, atol=1e-4)
    wanted = gamma * y / np.sqrt(np.mean(y**2, axis=1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(normed, wanted, rtol=1e-6)
    # Here the last rank takes every row.
    out = np.empty((4 if RANK == SIZE - 1 else 0, 6), np.float32)
    nb.dist.matmul_reduce_scatter(a, w.T, comm, np.ones(6, np.float32), out=out)
    assert_same(out, np.ascontiguousarray(y)[: len(out)])


def check_experts(comm):
    experts, tokens = 7, 2 + RANK
    up = nb.quantize(values(1, experts, 64, 32), "mxfp4")
    down = nb.quantize(values(2, experts, 32, 32), "mxfp4")
    x = nb.quantize(values(3 + RANK, tokens, 32), "nvfp4")
    ids = np.random.default_rng(RANK).integers(experts, size=(tokens, 2))
    weights = values(4, tokens, 2)
    own = nb.dist.shard(experts, SIZE, RANK)

    route = nb.dist.Route(ids, experts, comm)
    hidden = nb.dist.dispatch_matmul(x, up[own].mT, route, activation="swiglu_oai")
    y = nb.dist.matmul_combine(hidden, nb.pack(down[own].mT), route, weights)

    rows = nb.dist.dispatch(x, route)
    assert_same(
        nb.grouped_matmul(rows, up[own].mT, route.group_sizes, activation="swiglu_oai"), hidden
    )
    results = nb.grouped_matmul(hidden, down[own].mT, route.group_sizes)
    assert_same(nb.dist.combine(results, route, weights), y)
    for t in range(tokens):
        first, second = (
            nb.matmul(x[t : t + 1], up[e].T, activation="swiglu_oai") @ down[e].T for e in ids[t]
        )
        assert_same(y[t], weights[t, 0] * first[0] + weights[t, 1] * second[0])


def check_bad_arguments(comm):
    good = {"a": values(1, 3, 32), "b": values(2, 32, 4), "comm": comm}
    frozen = np.empty((3, 4), np.float32)
    frozen.flags.writeable = False
    cases = [
        (TypeError, "a must be", {"a": "text"}),
        (ValueError, "must have 2 axes", {"a": values(1, 32)}),
        (ValueError, "K differ", {"a": values(1, 3, 64)}),
        (TypeError, "prepacked", {"a": nb.pack(good["a"])}),
        (TypeError, "out_dtype", {"out_dtype": "int8"}),
        (ValueError, "read-only", {"out": frozen}),
        (TypeError, "no argument 'round'", {"round": 2}),
        (TypeError, "rounds must be", {"rounds": "2"}),
        (ValueError, "threads must be", {"threads": 0}),
        (ValueError, "slow", {"accumulate": "slow"}),
    ]
    for operator in nb.dist.matmul_all_reduce, nb.dist.all_gather_matmul:
        for kind, text, change in cases:
            with pytest.raises(kind, match=f"rank 1: .*{text}") as caught:
                operator(**(good | change if RANK == 1 else good))
            assert len(set(WORLD.allgather(str(caught.value)))) == 1
    with pytest.raises(TypeError, match="rank 1: expert_ids must be"):
        nb.dist.Route([[0]] if RANK == 1 else np.zeros((1, 1), int), 2, comm)


def check_profile(comm):
    folder = Path(WORLD.bcast(tempfile.mkdtemp() if RANK == 0 else None))
    a, w = nb.quantize(values(1, 6, 64), "mxfp4"), nb.quantize(values(2, 1, 100, 64), "mxfp4")
    route = nb.dist.Route(np.zeros((6, 1), int), SIZE, comm)
    with nb.profile(folder):
        WORLD.Barrier()
        time.sleep(0.3 if RANK == 0 else 0)
        nb.dist.matmul_all_reduce(a, w[0].T, comm, rounds=2, tiling="16x48x64")
        with pytest.raises(ValueError, match="disagree on rounds"):
            nb.dist.matmul_all_reduce(a, w[0].T, comm, rounds=1 + RANK)
        nb.dist.combine(nb.dist.dispatch_matmul(a, w.mT, route), route)
    WORLD.Barrier()
    with (folder / "op_summary.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["Rank"] == str(RANK)]
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    WORLD.Barrier()
    if RANK == 0:
        shutil.rmtree(folder)

    assert [row["Op Name"] for row in rows] == ["matmul_all_reduce", "dispatch_matmul", "combine"]
    assert [int(row["operations"]) for row in rows] == [2 * 6400 * m for m in (6, route.rows, 0)]
    assert rows[0]["Input Shapes"] == "6,64;64,100" and rows[0]["kernel"].endswith("int8_exact")
    assert float(rows[0]["multiply_time(us)"]) > 0
    assert RANK == 0 or float(rows[0]["wait_time(us)"]) > 0
    for name, first_rank in ("matmul_all_reduce", 0), ("wait for ranks", 1):
        ranks = {event["pid"] - 1 for event in events if event["name"] == name}
        assert ranks >= set(range(first_rank, SIZE))


def check_lifetimes():
    ones = np.ones((1, 1), np.float32)
    copy = WORLD.Dup()
    assert nb.dist.matmul_all_reduce(ones, ones, copy) == SIZE
    copy.Free()
    with pytest.raises(ValueError, match="has been freed"):
        nb.dist.matmul_all_reduce(ones, ones, copy)
    with pytest.raises(TypeError, match="mpi4py"):
        nb.dist.matmul_all_reduce(ones, ones, None)
    with pytest.raises(TypeError, match="rank 1: timeout must be"):
        nb.dist.Communicator(WORLD, timeout="soon" if RANK == 1 else 1)

    dropped = nb.dist.Communicator(WORLD)
    if RANK == 0:
        del dropped
        gc.collect()
    with nb.dist.Communicator(WORLD) as comm, comm.timeline() as events:
        nb.dist.matmul_all_reduce(ones, ones, comm)
    assert {"agree", "multiply", "add"} <= {event.activity for event in events}
    with pytest.raises(ValueError, match="is closed"):
        nb.dist.matmul_all_reduce(ones, ones, comm)


def check_waits_end():
    ones = np.ones((1, 1), np.float32)
    comm = nb.dist.Communicator(WORLD, timeout=1 if RANK == 0 else 60)
    if RANK != 1:
        with pytest.raises(builtins.TimeoutError, match=r"waited 1 s for rank 1$"):
            nb.dist.matmul_all_reduce(ones, ones, comm)
    WORLD.Barrier()

    comm = nb.dist.Communicator(WORLD)
    if RANK == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            nb.dist.matmul_all_reduce(ones, ones, comm)
    WORLD.Barrier()
    with pytest.raises(nb.dist.CommunicationError, match="rank 0 failed: KeyboardInterrupt"):
        nb.dist.matmul_all_reduce(ones, ones, comm)


for communicator in WORLD, nb.dist.Communicator(WORLD, ranks_per_host=2):
    for operand_kind in KINDS:
        check_operators(communicator, operand_kind)
    check_out_and_norm(communicator)
    check_experts(communicator)
    check_bad_arguments(communicator)
check_profile(WORLD)
check_lifetimes()
check_waits_end()
print("passed")
