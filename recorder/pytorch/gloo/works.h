// Which call each live c10d::Work of Gloo's stands for, and how the calls that ran on Gloo's
// threads have ended. Nothing here takes a lock.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tape/format/record.h"

namespace ranktape::pytorch {

// A call that is on the tape. `native.py` declares the same fields.
struct Issued {
  uint64_t sequence = 0;
  uint64_t ticket = 0;  // Finds its outcome, even once its work is gone. 0 for a send or receive.
  Operation operation = Operation::kNone;
  uint32_t stack = 0;  // Only of a synchronous call, whose wait has the same site.
};

struct KnownWork {
  Issued call;
  bool was_seen = false;  // The tape shows that it is complete.
};

// Only who holds a reference to a work may ask about it. False if too many are alive.
bool RememberWork(const void* work, const Issued& call);
KnownWork* FindWork(const void* work);
void ForgetWork(const void* work);

uint64_t NewTicket();
void SetOutcome(uint64_t ticket, GlooFailure failure);
// Nothing while the call runs, and again once thousands of later ones have ended.
std::optional<GlooFailure> OutcomeOf(uint64_t ticket);

// Gloo's errors all have one type, so only their text tells them apart.
GlooFailure Classify(std::string_view text);

}  // namespace ranktape::pytorch
