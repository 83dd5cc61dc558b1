// The CUDA runtime: allocating, freeing and describing memory.

#include <cstdint>

#include "simulator/cudart/api.h"
#include "simulator/device/memory.h"
#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

constexpr size_t kPitchAlignment = 512;

cudaError_t AllocateInto(void** pointer, const Allocation& request) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  *pointer = request.bytes == 0 ? nullptr : Allocate(request);
  return *pointer != nullptr || request.bytes == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t AllocateHere(void** pointer, size_t bytes, MemoryKind kind, unsigned flags = 0) {
  return OutsideCapture([&] {
    return AllocateInto(pointer, {nullptr, bytes, kind, ThisThread().device, flags});
  });
}

bool IsHost(MemoryKind kind) {
  return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered;
}

// Frees an allocation of either kind, once its device is idle.
cudaError_t Free(void* pointer, MemoryKind kind, MemoryKind other_kind, cudaError_t if_unknown) {
  return OutsideCapture([&] {
    if (pointer == nullptr) return cudaSuccess;
    const std::optional<Allocation> found = FindAllocation(pointer);
    if (!found || found->base != pointer || found->mapped ||
        (found->kind != kind && found->kind != other_kind)) {
      return if_unknown;
    }
    if (found->pooled) {
      // CUDA does not wait here, so the pages must outlive whatever is queued.
      const auto stream = Stream::Create(found->device, Stream::Kind::kNonBlocking);
      stream->Enqueue(
          {.run = [pages = Release(pointer)] {}, .after = Stream::DeviceFrontier(found->device)});
      stream->Close();
      return cudaSuccess;
    }
    const cudaError_t error = AwaitDevice(found->device);
    Release(pointer);
    return error;
  });
}

cudaError_t AllocateAsync(void** pointer, size_t bytes, cudaStream_t handle) {
  return OnStream(handle, [&](Stream& stream) {
    return AllocateInto(
        pointer,
        {.bytes = bytes, .kind = MemoryKind::kDevice, .device = stream.device(), .pooled = true});
  });
}

// The bytes are free at once, as a pool would hand them to the stream's next allocation. In a
// capture, the pages last as long as the graph.
cudaError_t FreeAsync(void* pointer, cudaStream_t handle) {
  return OnStream(handle, [&](Stream& stream) {
    if (pointer == nullptr) return cudaSuccess;
    const std::optional<Allocation> found = FindAllocation(pointer);
    if (!found || found->base != pointer || found->mapped || IsHost(found->kind))
      return cudaErrorInvalidValue;
    return Submit(stream, {.run = [pages = Release(pointer)] {}});
  });
}

// A pool caches nothing, so all of a device's are one. Its handle is the device plus one.
cudaError_t GetPool(cudaMemPool_t* pool, int device) {
  return InProcess([&] {
    if (!IsDevice(device)) return cudaErrorInvalidDevice;
    return Store(pool, reinterpret_cast<cudaMemPool_t>(intptr_t{device} + 1));
  });
}

template <typename Body>
cudaError_t OnPool(cudaMemPool_t pool, Body body) {
  const int device = static_cast<int>(reinterpret_cast<intptr_t>(pool) - 1);
  return InProcess([&] { return IsDevice(device) ? body(device) : cudaErrorInvalidValue; });
}

cudaError_t Accept(int) { return cudaSuccess; }

cudaError_t AllocateRows(void** pointer, size_t* pitch, size_t width, size_t height, size_t depth) {
  if (pitch == nullptr) return Result(cudaErrorInvalidValue);
  *pitch = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  size_t bytes = 0;
  if (*pitch < width || __builtin_mul_overflow(*pitch, height, &bytes) ||
      __builtin_mul_overflow(bytes, depth, &bytes)) {
    bytes = SIZE_MAX;
  }
  return AllocateHere(pointer, bytes, MemoryKind::kDevice);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return AllocateHere(pointer, bytes, MemoryKind::kDevice);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return AllocateRows(pointer, pitch, width, height, 1);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* made, cudaExtent extent) {
  if (made == nullptr) return Result(cudaErrorInvalidValue);
  *made = {.xsize = extent.width, .ysize = extent.height};
  return AllocateRows(&made->ptr, &made->pitch, extent.width, extent.height, extent.depth);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  return AllocateHere(pointer, bytes, MemoryKind::kManaged);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return AllocateHere(pointer, bytes, MemoryKind::kPinned);
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return AllocateHere(pointer, bytes, MemoryKind::kPinned, flags);
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return InContext([&] {
    if (pointer == nullptr || bytes == 0) return cudaErrorInvalidValue;
    const Allocation allocation = {static_cast<std::byte*>(pointer), bytes, MemoryKind::kRegistered,
                                   ThisThread().device, flags};
    return Register(allocation) ? cudaSuccess : cudaErrorHostMemoryAlreadyRegistered;
  });
}

cudaError_t cudaFree(void* pointer) {
  return Free(pointer, MemoryKind::kDevice, MemoryKind::kManaged, cudaErrorInvalidValue);
}

cudaError_t cudaFreeHost(void* pointer) {
  return Free(pointer, MemoryKind::kPinned, MemoryKind::kPinned, cudaErrorInvalidValue);
}

cudaError_t cudaHostUnregister(void* pointer) {
  return Free(pointer, MemoryKind::kRegistered, MemoryKind::kRegistered,
              cudaErrorHostMemoryNotRegistered);
}

cudaError_t cudaHostGetDevicePointer(void** device_pointer, void* pointer, unsigned) {
  return InContext([&] {
    const std::optional<Allocation> found = FindAllocation(pointer);
    return found && IsHost(found->kind) ? Store(device_pointer, pointer) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return InContext([&] {
    const std::optional<Allocation> found = FindAllocation(pointer);
    return found && IsHost(found->kind) ? Store(flags, found->flags) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return InContext([&] {
    if (free != nullptr) *free = FreeBytes(ThisThread().device);
    if (total != nullptr) *total = GetSettings().memory_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return InProcess([&] {
    cudaPointerAttributes result{};
    result.device = cudaInvalidDeviceId;
    result.hostPointer = const_cast<void*>(pointer);
    if (const std::optional<Allocation> found = FindAllocation(pointer)) {
      result.device = found->device;
      result.devicePointer = result.hostPointer;
      result.type = IsHost(found->kind) ? cudaMemoryTypeHost : cudaMemoryTypeManaged;
      if (found->kind == MemoryKind::kDevice) {
        result.type = cudaMemoryTypeDevice;
        result.hostPointer = nullptr;
      }
    }
    return Store(attributes, result);
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return GetPool(pool, device);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* wanted) {
  const bool on_device = wanted != nullptr && wanted->location.type == cudaMemLocationTypeDevice;
  return on_device ? GetPool(pool, wanted->location.id) : Result(cudaErrorInvalidValue);
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return OnPool(pool, Accept); }
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) { return GetPool(pool, device); }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) { return OnPool(pool, Accept); }

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void*) {
  return OnPool(pool, Accept);
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc*, size_t) {
  return OnPool(pool, Accept);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return OnPool(pool, [&](int device) {
    if (attribute < cudaMemPoolAttrReleaseThreshold) return Store(static_cast<int*>(value), 1);
    return Store(static_cast<uint64_t*>(value),
                 attribute == cudaMemPoolAttrReleaseThreshold ? 0 : PooledBytes(device));
  });
}

}  // extern "C"

RANKTAPE_SIM_STREAM_CALL(cudaMallocAsync, (void** pointer, size_t bytes, cudaStream_t stream),
                         AllocateAsync(pointer, bytes, stream))
RANKTAPE_SIM_STREAM_CALL(cudaMallocFromPoolAsync,
                         (void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
                         OnPool(pool, [&](int) { return AllocateAsync(pointer, bytes, stream); }))
RANKTAPE_SIM_STREAM_CALL(cudaFreeAsync, (void* pointer, cudaStream_t stream),
                         FreeAsync(pointer, stream))

}  // namespace ranktape::sim
