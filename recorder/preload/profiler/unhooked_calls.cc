#include "recorder/preload/profiler/unhooked_calls.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "recorder/preload/annotations.h"
#include "recorder/preload/cuda/device_calls.h"
#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/nccl/communicators.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {
namespace {

// In the order of Dtype. NCCL has no name for its unsigned byte.
constexpr const char* kNcclDtypes[] = {"ncclInt8",     "Unknown",        "ncclInt32",
                                       "ncclUint32",   "ncclInt64",      "ncclUint64",
                                       "ncclFloat16",  "ncclFloat32",    "ncclFloat64",
                                       "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};
static_assert(std::size(kNcclDtypes) == kDtypes.size());

// A batch goes on the tape only once it has a call.
enum class BatchState : uint8_t { kOutside, kEmpty, kBegun };
constinit thread_local BatchState batch_state __attribute__((tls_model("initial-exec"))){};

Dtype DtypeNamed(const char* name) {
  const auto* found =
      std::ranges::find_if(kNcclDtypes, [&](auto known) { return Same(known, name); });
  return found == std::end(kNcclDtypes) ? Dtype::kU8 : static_cast<Dtype>(found - kNcclDtypes);
}

Operation OperationOfFunction(const char* name) {
  for (const OperationInfo& info : kOperations) {
    const char* rest = After(info.function, "nccl");
    if (rest != nullptr && Same(rest, name)) return info.operation;
  }
  return Operation::kNone;
}

}  // namespace

void UnhookedCommunicator::Join(const profiler::Membership& membership, int16_t device,
                                int version) {
  identity_ = membership.hash;
  device_ = device;
  calls_ = 0;
  const CommunicatorSpec spec = {.identity = identity_,
                                 .device = device,
                                 .member = membership.rank,
                                 .size = membership.ranks,
                                 .rank = JoinAsRank(device, membership.rank, membership.ranks)};
  EmitReturned(EmitInit(spec, 0), 0);
  Emit({.text = TextId("NCCL has no hooks here, as when it is linked statically, so its calls come "
                       "from its profiler. That shows no reductions, errors or aborts"),
        .kind = Kind::kNotice,
        .flags = kNccl});
  if (version < 5)
    NoteGap("this NCCL's profiler does not name streams, so the waits for its calls are not known");
}

CallRange UnhookedCommunicator::RecordCall(const Call& call) {
  const Operation operation = OperationOfFunction(call.function);
  if (operation == Operation::kNone) {
    NoteGap("NCCL's profiler reported a call that ranktape does not know");
    return {.device = device_};
  }
  thread.makes_calls = true;
  if (batch_state == BatchState::kEmpty) {
    Emit({.kind = Kind::kBatchBegin});
    batch_state = BatchState::kBegun;
  }
  const uint32_t number = calls_++;
  const bool continues = std::exchange(annotations.continues, annotations.call_depth > 0);
  if (number == 0 && annotations.group != 0)
    Emit({.object = identity_,
          .text = annotations.group,
          .kind = Kind::kGroupName,
          .device = device_});
  EmitReturned(Emit({.object = identity_,
                     .stream = Bits(call.stream),
                     .amount = call.count,
                     .stack = WholeStack(),
                     .text = annotations.shape,
                     .peer = call.peer,
                     .number = number,
                     .kind = Kind::kCall,
                     .outer = annotations.outer,
                     .flags = continues ? kContinues : 0,
                     .device = device_,
                     .operation = operation,
                     .dtype = DtypeNamed(call.dtype)}),
               0);
  return {identity_, number, number, device_};
}

void BeginUnhookedBatch() { batch_state = BatchState::kEmpty; }

void EndUnhookedBatch() {
  if (std::exchange(batch_state, BatchState::kOutside) == BatchState::kBegun)
    EmitReturned(Emit({.kind = Kind::kBatchEnd}), 0);
}

void NoteUnhookedCapture() {
  NoteGap("the calls that an NCCL without hooks makes from a graph are not on the tape");
}

}  // namespace ranktape::preload
