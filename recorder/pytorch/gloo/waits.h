// Records how threads wait for Gloo's calls, so that one that is blocked shows an open `sync`.
//
// Work::wait is virtual, and is hooked in each class of work as that turns up. DDP's reducer waits
// on futures, whose code is inlined, so it is known by its effects: the calls that it makes for its
// buckets, which of them Gloo's threads have finished, and its sleep on a condition variable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>

#include "recorder/pytorch/gloo/works.h"

namespace ranktape::pytorch {

// Of the destructor that also frees, in the vtable of any c10::intrusive_ptr_target.
inline constexpr size_t kDeleteSlot = 1;

// `library` is libtorch_cpu. False if it is not as the hooks expect.
bool HookWaits(void* library);

// Gloo builds some calls out of others, and only the outermost is recorded.
bool IsInsideGloo();
class InsideGloo {
 public:
  InsideGloo();
  InsideGloo(const InsideGloo&) = delete;
  InsideGloo& operator=(const InsideGloo&) = delete;
  ~InsideGloo();
};

// Lives while this thread is in the method that issues `call`.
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

// `BeginWait` gives the sequence of the `sync`.
uint64_t BeginWait(const Issued& call, uint64_t timeout_ms = 0);
void EndWait(uint64_t sequence, const Issued& call, GlooFailure failure);

// `wait` gives false if it was aborted.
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
