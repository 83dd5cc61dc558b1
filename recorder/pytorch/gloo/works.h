// Remembers which recorded call each live c10d::Work of Gloo belongs to, and how the calls that ran
// on Gloo's own threads have ended. waits.h uses both to say what a thread is waiting for. Nothing
// here takes a lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tape/format/record.h"

namespace ranktape::pytorch {

// A call that has been recorded. `native.py` declares the same fields.
struct Issued {
  uint64_t sequence = 0;
  // The key of its outcome, even once its work is freed. 0 for a send or receive.
  uint64_t ticket = 0;
  Operation operation = Operation::kNone;
  uint32_t stack = 0;  // Set only for a synchronous call, whose wait has the same site.
};

struct KnownWork {
  Issued call;
  bool was_seen = false;  // The tape already shows that the call is complete.
};

// The caller of these three must hold a reference to the work. RememberWork returns false if too
// many works are alive.
bool RememberWork(const void* work, const Issued& call);
KnownWork* FindWork(const void* work);
void ForgetWork(const void* work);

uint64_t NewTicket();
void SetOutcome(uint64_t ticket, GlooFailure failure);
// Returns nothing while the call still runs, and again once thousands of later calls have ended.
std::optional<GlooFailure> OutcomeOf(uint64_t ticket);

// Gloo's errors all have one type, so only their text tells them apart.
GlooFailure Classify(std::string_view text);

}  // namespace ranktape::pytorch
