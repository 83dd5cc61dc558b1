// Allocations and frees of device and pinned memory, and the choice of a device.

#include <utility>

#include "recorder/preload/cuda/allocations.h"
#include "recorder/preload/cuda/graphs.h"

namespace ranktape::preload {

// It hides the header's C++ overload.
RANKTAPE_HOOK cudaError_t cudaMalloc(void**, size_t);  // NOLINT(readability-redundant-declaration)

namespace {

// No device has this much. Asking for it gets the runtime's own error, with its own side effects.
constexpr size_t kImpossibleBytes = size_t{1} << 56;

// Freeing pinned memory may wait for the device. NVIDIA does not say.
constexpr Flags kPinnedFree = kPinned | kMay;

template <typename Hook>
Record InPool(const Hook& hook, CUstream stream) {
  return {.stream = Bits(hook.Named(stream)), .flags = kPooled};
}

// In a capture, a pool's allocations and frees only become nodes of the graph.
bool TakesEffect(const Record& record) {
  return Recording() &&
         ((record.flags & kPooled) == 0 || !IsCaptured(reinterpret_cast<CUstream>(record.stream)));
}

template <typename Hook, typename Address, typename... Rest>
[[gnu::always_inline]] inline auto Allocate(const Hook& hook, Record record, Address* address,
                                            size_t bytes, Rest... rest) {
  if (bytes == 0 || !TakesEffect(record)) return hook.Checked(address, bytes, rest...);
  record.amount = bytes;
  record.device = hook.Device();
  return RecordAllocation(hook, record, address, [&](bool refused) {
    if constexpr (Hook::kIsDriver) {
      if (refused) return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return hook.Call(address, refused ? kImpossibleBytes : bytes, rest...);
  });
}

size_t Product(size_t a, size_t b) { return __builtin_mul_overflow(a, b, &a) ? SIZE_MAX : a; }

// `bytes` leaves out the padding of rows, which is not known before the call.
template <typename Hook, typename Address, typename... Arguments>
auto AllocateRows(const Hook& hook, const Address* made, size_t bytes, Arguments... arguments) {
  if (bytes == 0 || !Recording()) return hook.Checked(arguments...);
  return RecordAllocation(hook, {.amount = bytes, .device = hook.Device()}, made,
                          [&](bool refused) {
                            if (!refused) return hook.Call(arguments...);
                            if constexpr (Hook::kIsDriver) {
                              return CUDA_ERROR_OUT_OF_MEMORY;
                            } else {
                              // An impossible shape could be called invalid instead.
                              void* unused = nullptr;
                              return HOOKED(cudaMalloc).Call(&unused, kImpossibleBytes);
                            }
                          });
}

template <typename Hook>
auto Register(const Hook& hook, void* pointer, size_t bytes, unsigned flags) {
  if (bytes == 0 || !Recording()) return hook.Checked(pointer, bytes, flags);
  return RecordAllocation(hook, {.amount = bytes, .flags = kPinned, .device = hook.Device()},
                          &pointer, [&](bool) { return hook.Call(pointer, bytes, flags); });
}

template <typename Hook, typename Address, typename... Rest>
[[gnu::always_inline]] inline auto Free(const Hook& hook, Record record, Address address,
                                        Rest... rest) {
  record.object = AddressOf(address);
  if (record.object == 0 || !TakesEffect(record)) return hook.Checked(address, rest...);
  record.kind = Kind::kFree;
  record.flags = WithLayer(record.flags);
  record.device = hook.Device();
  record.stack = hook.Stack();
  if (HasFaults()) NoteReleased(record.object);
  return hook.Opening(record, address, rest...);
}

// It shows which rank a process was going to be, if it dies before it joins a communicator, and
// which threads may yet make calls.
template <typename Hook, typename Result>
Result Selected(const Hook& hook, Result result) {
  if (result == 0 && Recording() && !std::exchange(thread.has_device, true)) {
    Emit({.kind = Kind::kCapacity, .device = hook.Device()});
  }
  return result;
}

}  // namespace

constinit std::atomic<uint64_t> noted_capacities{0};

void EmitCapacity(int16_t device) {
  if (const uint64_t bytes = DeviceCapacity(device)) {
    Emit({.amount = bytes, .kind = Kind::kCapacity, .device = device});
  }
}

RUNTIME_HOOK(cudaSetDevice, (int device), Selected(hook, hook.Checked(device)))
DRIVER_HOOK(cuCtxSetCurrent, 4000, (CUcontext context),
            context != nullptr ? Selected(hook, hook.Checked(context)) : hook.Call(context))

// Device memory.
RUNTIME_HOOK(cudaMalloc, (void** pointer, size_t bytes), Allocate(hook, {}, pointer, bytes))
RUNTIME_HOOK(cudaMallocManaged, (void** pointer, size_t bytes, unsigned flags),
             Allocate(hook, {}, pointer, bytes, flags))
RUNTIME_HOOK(cudaMallocPitch, (void** pointer, size_t* pitch, size_t width, size_t height),
             AllocateRows(hook, pointer, Product(width, height), pointer, pitch, width, height))
RUNTIME_HOOK(cudaMalloc3D, (cudaPitchedPtr * made, cudaExtent extent),
             AllocateRows(hook, made != nullptr ? &made->ptr : nullptr,
                          Product(Product(extent.width, extent.height), extent.depth), made,
                          extent))
RUNTIME_HOOK(cudaFree, (void* pointer), Free(hook, {}, pointer))

DRIVER_HOOK(cuMemAlloc_v2, 3020, (CUdeviceptr * address, size_t bytes),
            Allocate(hook, {}, address, bytes))
DRIVER_HOOK(cuMemAllocManaged, 6000, (CUdeviceptr * address, size_t bytes, unsigned flags),
            Allocate(hook, {}, address, bytes, flags))
DRIVER_HOOK(cuMemAllocPitch_v2, 3020,
            (CUdeviceptr * address, size_t* pitch, size_t width, size_t height, unsigned element),
            AllocateRows(hook, address, Product(width, height), address, pitch, width, height,
                         element))
DRIVER_HOOK(cuMemFree_v2, 3020, (CUdeviceptr address), Free(hook, {}, address))

RANKTAPE_HOOK ncclResult_t ncclMemAlloc(void** pointer, size_t bytes) {
  return Allocate(CudaHook(REAL(ncclMemAlloc), __func__, CALLER, false), {}, pointer, bytes);
}
RANKTAPE_HOOK ncclResult_t ncclMemFree(void* pointer) {
  return Free(CudaHook(REAL(ncclMemFree), __func__, CALLER, false), {}, pointer);
}

// Pools.
RUNTIME_HOOKS(cudaMallocAsync, _ptsz, (void** pointer, size_t bytes, cudaStream_t stream),
              Allocate(hook, InPool(hook, stream), pointer, bytes, stream))
RUNTIME_HOOKS(cudaMallocFromPoolAsync, _ptsz,
              (void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
              Allocate(hook, InPool(hook, stream), pointer, bytes, pool, stream))
RUNTIME_HOOKS(cudaFreeAsync, _ptsz, (void* pointer, cudaStream_t stream),
              Free(hook, InPool(hook, stream), pointer, stream))

DRIVER_HOOKS(cuMemAllocAsync, _ptsz, 11020, (CUdeviceptr * address, size_t bytes, CUstream stream),
             Allocate(hook, InPool(hook, stream), address, bytes, stream))
DRIVER_HOOKS(cuMemAllocFromPoolAsync, _ptsz, 11020,
             (CUdeviceptr * address, size_t bytes, CUmemoryPool pool, CUstream stream),
             Allocate(hook, InPool(hook, stream), address, bytes, pool, stream))
DRIVER_HOOKS(cuMemFreeAsync, _ptsz, 11020, (CUdeviceptr address, CUstream stream),
             Free(hook, InPool(hook, stream), address, stream))

// Pinned memory.
RUNTIME_HOOK(cudaMallocHost, (void** pointer, size_t bytes),
             Allocate(hook, {.flags = kPinned}, pointer, bytes))
RUNTIME_HOOK(cudaHostAlloc, (void** pointer, size_t bytes, unsigned flags),
             Allocate(hook, {.flags = kPinned}, pointer, bytes, flags))
RUNTIME_HOOK(cudaHostRegister, (void* pointer, size_t bytes, unsigned flags),
             Register(hook, pointer, bytes, flags))
RUNTIME_HOOK(cudaFreeHost, (void* pointer), Free(hook, {.flags = kPinnedFree}, pointer))
RUNTIME_HOOK(cudaHostUnregister, (void* pointer), Free(hook, {.flags = kPinnedFree}, pointer))

DRIVER_HOOK(cuMemAllocHost_v2, 3020, (void** pointer, size_t bytes),
            Allocate(hook, {.flags = kPinned}, pointer, bytes))
DRIVER_HOOK(cuMemHostAlloc, 2020, (void** pointer, size_t bytes, unsigned flags),
            Allocate(hook, {.flags = kPinned}, pointer, bytes, flags))
DRIVER_HOOK(cuMemHostRegister_v2, 6050, (void* pointer, size_t bytes, unsigned flags),
            Register(hook, pointer, bytes, flags))
DRIVER_HOOK(cuMemFreeHost, 2000, (void* pointer), Free(hook, {.flags = kPinnedFree}, pointer))
DRIVER_HOOK(cuMemHostUnregister, 4000, (void* pointer), Free(hook, {.flags = kPinnedFree}, pointer))

#undef cuMemHostRegister
DRIVER_HOOK(cuMemHostRegister, 4000, (void* pointer, size_t bytes, unsigned flags),
            Register(hook, pointer, bytes, flags))

}  // namespace ranktape::preload
