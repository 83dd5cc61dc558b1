// How the PyTorch adapter tells the preload about groups whose calls run on host threads, as
// Gloo's do. No library lies below them that the preload could hook by itself.
//
// A function that returns a sequence opens a record, which ranktape_host_returned closes. It gives
// 0 if nothing was recorded, and every function ignores that sequence.
#pragma once

#include <cstdint>

#include "faults/fault.h"
#include "recorder/shared/annotate.h"
#include "tape/format/record.h"

namespace ranktape {

// The fields are those of a `call` record.
struct HostCall {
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

// The adapter's own state. The preload holds it, since a library that is loaded later must either
// make a call to reach a thread's variables, or take room that the job's libraries may need.
struct HostThread {
  bool is_inside = false;
  pytorch::Issuing* issuing = nullptr;
  pytorch::Buckets* filling = nullptr;
  pytorch::Buckets* awaiting = nullptr;
};

extern "C" {

extern constinit thread_local HostThread ranktape_host_thread
    __attribute__((tls_model("initial-exec"), visibility("default")));

RANKTAPE_API uint64_t ranktape_host_join(uint64_t group, int member, int size, const char* name);
RANKTAPE_API uint64_t ranktape_host_leave(uint64_t group);
// Gives faults their chance at a call. The effect of the one that it returns is the caller's to
// supply, who then says that the call has been made.
RANKTAPE_API const Fault* ranktape_host_offer_call(const HostCall* call, int size,
                                                   FaultKinds unable);
RANKTAPE_API void ranktape_host_call_made();
// Sets `stack` to the record's.
RANKTAPE_API uint64_t ranktape_host_call(const HostCall* call, uint32_t* stack);
// `call` is the sequence of a call. A `stack` of 0 stands for this thread's present one.
RANKTAPE_API uint64_t ranktape_host_wait(uint64_t call, uint32_t stack, uint64_t timeout_ms);
// With a failure and a `function`, an `error` record follows.
RANKTAPE_API void ranktape_host_returned(uint64_t sequence, GlooFailure failure,
                                         const char* function);
// This thread has seen, without waiting, that the call is complete.
RANKTAPE_API void ranktape_host_seen(uint64_t call);
// Calls or waits are missing from the tape.
RANKTAPE_API void ranktape_host_gap(const char* text);
RANKTAPE_API bool ranktape_host_has_faults(FaultKinds kinds);
// A CPU tensor, which is not recorded, counts against a limit. With 0 bytes, it is freed.
RANKTAPE_API void ranktape_host_holds(const void* pointer, uint64_t bytes);

}  // extern "C"
}  // namespace ranktape
