"""A thin layer over CUDA and NCCL with PyTorch's spellings. It allocates, but computes nothing."""

from __future__ import annotations

import builtins
import ctypes
import os
import sys
import time
from ctypes import byref, c_size_t, c_void_p

_cuda, _nccl = ctypes.CDLL("libcudart.so.13"), ctypes.CDLL("libnccl.so.2")
_OUT_OF_MEMORY, _TO_DEVICE, _TO_HOST = 2, 1, 2

# These are NCCL's numbers for the types.
int32, int64, float16, float32, float64, bfloat16 = 2, 4, 6, 7, 8, 9
_WIDTHS = {int32: 4, int64: 8, float16: 2, float32: 4, float64: 8, bfloat16: 2}
_is_pooled = True


class OutOfMemoryError(RuntimeError):
    pass


def _check(result: int) -> None:
    if result:
        raise RuntimeError(f"a CUDA or NCCL call failed with error {result}")


class Tensor:
    def __init__(self, count: int, dtype: int = float32, base: Tensor | None = None) -> None:
        """With a base, this is a view of the base's first elements."""
        self.count, self.dtype, self.base, self.owns = count, dtype, base, False
        self.data: c_void_p = base.data if base else c_void_p()
        if base:
            return
        arguments = byref(self.data), c_size_t(count * _WIDTHS[dtype])
        if _is_pooled:
            result = _cuda.cudaMallocAsync(*arguments, None)
        else:
            result = _cuda.cudaMalloc(*arguments)
        if result == _OUT_OF_MEMORY:
            _cuda.cudaGetLastError()
            raise OutOfMemoryError(f"could not allocate {count} elements")
        _check(result)
        self.owns = True

    def __del__(self) -> None:
        if not self.owns or sys.is_finalizing():
            return
        if _is_pooled:
            _cuda.cudaFreeAsync(self.data, None)
        else:
            _cuda.cudaFree(self.data)

    def __getitem__(self, part: slice) -> Tensor:
        return Tensor(len(range(self.count)[part]), self.dtype, self)

    def repeat(self, times: int) -> Tensor:
        return Tensor(self.count * times, self.dtype)

    def clone(self) -> Tensor:
        return self.repeat(1)

    relu = clone

    def sum(self) -> Tensor:
        return Tensor(1, self.dtype)

    def to_host(self) -> bytes:
        host = ctypes.create_string_buffer(self.count * _WIDTHS[self.dtype])
        _check(_cuda.cudaMemcpy(host, self.data, c_size_t(len(host)), _TO_HOST))
        return host.raw

    def item(self) -> builtins.int:
        return int.from_bytes(self.to_host(), sys.byteorder)

    def half(self) -> Tensor:
        return Tensor(self.count, float16)

    def double(self) -> Tensor:
        return Tensor(self.count, float64)

    def int(self) -> Tensor:
        return Tensor(self.count, int32)


def empty(count: int, dtype: int = float32, device: int = 0) -> Tensor:
    return Tensor(count, dtype)


ones = empty


def tensor(values: list[int], device: int = 0) -> Tensor:
    made, host = Tensor(len(values), int64), (ctypes.c_int64 * len(values))(*values)
    _check(_cuda.cudaMemcpy(made.data, host, c_size_t(ctypes.sizeof(host)), _TO_DEVICE))
    return made


def linear(inputs: Tensor, count: int) -> Tensor:
    return Tensor(count, inputs.dtype)


def cat(tensors: list[Tensor]) -> Tensor:
    return Tensor(sum(each.count for each in tensors), tensors[0].dtype)


def save(saved: Tensor, path: str) -> None:
    contents = saved.to_host()
    with open(path, "wb") as file:
        file.write(contents)


class Group:
    def __init__(self) -> None:
        self.comm = c_void_p()

    def size(self) -> int:
        count = ctypes.c_int()
        _check(_nccl.ncclCommCount(self.comm, byref(count)))
        return count.value


class _UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


_WORLD = Group()


class _Distributed:
    """All calls go on the default stream."""

    class ReduceOp:
        SUM, MAX, MIN = 0, 2, 3

    def join(self, rank: int, ranks: int) -> None:
        """The ranks meet through a file in the working folder."""
        if rank == 0:
            made = _UniqueId()
            _check(_nccl.ncclGetUniqueId(byref(made)))
            with open("meeting.tmp", "wb") as output:
                output.write(bytes(made))
            os.rename("meeting.tmp", "meeting")
        while not os.path.exists("meeting"):
            time.sleep(0.005)
        with open("meeting", "rb") as file:
            unique = _UniqueId.from_buffer_copy(file.read())
        _check(_nccl.ncclCommInitRank(byref(_WORLD.comm), ranks, unique, rank))
        self.rank, self.groups, self.token = rank, [_WORLD], Tensor(1)

    def split(self, color: int) -> Group:
        group = Group()
        _check(_nccl.ncclCommSplit(_WORLD.comm, color, self.rank, byref(group.comm), None))
        self.groups.append(group)
        return group

    def _issue(self, name: str, buffers: list[Tensor], of: Tensor, *rest: object) -> None:
        pointers = [buffer.data for buffer in buffers]
        _check(getattr(_nccl, name)(*pointers, c_size_t(of.count), of.dtype, *rest, None))

    def all_reduce(self, data: Tensor, op: int = 0, group: Group = _WORLD) -> None:
        self._issue("ncclAllReduce", [data, data], data, op, group.comm)

    def broadcast(self, data: Tensor, src: int) -> None:
        self._issue("ncclBroadcast", [data, data], data, src, _WORLD.comm)

    def all_gather_into_tensor(self, full: Tensor, shard: Tensor, group: Group = _WORLD) -> None:
        self._issue("ncclAllGather", [shard, full], shard, group.comm)

    def reduce_scatter_tensor(
        self, shard: Tensor, full: Tensor, op: int = 0, group: Group = _WORLD
    ) -> None:
        self._issue("ncclReduceScatter", [full, shard], shard, op, group.comm)

    def all_to_all_single(self, output: Tensor, data: Tensor, group: Group = _WORLD) -> None:
        self._issue("ncclAlltoAll", [data, output], data[: data.count // group.size()], group.comm)

    def send(self, data: Tensor, dst: int) -> None:
        self._issue("ncclSend", [data], data, dst, _WORLD.comm)

    def recv(self, data: Tensor, src: int) -> None:
        self._issue("ncclRecv", [data], data, src, _WORLD.comm)

    def barrier(self) -> None:
        self.all_reduce(self.token)
        _check(_cuda.cudaDeviceSynchronize())

    def destroy_process_group(self) -> None:
        _check(_cuda.cudaDeviceSynchronize())
        for group in reversed(self.groups):
            _check(_nccl.ncclCommDestroy(group.comm))


dist = _Distributed()


def start(pooled: bool) -> int:
    """Joins the job, and returns the device. Without a pool, each free waits for the device."""
    global _is_pooled
    _is_pooled = pooled
    device = int(os.environ["LOCAL_RANK"])
    _check(_cuda.cudaSetDevice(device))
    dist.join(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    return device
