#include "recorder/shared/gloo_calls.h"

#include <utility>

#include "recorder/preload/handle_table.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"

constinit thread_local ranktape::AdapterThread ranktape::ranktape_adapter_thread
    __attribute__((tls_model("initial-exec"))){};

namespace ranktape::preload {
namespace {

constinit HandleTable<uint32_t, 12> group_names;
constinit thread_local Firing inside_call __attribute__((tls_model("initial-exec"))){};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

uint64_t ranktape_gloo_join(uint64_t group, int member, int size, const char* name) {
  if (!Recording() || member < 0 || member >= size) return 0;
  thread.makes_calls = true;
  const uint64_t sequence = Emit({.object = group,
                                  .amount = static_cast<uint64_t>(size),
                                  .stack = QuickStack(CALLER),
                                  .peer = member,
                                  .number = static_cast<uint32_t>(JoinAsRank(0, member, size)),
                                  .kind = Kind::kInit,
                                  .flags = kGloo});
  if (const uint32_t text = TextId(name)) {
    if (HasFaults()) group_names.Set(group, text);
    Emit({.object = group, .text = text, .kind = Kind::kGroupName, .flags = kGloo});
  }
  return sequence;
}

uint64_t ranktape_gloo_leave(uint64_t group) {
  if (!Recording()) return 0;
  return Emit(
      {.object = group, .stack = QuickStack(CALLER), .kind = Kind::kDestroy, .flags = kGloo});
}

const Fault* ranktape_gloo_offer_call(const GlooCall* call, int size, FaultKinds unable) {
  if (!Recording() || !HasFaults()) return nullptr;
  const uint32_t* name = group_names.Find(call->group);
  const Firing firing = BeforeCall(kNoDevice, QuickStack(CALLER), call->operation,
                                   {name != nullptr ? *name : 0, size}, unable | kCallErrors);
  if (firing && FaultAt(firing.fault).inside) inside_call = firing;
  return firing ? &FaultAt(firing.fault) : nullptr;
}

void ranktape_gloo_call_made() {
  if (inside_call) Fire(std::exchange(inside_call, {}));
}

uint64_t ranktape_gloo_call(const GlooCall* call, uint32_t* stack) {
  if (!Recording()) return 0;
  thread.makes_calls = true;
  *stack = QuickStack(CALLER);
  const bool is_barrier = call->operation == Operation::kBarrier;
  return Emit({.object = call->group,
               .stream = call->tag,
               .amount = is_barrier ? 1 : call->count,
               .stack = *stack,
               .text = TextId(call->shape),
               .peer = call->peer,
               .number = call->number,
               .kind = Kind::kCall,
               .outer = call->operation,
               .flags = kGloo,
               .operation = is_barrier ? Operation::kAllReduce : call->operation,
               .dtype = call->dtype,
               .reduction = call->reduction});
}

uint64_t ranktape_gloo_wait(uint64_t call, uint32_t stack, uint64_t timeout_ms) {
  if (call == 0 || !Recording()) return 0;
  if (stack == 0) stack = QuickStack(CALLER);
  return Emit(
      {.object = call, .amount = timeout_ms, .stack = stack, .kind = Kind::kSync, .flags = kGloo});
}

void ranktape_gloo_returned(uint64_t sequence, GlooFailure failure, const char* function) {
  if (sequence == 0 || session == nullptr) return;
  EmitReturned(sequence, static_cast<int>(failure));
  if (failure == GlooFailure::kNone || function == nullptr) return;
  Emit({.stack = QuickStack(CALLER),
        .text = TextId(function),
        .result = static_cast<int>(failure),
        .kind = Kind::kError,
        .flags = kGloo});
}

void ranktape_gloo_seen(uint64_t call) {
  if (call == 0 || !Recording()) return;
  Emit({.object = call, .stack = QuickStack(CALLER), .kind = Kind::kQuery, .flags = kGloo});
}

void ranktape_adapter_gap(const char* text) {
  if (session != nullptr) Emit({.text = TextId(text), .kind = Kind::kNotice, .flags = kGap});
}

bool ranktape_adapter_has_faults(FaultKinds kinds) { return AnyFault(kinds); }

void ranktape_adapter_holds(const void* pointer, uint64_t bytes) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  bytes != 0 ? NoteHeld(kNoDevice, address, bytes) : NoteReleased(address);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace ranktape::preload
