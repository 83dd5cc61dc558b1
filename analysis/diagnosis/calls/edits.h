// Lines up two ranks' calls, and says how they differ at the place where they part.
#pragma once

#include <vector>

#include "model/devices.h"
#include "tape/job/history.h"

namespace ranktape {

// Whether two ranks made the same call: by operation, shape and site.
bool IsSameCall(const Action& a, const Action& b);

// A rank's collectives and steps in order: those that it made, and then those that it would make.
struct Line {
  struct Token {
    const Action* call;  // Null for a step.
    size_t action;       // Its index, or for one still to come, the size of the program.
  };
  std::vector<Token> tokens;
  size_t known = 0;   // The rest is a guess: what came next the time before.
  bool ends = false;  // After these the rank is done.

  // Where the tokens begin that follow its first `calls` calls.
  size_t After(size_t calls) const;
  Line WithoutSteps() const;
  // Whether both have steps, and as many calls in each, for as long as both are known.
  bool KeepsTimeWith(const Line& other) const;
};

// The collectives of a rank on the groups that are `wanted`, from its action `first` on.
Line LineOf(const History& history, Rank rank, const std::function<bool(int)>& wanted,
            size_t first = 0);
void GuessWhatFollows(Line& line);

struct Edit {
  // What `other` did, against `usual`. kClock: it only counted its steps differently.
  enum Kind : uint8_t { kReplaced, kMissing, kExtra, kSwapped, kClock };
  Kind kind = kReplaced;
  const Action* call = nullptr;  // The first that was left out, added or put first.
  size_t calls = 0;              // How many.
  size_t action = 0;             // Where, in the program of `other`.
  size_t matched = 0;            // How many calls and steps are then known to line up.
  bool holds = false;            // They do for as long as both are known.
  bool crosses_steps = false;    // It lines up only if steps are ignored.
  bool resumes = false;          // The other's next call is one that it had made before.
};

// The simplest edit after the first `calls` calls that lines the rest up best.
Edit FindEdit(const Line& usual, const Line& other, size_t calls);

}  // namespace ranktape
