#include "simulator/device/memory.h"

#include <sys/mman.h>

#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "simulator/device/memory_usage.h"
#include "simulator/device/settings.h"

namespace ranktape::sim {
namespace {

struct State {
  std::mutex mutex;
  // In falling order, so that lower_bound finds the allocation at or before an address.
  std::map<const std::byte*, Allocation, std::greater<>> allocations;
  std::map<int, MemoryUsage> usage;

  MemoryUsage& UsageOf(int device) {
    return usage.try_emplace(device, VisibleGpus()[device]).first->second;
  }
};

State& GetState() {
  static auto* const state = new State;
  return *state;
}

}  // namespace

void* Allocate(Allocation allocation) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  const bool counted = allocation.kind == MemoryKind::kDevice;
  if (counted && !state.UsageOf(allocation.device).Take(allocation.bytes)) return nullptr;
  void* base =
      mmap(nullptr, allocation.bytes, PROT_READ | PROT_WRITE,
           (allocation.backing ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) {
    if (counted) state.UsageOf(allocation.device).GiveBack(allocation.bytes);
    return nullptr;
  }
  allocation.base = static_cast<std::byte*>(base);
  state.allocations.insert_or_assign(allocation.base, allocation);
  return base;
}

bool Register(const Allocation& allocation) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  const auto before = state.allocations.lower_bound(allocation.base + allocation.bytes - 1);
  if (before != state.allocations.end() && before->first + before->second.bytes > allocation.base) {
    return false;
  }
  state.allocations.emplace(allocation.base, allocation);
  return true;
}

std::shared_ptr<void> Release(void* base) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  const auto node = state.allocations.extract(static_cast<std::byte*>(base));
  if (node.empty() || node.mapped().kind == MemoryKind::kRegistered || node.mapped().mapped)
    return nullptr;
  const size_t bytes = node.mapped().bytes;
  if (node.mapped().kind == MemoryKind::kDevice) {
    state.UsageOf(node.mapped().device).GiveBack(bytes);
  }
  return {base, [bytes](void* pages) { munmap(pages, bytes); }};
}

void ReleaseAll(int device) {
  State& state = GetState();
  std::vector<void*> bases;
  {
    const std::lock_guard lock(state.mutex);
    for (const auto& [base, allocation] : state.allocations) {
      if (allocation.device == device && !allocation.backing && !allocation.mapped)
        bases.push_back(allocation.base);
    }
  }
  for (void* base : bases) Release(base);
}

std::optional<Allocation> FindAllocation(const void* pointer) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  const auto* address = static_cast<const std::byte*>(pointer);
  const auto found = state.allocations.lower_bound(address);
  if (found == state.allocations.end() || address >= found->first + found->second.bytes) {
    return std::nullopt;
  }
  Allocation whole = found->second;
  for (auto next = std::make_reverse_iterator(found);
       whole.mapped && next != state.allocations.rend(); ++next) {
    if (!next->second.mapped || next->first != whole.base + whole.bytes) break;
    whole.bytes += next->second.bytes;
  }
  return whole;
}

uint64_t FreeBytes(int device) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  return state.UsageOf(device).FreeBytes();
}

uint64_t PooledBytes(int device) {
  State& state = GetState();
  const std::lock_guard lock(state.mutex);
  uint64_t bytes = 0;
  for (const auto& [base, allocation] : state.allocations) {
    if (allocation.pooled && allocation.device == device) bytes += allocation.bytes;
  }
  return bytes;
}

}  // namespace ranktape::sim
