#include "recorder/pytorch/gloo/works.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <initializer_list>
#include <string_view>

namespace ranktape::pytorch {
namespace {

// Enough for some 20,000 works that are alive at once. Pages that are never used cost nothing.
constexpr int kSlotBits = 15;
constexpr size_t kMaxProbes = 64;

struct Slot {
  std::atomic<const void*> work;
  KnownWork known;
};
constinit std::array<Slot, 1 << kSlotBits> slots{};

std::atomic<uint64_t> last_ticket;
// Each holds a ticket, and in its low byte the failure.
std::array<std::atomic<uint64_t>, 4096> outcomes;

template <typename Accept>
Slot* Probe(const void* work, Accept accept) {
  const size_t first = reinterpret_cast<uintptr_t>(work) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
  for (size_t i = 0; i < kMaxProbes; ++i) {
    if (Slot& slot = slots[(first + i) % slots.size()]; accept(slot.work)) return &slot;
  }
  return nullptr;
}

Slot* SlotOf(const void* work) {
  return Probe(work, [&](auto& key) { return key.load(std::memory_order_acquire) == work; });
}

}  // namespace

bool RememberWork(const void* work, const Issued& call) {
  Slot* slot = Probe(work, [&](auto& key) {
    const void* found = nullptr;
    return key.compare_exchange_strong(found, work) || found == work;
  });
  if (slot != nullptr) slot->known = {.call = call};
  return slot != nullptr;
}

KnownWork* FindWork(const void* work) {
  Slot* slot = work == nullptr ? nullptr : SlotOf(work);
  return slot == nullptr ? nullptr : &slot->known;
}

void ForgetWork(const void* work) {
  if (Slot* slot = SlotOf(work)) slot->work.store(nullptr, std::memory_order_release);
}

uint64_t NewTicket() { return last_ticket.fetch_add(1, std::memory_order_relaxed) + 1; }

void SetOutcome(uint64_t ticket, GlooFailure failure) {
  outcomes[ticket % outcomes.size()].store(ticket << 8 | static_cast<uint8_t>(failure),
                                           std::memory_order_release);
}

std::optional<GlooFailure> OutcomeOf(uint64_t ticket) {
  const uint64_t outcome = outcomes[ticket % outcomes.size()].load(std::memory_order_acquire);
  if (ticket == 0 || outcome >> 8 != ticket) return std::nullopt;
  return static_cast<GlooFailure>(outcome & 0xff);
}

GlooFailure Classify(std::string_view text) {
  text = text.substr(0, text.find("\nException raised from"));
  const auto has = [&](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](auto p) { return text.find(p) != text.npos; });
  };
  if (has({"closed by peer", "reset by peer", "Broken pipe", "Connection refused"})) {
    return GlooFailure::kPeerLost;
  }
  return has({"imed out", "imeout", "failed to pass monitoredBarrier"}) ? GlooFailure::kTimeout
                                                                        : GlooFailure::kOther;
}

}  // namespace ranktape::pytorch
