// The functions through which the PyTorch adapter records Gloo's process groups, whose calls run on
// CPU threads. The preload library defines them. It sees NCCL's calls by itself, but Gloo has no
// shared library below it to hook, so the adapter has to report each call.
//
// A function that returns a sequence number has written a record that is still open. The caller
// closes it with ranktape_gloo_returned. The number is 0 if nothing was recorded, and it is safe to
// pass 0 on to any of these functions.
#pragma once

#include <cstdint>

#include "faults/fault.h"
#include "recorder/shared/annotate.h"
#include "tape/format/record.h"

namespace ranktape {

// One collective, send or receive. The fields are those of a `call` record in tape.capnp.
struct GlooCall {
  uint64_t group = 0;
  uint32_t number = 0;
  Operation operation = Operation::kNone;  // May be kBarrier.
  Dtype dtype = Dtype::kF32;
  Reduction reduction = Reduction::kSum;
  uint64_t count = 0;
  int peer = 0;
  uint32_t tag = 0;
  const char* shape = nullptr;
};

namespace pytorch {
class Issuing;
struct Buckets;
}  // namespace pytorch

// The adapter's own thread-local state (see pytorch/gloo/waits.h). It lives in the preload library
// because the adapter is loaded later, by dlopen. Such a library must either make a function call
// to reach a thread-local variable, or use up static TLS space that the job's libraries may need.
struct AdapterThread {
  bool is_inside = false;
  pytorch::Issuing* issuing = nullptr;
  pytorch::Buckets* filling = nullptr;
  pytorch::Buckets* awaiting = nullptr;
};

extern "C" {

extern constinit thread_local AdapterThread ranktape_adapter_thread
    __attribute__((tls_model("initial-exec"), visibility("default")));

// These two record that this process begins to join a group, or to destroy it.
RANKTAPE_API uint64_t ranktape_gloo_join(uint64_t group, int member, int size, const char* name);
RANKTAPE_API uint64_t ranktape_gloo_leave(uint64_t group);
// Returns the fault that fires at this call, or null. Faults of the kinds in `unable` cannot fire
// here. The caller must carry out the fault's effect on the call, and then call
// ranktape_gloo_call_made, which fires a fault that was to strike inside the call.
RANKTAPE_API const Fault* ranktape_gloo_offer_call(const GlooCall* call, int size,
                                                   FaultKinds unable);
RANKTAPE_API void ranktape_gloo_call_made();
// Records the start of a call, and stores the id of the record's stack in `stack`.
RANKTAPE_API uint64_t ranktape_gloo_call(const GlooCall* call, uint32_t* stack);
// Records that this thread starts to wait for the call with sequence number `call`. A `stack` of 0
// stands for the thread's present stack.
RANKTAPE_API uint64_t ranktape_gloo_wait(uint64_t call, uint32_t stack, uint64_t timeout_ms);
// Closes a record. If there is both a failure and a `function`, an `error` record follows.
RANKTAPE_API void ranktape_gloo_returned(uint64_t sequence, GlooFailure failure,
                                         const char* function);
// Records that this thread has seen, without waiting, that the call is complete.
RANKTAPE_API void ranktape_gloo_seen(uint64_t call);
// Records that some calls or waits are missing from the tape. `text` says which.
RANKTAPE_API void ranktape_adapter_gap(const char* text);
RANKTAPE_API bool ranktape_adapter_has_faults(FaultKinds kinds);
// Counts a CPU tensor against a fault's memory limit, without recording it. A `bytes` of 0 says
// that the tensor was freed.
RANKTAPE_API void ranktape_adapter_holds(const void* pointer, uint64_t bytes);

}  // extern "C"
}  // namespace ranktape
