// A candidate for the first cause, and the words that all kinds of finding share.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/verdict.h"

namespace ranktape {

// An action of a program, or with `action` past the last one, its end.
struct Position {
  size_t program = 0;
  size_t action = 0;
};

struct Finding {
  Cause cause = Cause::kUnknown;
  // What it makes of a run by itself: a hang, a crash or corruption.
  Outcome outcome = Outcome::kCrash;
  std::vector<Rank> culprits;
  Position where;
  TextId site = 0;
  TextId stack = 0;
  uint64_t time = 0;
  std::string summary;              // If the first line of the chain will not do.
  std::vector<std::string> chain;   // From the cause to what it led to.
  std::vector<std::string> asides;  // What else went wrong, and not because of it.
  std::vector<size_t> victims;      // Programs whose failure this explains.
  std::string fix;                  // If the cause's usual one will not do.
  int group = -1;                   // Where calls diverged.
  bool is_symptom = false;          // It says that a peer failed, so any other finding is better.
  bool are_alike = false;           // Its culprits all failed so, each on its own.
};

// A finding that has the place and time of an action.
Finding FindingAt(const Job& job, Position where, Cause cause);

Counts CountsBefore(const Job& job, Position where);

std::vector<Rank> RanksWithoutEnd(const Job& job);
// Whether a rank or the command did.
bool HasFailed(const Job& job);

// "0,2-3". A list that is too long to read is cut short, and counted.
std::string FoldRanks(std::vector<Rank> ranks);
// "rank 1" or "ranks 0,2-3"
std::string NameRanks(const std::vector<Rank>& ranks);
// " at train.py:41", or nothing.
std::string At(const Job& job, TextId site);
// "all_reduce f32[8] at train.py:41", with the group and the peer where they matter.
std::string DescribeAction(const Job& job, const Action& action);

}  // namespace ranktape
