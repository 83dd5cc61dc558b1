#include "recorder/preload/nccl/call_faults.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "recorder/preload/cuda/cuda_hook.h"
#include "recorder/preload/loader/modules.h"
#include "recorder/preload/ranks.h"

namespace ranktape::preload {
namespace {

// On the framework's call that the thread is in.
constinit thread_local Firing pending __attribute__((tls_model("initial-exec"))){};

// Calls that wait for their rank's next one, which any thread may make. A swapped call may be
// several of NCCL's.
pthread_mutex_t put_off_lock = PTHREAD_MUTEX_INITIALIZER;
NcclCall* put_off;
std::atomic<size_t> put_off_count;

template <typename... Arguments>
ncclResult_t Invoke(const NcclCall& call, const char* name, Arguments... arguments) {
  void* function = ModuleAt(call.function).Find(name);
  if (function == nullptr) return ncclInternalError;
  return Muted(reinterpret_cast<ncclResult_t (*)(Arguments...)>(function), arguments...);
}

ncclResult_t Launch(const NcclCall& call) {
  const Record& record = call.record;
  const char* name = Info(record.operation).function;
  const auto invoke = [&](auto... leading) {
    return Invoke(call, name, leading..., call.handle,
                  reinterpret_cast<cudaStream_t>(record.stream));
  };
  const auto with_buffers = [&](auto... middle) {
    return invoke(call.in, call.out, size_t{record.amount},
                  static_cast<ncclDataType_t>(record.dtype), middle...);
  };
  if (IsPointToPoint(record.operation)) {
    return invoke(record.operation == Operation::kSend ? call.in : call.out, size_t{record.amount},
                  static_cast<ncclDataType_t>(record.dtype), record.peer);
  }
  const bool has_root = Info(record.operation).peer == Peer::kRoot;
  if (!Info(record.operation).reduces) return has_root ? with_buffers(record.peer) : with_buffers();
  return has_root ? with_buffers(call.reduction, record.peer) : with_buffers(call.reduction);
}

ncclResult_t Make(NcclCall call) {
  call.record.number = call.communicator->calls++;
  const uint64_t sequence = Emit(call.record);
  const ncclResult_t result = Launch(call);
  AfterCall(*call.communicator, sequence, result);
  return result;
}

// The job's own buffers may be too small, or gone by now. These are never freed, since that would
// wait for the device.
ncclResult_t MakeOnScratch(NcclCall call) {
  const OperationInfo& info = Info(call.record.operation);
  const auto bytes = [&](Blocks blocks) {
    return call.record.amount * Info(call.record.dtype).bytes *
           CountBlocks(blocks, call.communicator->size, true);
  };
  void* scratch = nullptr;
  const ncclResult_t result =
      Invoke(call, "ncclMemAlloc", &scratch, size_t{bytes(info.input) + bytes(info.output) + 1});
  if (result != ncclSuccess) return result;
  call.in = scratch;
  call.out = static_cast<char*>(scratch) + bytes(info.input);
  return Make(call);
}

void PutOff(const NcclCall& call) {
  pthread_mutex_lock(&put_off_lock);
  if (void* grown = std::realloc(put_off, (put_off_count + 1) * sizeof call)) {
    put_off = static_cast<NcclCall*>(grown);
    put_off[put_off_count++] = call;
  }
  pthread_mutex_unlock(&put_off_lock);
}

std::optional<NcclCall> TakePutOff(int device) {
  if (put_off_count == 0) return std::nullopt;
  std::optional<NcclCall> taken;
  pthread_mutex_lock(&put_off_lock);
  NcclCall* const end = put_off + put_off_count;
  NcclCall* const own = std::find_if(
      put_off, end, [&](const NcclCall& call) { return call.record.device == device; });
  if (own != end) {
    taken = *own;
    std::copy(own + 1, end, own);
    --put_off_count;
  }
  pthread_mutex_unlock(&put_off_lock);
  return taken;
}

void MakeThosePutOff(int device) {
  while (const std::optional<NcclCall> call = TakePutOff(device)) {
    if (FindCommunicator(call->handle) == call->communicator) MakeOnScratch(*call);
  }
}

void EmitError(const Record& call, const char* function, int result, Flags flags) {
  Emit({.stack = call.stack,
        .text = TextId(function),
        .result = result,
        .kind = Kind::kError,
        .flags = flags,
        .device = call.device});
}

// As after a real error, the call's stream goes no further until the job aborts the communicator.
ncclResult_t FailInBackground(const NcclCall& call, int result) {
  Communicator& communicator = *call.communicator;
  communicator.has_failed = true;
  EmitError(call.record, Info(call.record.operation).function, result, kNccl);
  communicator.injected_error = result;
  const auto launch =
      reinterpret_cast<decltype(&cudaLaunchHostFunc)>(FindReal("cudaLaunchHostFunc"));
  const cudaHostFn_t hold = [](void* failed) {
    while (static_cast<Communicator*>(failed)->injected_error != 0) usleep(1000);
  };
  if (launch != nullptr)
    Muted(launch, reinterpret_cast<cudaStream_t>(call.record.stream), hold, &communicator);
  return ncclSuccess;
}

ncclResult_t Fail(const NcclCall& call, const Fault& fault) {
  if (fault.kind == FaultKind::kCudaError) {
    BreakDevice(call.record.device, fault.code);
    EmitError(call.record, kFailedKernel, fault.code, 0);
    return ncclUnhandledCudaError;
  }
  // A worker takes every error for its end, so for it there is no background.
  if (fault.is_async && !session->replay) return FailInBackground(call, fault.code);
  if (fault.kind == FaultKind::kAbortComm) call.communicator->injected_error = fault.code;
  return static_cast<ncclResult_t>(fault.code);
}

}  // namespace

std::optional<ncclResult_t> ReplaceCall(const NcclCall& call) {
  const Record& record = call.record;
  const Communicator& communicator = *call.communicator;
  if (InjectedError(record.device) != 0) return ncclUnhandledCudaError;
  if (const int error = communicator.injected_error) return static_cast<ncclResult_t>(error);
  const bool is_first = (record.flags & kContinues) == 0;
  if (is_first) {
    pending = BeforeCall(record.device, record.stack,
                         record.outer != Operation::kNone ? record.outer : record.operation,
                         {communicator.name, communicator.size}, 0);
  }
  if (!pending) return std::nullopt;
  const Fault& fault = FaultAt(pending.fault);
  if (fault.Is(kCallErrors)) return is_first ? std::optional(Fail(call, fault)) : std::nullopt;
  if (fault.kind == FaultKind::kSwapCalls) PutOff(call);
  if (fault.Is(KindsOf(FaultKind::kSkipCall, FaultKind::kSwapCalls))) return ncclSuccess;
  if (fault.kind != FaultKind::kChangeCall) return std::nullopt;
  NcclCall changed = call;
  changed.record.amount = fault.CountFor(record.amount);
  changed.record.dtype = fault.has_dtype ? fault.dtype : record.dtype;
  changed.record.text = 0;
  const ncclResult_t result = MakeOnScratch(changed);
  MakeThosePutOff(call.record.device);
  return result;
}

void FollowCall(const NcclCall& call) {
  if (pending.Is(FaultKind::kExtraCall)) Make(call);
  MakeThosePutOff(call.record.device);
  if (pending.Is(kDeaths) && FaultAt(pending.fault).inside) Fire(std::exchange(pending, {}));
}

bool RefusesInit(const CommunicatorSpec& spec, uint32_t stack) {
  const Firing firing = HasFaults() ? BeforeInit(spec.device, stack) : Firing();
  if (!firing) return false;
  const Record wanted{.amount = FaultAt(firing.fault).size,
                      .stack = stack,
                      .kind = Kind::kAlloc,
                      .device = spec.device};
  EmitReturned(Emit(wanted), kOutOfMemory);
  return true;
}

}  // namespace ranktape::preload
