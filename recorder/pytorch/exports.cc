// What the Python package calls through ctypes, with the GIL held. `ranktape_torch/native.py`
// declares the same functions.

#include <cstddef>
#include <cstdint>
#include <exception>

#include "recorder/pytorch/allocator.h"
#include "recorder/pytorch/backends.h"
#include "recorder/pytorch/cpu_allocator.h"
#include "recorder/pytorch/gloo/calls.h"
#include "recorder/pytorch/gloo/waits.h"
#include "recorder/pytorch/stacks.h"
#include "recorder/pytorch/stores.h"
#include "recorder/shared/annotate.h"
#include "recorder/shared/gloo_calls.h"
#include "recorder/shared/safe_reader.h"

namespace ranktape::pytorch {
namespace {

// An exception that reached ctypes would end the job.
template <typename Action>
bool Attempt(Action action) {
  try {
    return action();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

extern "C" {

bool ranktape_torch_start_stacks() { return InstallStackSource(); }

bool ranktape_torch_watch_backend(uintptr_t holder, const char* group) {
  return Attempt([&] { return WatchBackend(holder, group); });
}

uint64_t ranktape_torch_peek(uintptr_t address) { return SafeReader().Read<uint64_t>(address); }

// Gives layouts.py a row of kOperations: the name of the options' class, or null past the last row.
const char* ranktape_torch_operation(size_t index, bool* has_root, bool* reduces) {
  if (index >= kOperations.size()) return nullptr;
  *has_root = kOperations[index].peer == Peer::kRoot;
  *reduces = kOperations[index].reduces;
  return kOperations[index].torch_options;
}

bool ranktape_torch_hook_gloo(const OptionsLayout* layout) {
  return Attempt([&] { return HookGloo(*layout); });
}

uint64_t ranktape_torch_begin_join(uint64_t identity, int member, int size, const char* name) {
  HideStoreWaits(true);
  return ranktape_gloo_join(identity, member, size, name);
}

// `error` is null if the ranks met.
void ranktape_torch_end_join(uint64_t sequence, const char* error) {
  HideStoreWaits(false);
  ranktape_gloo_returned(sequence, error == nullptr ? GlooFailure::kNone : Classify(error),
                         "gloo:init");
}

bool ranktape_torch_hook_stores() { return Attempt(HookStores); }

uint64_t ranktape_torch_begin_rendezvous() {
  HideStoreWaits(true);
  return ranktape_begin_store_wait("rendezvous");
}

// `error` is null if the store came up.
void ranktape_torch_end_rendezvous(uint64_t sequence, const char* error) {
  HideStoreWaits(false);
  ranktape_end_store_wait(sequence,
                          error == nullptr ? 0 : static_cast<int>(ClassifyStoreError(error)));
}

bool ranktape_torch_watch_gloo(uintptr_t holder, uint64_t identity, int size) {
  return Attempt([&] { return WatchGlooGroup(holder, identity, size); });
}

bool ranktape_torch_is_watched_gloo(uintptr_t holder) { return IsWatchedGlooGroup(holder); }

bool ranktape_torch_wants_singleton_group() {
  return ranktape_adapter_has_faults(KindsOf(FaultKind::kSkipCall, FaultKind::kSwapCalls));
}

void ranktape_torch_use_singleton_group(uintptr_t holder) { UseAsSingletonGroup(holder); }

// `holder` is where a Python object keeps its pointer to a work.
bool ranktape_torch_find_call(const void* const* holder, Issued* call) {
  const KnownWork* known = FindWork(*holder);
  if (known != nullptr) *call = known->call;
  return known != nullptr;
}

uint64_t ranktape_torch_begin_wait(const Issued* call) { return BeginWait(*call); }

void ranktape_torch_end_wait(uint64_t sequence, const Issued* call) {
  EndWait(sequence, *call, OutcomeOf(call->ticket).value_or(GlooFailure::kNone));
}

bool ranktape_torch_offer_cpu_tensors(bool on) { return OfferCpuTensors(on); }

bool ranktape_torch_hook_allocator() { return HookAllocator(); }

bool ranktape_torch_confirm_allocator(bool caches) { return ConfirmAllocator(caches); }

}  // extern "C"
}  // namespace ranktape::pytorch
