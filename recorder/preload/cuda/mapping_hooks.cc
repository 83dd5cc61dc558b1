// The driver's virtual memory, as behind PyTorch's expandable segments.
//
// cuMemCreate takes the memory. It comes back when its last handle and its last mapping are gone,
// and many programs release the handle as soon as they have mapped it.

#include "recorder/preload/cuda/allocations.h"
#include "recorder/preload/handle_table.h"

namespace ranktape::preload {
namespace {

using Handle = CUmemGenericAllocationHandle;

struct Block {
  uint32_t references;
  int16_t device;
  bool is_pinned;
};

struct Mapping {
  Handle handle;
  size_t bytes;
};

// Only what this process created: imported memory is counted by its owner.
constinit HandleTable<Block, 16> blocks;
constinit HandleTable<Mapping, 16> mappings;

// Giving such memory back is not known to wait for anything.
Flags FlagsOf(const Block& block) { return kMay | (block.is_pinned ? kPinned : 0); }

void NoteFull() {
  static std::atomic<bool> noted{false};
  if (noted.exchange(true)) return;
  Emit({.text =
            TextId("some frees of cuMemCreate's memory are not recorded: it has too many blocks"),
        .kind = Kind::kNotice});
}

void AddReference(Handle handle) {
  if (Block* block = blocks.Find(handle)) ++std::atomic_ref(block->references);
}

// Comes before the driver's call, after which another thread may be given the same handle.
void DropReference(Handle handle) {
  Block* found = blocks.Find(handle);
  if (found == nullptr || --std::atomic_ref(found->references) > 0) return;
  const Block block = blocks.Take(handle);
  NoteReleased(handle);
  const uint64_t sequence = Emit({.object = handle,
                                  .stack = WholeStack(),
                                  .kind = Kind::kFree,
                                  .flags = WithLayer(FlagsOf(block)),
                                  .device = block.device});
  EmitReturned(sequence, 0);
}

template <typename Hook>
CUresult Create(const Hook& hook, Handle* handle, size_t bytes, const CUmemAllocationProp* wanted,
                unsigned long long flags) {
  if (!Recording() || bytes == 0 || wanted == nullptr)
    return hook.Checked(handle, bytes, wanted, flags);
  const bool on_device = wanted->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const Block block = {1, on_device ? static_cast<int16_t>(wanted->location.id) : hook.Device(),
                       !on_device};
  const Record record = {.amount = bytes, .flags = FlagsOf(block), .device = block.device};
  const CUresult result = RecordAllocation(hook, record, handle, [&](bool refused) {
    return refused ? CUDA_ERROR_OUT_OF_MEMORY : hook.Call(handle, bytes, wanted, flags);
  });
  if (result == CUDA_SUCCESS && !blocks.Set(*handle, block)) NoteFull();
  return result;
}

CUresult Mapped(CUresult result, CUdeviceptr address, const Mapping& mapping) {
  if (result != CUDA_SUCCESS || !Recording()) return result;
  AddReference(mapping.handle);
  if (!mappings.Set(address, mapping)) NoteFull();
  return result;
}

CUresult Retained(CUresult result, const Handle* handle) {
  if (result == CUDA_SUCCESS && Recording()) AddReference(*handle);
  return result;
}

// One call may cover several mappings.
template <typename Hook>
CUresult Unmap(const Hook& hook, CUdeviceptr address, size_t bytes) {
  for (size_t done = 0; Recording() && done < bytes;) {
    const Mapping* found = mappings.Find(address + done);
    if (found == nullptr || found->bytes > bytes - done) break;
    const Mapping mapping = mappings.Take(address + done);
    DropReference(mapping.handle);
    done += mapping.bytes;
  }
  return Wait(hook, {.flags = kDevice | kMay}, address, bytes);
}

template <typename Hook>
CUresult Release(const Hook& hook, Handle handle) {
  if (Recording()) DropReference(handle);
  return hook.Checked(handle);
}

}  // namespace

DRIVER_HOOK(cuMemCreate, 10020,
            (Handle * handle, size_t bytes, const CUmemAllocationProp* wanted,
             unsigned long long flags),
            Create(hook, handle, bytes, wanted, flags))
DRIVER_HOOK(cuMemMap, 10020,
            (CUdeviceptr address, size_t bytes, size_t offset, Handle handle,
             unsigned long long flags),
            Mapped(hook.Checked(address, bytes, offset, handle, flags), address, {handle, bytes}))
// Programs call it to learn whether an address is mapped, so its failure is none.
DRIVER_HOOK(cuMemRetainAllocationHandle, 11000, (Handle * handle, void* pointer),
            Retained(hook.Call(handle, pointer), handle))
DRIVER_HOOK(cuMemUnmap, 10020, (CUdeviceptr address, size_t bytes), Unmap(hook, address, bytes))
DRIVER_HOOK(cuMemRelease, 10020, (Handle handle), Release(hook, handle))

}  // namespace ranktape::preload
