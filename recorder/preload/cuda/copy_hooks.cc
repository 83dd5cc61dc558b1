// Copies and memsets, which are recorded only where the CPU waits in them for their stream. The
// rules are those of NVIDIA's "API synchronization behavior".

#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/cuda/graphs.h"

namespace ranktape::preload {
namespace {

// NVIDIA's programming guide lists an upload of up to this size as asynchronous.
constexpr size_t kSmallUpload = 64 << 10;

enum class Waits { kNo, kMaybe, kYes };
enum class Mode { kBlocking, kAsync };

// One end of a copy. The driver is asked only about an end that the call leaves open.
struct End {
  uint64_t address = 0;
  bool is_on_device = false;

  Place Locate() const { return is_on_device ? Place::kDevice : PlaceOf(address); }
};
constexpr End kOnDevice = {.is_on_device = true};

struct Transfer {
  End to;
  End from;
  size_t bytes;
};

bool IsOnHost(Place place) { return place == Place::kPageable || place == Place::kPinned; }

Waits WaitsIn(Mode mode, const Transfer& transfer) {
  const bool is_small = transfer.bytes <= kSmallUpload;
  if (transfer.bytes == 0) return Waits::kNo;
  const Place to = transfer.to.Locate();
  if (mode == Mode::kAsync && to == Place::kDevice && is_small) return Waits::kNo;
  const Place from = transfer.from.Locate();
  if (to == Place::kDevice && from == Place::kDevice) return Waits::kNo;
  if (mode == Mode::kAsync) {
    if (to == Place::kPageable && from == Place::kDevice) return Waits::kYes;
    const bool is_staged = to == Place::kPageable || from == Place::kPageable;
    return is_staged || (IsOnHost(to) && IsOnHost(from)) ? Waits::kMaybe : Waits::kNo;
  }
  if (to == Place::kDevice) {
    return from == Place::kPinned || (from == Place::kPageable && !is_small) ? Waits::kYes
                                                                             : Waits::kMaybe;
  }
  return IsOnHost(to) && from == Place::kDevice ? Waits::kYes : Waits::kMaybe;
}

template <typename Hook, typename... Arguments>
auto WaitIf(const Hook& hook, Waits waits, CUstream stream, Arguments... arguments) {
  stream = hook.Named(stream);
  if (waits == Waits::kNo || IsCaptured(stream)) return hook.Launching(arguments...);
  return Wait(hook, {.stream = Bits(stream), .flags = waits == Waits::kMaybe ? kMay : 0},
              arguments...);
}

template <typename Hook, typename... Arguments>
auto Copy(const Hook& hook, const Transfer& transfer, Arguments... arguments) {
  const Waits waits = Recording() ? WaitsIn(Mode::kBlocking, transfer) : Waits::kNo;
  return WaitIf(hook, waits, nullptr, arguments...);
}

template <typename Hook, typename... Arguments>
auto CopyAsync(const Hook& hook, const Transfer& transfer, CUstream stream,
               Arguments... arguments) {
  const Waits waits = Recording() ? WaitsIn(Mode::kAsync, transfer) : Waits::kNo;
  return WaitIf(hook, waits, stream, arguments..., stream);
}

// A memset waits only where the CPU can read the memory.
template <typename Hook, typename Address, typename... Rest>
auto Fill(const Hook& hook, size_t count, Address address, Rest... rest) {
  const Place place = Recording() && count > 0 ? PlaceOf(AddressOf(address)) : Place::kDevice;
  const Waits otherwise = place == Place::kManaged ? Waits::kMaybe : Waits::kNo;
  return WaitIf(hook, place == Place::kPinned ? Waits::kYes : otherwise, nullptr, address, rest...);
}

Transfer Of(const void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return {{Bits(to), kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice},
          {Bits(from), kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice},
          bytes};
}

End EndOf(CUmemorytype type, const void* on_host, CUdeviceptr address) {
  if (type == CU_MEMORYTYPE_HOST) return {Bits(on_host)};
  return type == CU_MEMORYTYPE_UNIFIED ? End{address} : kOnDevice;
}

template <typename Shape>
Transfer Of(const Shape* shape) {
  if (shape == nullptr) return {};
  size_t rows = shape->Height;
  if constexpr (requires { shape->Depth; }) rows *= shape->Depth;
  return {EndOf(shape->dstMemoryType, shape->dstHost, shape->dstDevice),
          EndOf(shape->srcMemoryType, shape->srcHost, shape->srcDevice),
          shape->WidthInBytes * rows};
}

}  // namespace

// The runtime's other copies are seen in the driver.
RUNTIME_HOOKS(cudaMemcpy, _ptds, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind),
              Copy(hook, Of(to, from, bytes, kind), to, from, bytes, kind))
RUNTIME_HOOKS(cudaMemcpyAsync, _ptsz,
              (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
              CopyAsync(hook, Of(to, from, bytes, kind), stream, to, from, bytes, kind))
RUNTIME_HOOKS(cudaMemcpy2D, _ptds,
              (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
               size_t height, cudaMemcpyKind kind),
              Copy(hook, Of(to, from, width* height, kind), to, to_pitch, from, from_pitch, width,
                   height, kind))
RUNTIME_HOOKS(cudaMemcpy2DAsync, _ptsz,
              (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
               size_t height, cudaMemcpyKind kind, cudaStream_t stream),
              CopyAsync(hook, Of(to, from, width* height, kind), stream, to, to_pitch, from,
                        from_pitch, width, height, kind))
RUNTIME_HOOKS(cudaMemset, _ptds, (void* to, int value, size_t bytes),
              Fill(hook, bytes, to, value, bytes))
RUNTIME_HOOKS(cudaMemset2D, _ptds, (void* to, size_t pitch, int value, size_t width, size_t height),
              Fill(hook, width* height, to, pitch, value, width, height))

DRIVER_HOOKS(cuMemcpy, _ptds, 4000, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
             Copy(hook, {{to}, {from}, bytes}, to, from, bytes))
DRIVER_HOOKS(cuMemcpyHtoD_v2, _ptds, 3020, (CUdeviceptr to, const void* from, size_t bytes),
             Copy(hook, {kOnDevice, {Bits(from)}, bytes}, to, from, bytes))
DRIVER_HOOKS(cuMemcpyDtoH_v2, _ptds, 3020, (void* to, CUdeviceptr from, size_t bytes),
             Copy(hook, {{Bits(to)}, kOnDevice, bytes}, to, from, bytes))
DRIVER_HOOKS(cuMemcpy2D_v2, _ptds, 3020, (const CUDA_MEMCPY2D* shape), Copy(hook, Of(shape), shape))
DRIVER_HOOKS(cuMemcpy2DUnaligned_v2, _ptds, 3020, (const CUDA_MEMCPY2D* shape),
             Copy(hook, Of(shape), shape))
DRIVER_HOOKS(cuMemcpy3D_v2, _ptds, 3020, (const CUDA_MEMCPY3D* shape), Copy(hook, Of(shape), shape))

DRIVER_HOOKS(cuMemcpyAsync, _ptsz, 4000,
             (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
             CopyAsync(hook, {{to}, {from}, bytes}, stream, to, from, bytes))
DRIVER_HOOKS(cuMemcpyHtoDAsync_v2, _ptsz, 3020,
             (CUdeviceptr to, const void* from, size_t bytes, CUstream stream),
             CopyAsync(hook, {kOnDevice, {Bits(from)}, bytes}, stream, to, from, bytes))
DRIVER_HOOKS(cuMemcpyDtoHAsync_v2, _ptsz, 3020,
             (void* to, CUdeviceptr from, size_t bytes, CUstream stream),
             CopyAsync(hook, {{Bits(to)}, kOnDevice, bytes}, stream, to, from, bytes))
DRIVER_HOOKS(cuMemcpy2DAsync_v2, _ptsz, 3020, (const CUDA_MEMCPY2D* shape, CUstream stream),
             CopyAsync(hook, Of(shape), stream, shape))
DRIVER_HOOKS(cuMemcpy3DAsync_v2, _ptsz, 3020, (const CUDA_MEMCPY3D* shape, CUstream stream),
             CopyAsync(hook, Of(shape), stream, shape))

DRIVER_HOOKS(cuMemsetD8_v2, _ptds, 3020, (CUdeviceptr to, unsigned char value, size_t count),
             Fill(hook, count, to, value, count))
DRIVER_HOOKS(cuMemsetD16_v2, _ptds, 3020, (CUdeviceptr to, unsigned short value, size_t count),
             Fill(hook, count, to, value, count))
DRIVER_HOOKS(cuMemsetD32_v2, _ptds, 3020, (CUdeviceptr to, unsigned value, size_t count),
             Fill(hook, count, to, value, count))

}  // namespace ranktape::preload
