// Records when a thread waits for a Gloo call, so that a blocked thread shows on the tape as a
// `sync` record that never returned.
//
// Most waits go through the virtual method Work::wait, which is hooked in each subclass when that
// is first seen. DDP's reducer waits on futures instead, whose code is inlined and cannot be
// hooked. Its wait is inferred from three things: the calls that it made for its gradient buckets,
// which of them Gloo's threads have finished, and its sleep on a condition variable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>

#include "recorder/pytorch/gloo/works.h"

namespace ranktape::pytorch {

// The index of the deleting destructor in the vtable of any c10::intrusive_ptr_target.
inline constexpr size_t kDeleteSlot = 1;

// Installs the hooks in `library`, which is libtorch_cpu. Returns false if it is not as they
// expect.
bool HookWaits(void* library);

// Gloo builds some calls out of others, and only the outermost is recorded. This is true while an
// InsideGloo exists on the thread.
bool IsInsideGloo();
class InsideGloo {
 public:
  InsideGloo();
  InsideGloo(const InsideGloo&) = delete;
  InsideGloo& operator=(const InsideGloo&) = delete;
  ~InsideGloo();
};

// Exists while this thread is inside the method that issues `call`, and links the call to its work.
class Issuing : InsideGloo {
 public:
  explicit Issuing(const Issued& call);
  ~Issuing();

  void Enqueued(void* work);
  void Returned(void* work);
  void Threw(const std::exception& error) const;

 private:
  Issued call_;
  const void* enqueued_ = nullptr;
};

// These record the start and the end of a wait. BeginWait returns the `sync` record's sequence
// number.
uint64_t BeginWait(const Issued& call, uint64_t timeout_ms = 0);
void EndWait(uint64_t sequence, const Issued& call, GlooFailure failure);

// Calls `wait` and records it. `wait` must return false if it was aborted.
template <typename Wait>
bool RecordWait(const Issued& call, Wait wait, uint64_t timeout_ms = 0) {
  const uint64_t sequence = BeginWait(call, timeout_ms);
  const InsideGloo inside;
  try {
    const bool completed = wait();
    EndWait(sequence, call, completed ? GlooFailure::kNone : GlooFailure::kOther);
    return completed;
  } catch (const std::exception& error) {
    EndWait(sequence, call, Classify(error.what()));
    throw;
  }
}

}  // namespace ranktape::pytorch
