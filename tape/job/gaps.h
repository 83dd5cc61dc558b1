// What an input lacks. Whoever loads it lists the gaps, and their kinds decide whether the outcome
// can be `ok`, how confident the verdict is, and whether a replay proves anything.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ranktape {

struct History;

// In the order in which a verdict names them. All but the last two rule out `ok`.
enum class Lack : uint8_t {
  kBrokenFile,   // A file of the tape is missing, cut or damaged.
  kElsewhere,    // A launcher started the ranks out of the recorder's reach.
  kUnrecorded,   // Ranks, processes or records escaped the recorder.
  kNotInSource,  // Another tool's files do not show enough.
  kEnd,          // The tape stops before the job did.
  kUnread,       // Older records are on the tape, and were not read.
  kOldHistory,   // The recorder dropped it, and kept counts for it.
  kRestOfRun,    // Another tool's files are a window of the run, as they are meant to be.
};

constexpr bool RulesOutOk(Lack lack) { return lack < Lack::kOldHistory; }

struct Gap {
  Lack lack;
  std::string why;  // For the user, with what to do about it.
};

// Enters each gap's kind in the history's `lacks`, and its reason in `gaps` or, if it leaves room
// for `ok`, in `notices`.
void EnterGaps(std::vector<Gap> gaps, History& history);

}  // namespace ranktape
