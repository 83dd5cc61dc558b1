// Finds hazards: things that did not fail in this run, but can fail under another timing. For
// example, one rank writes a checkpoint in place and another reads it, and no barrier lies between
// the two. The diagnosis looks for hazards only in a run that shows no failure.
//
// Like a finding (finding.h), a hazard holds facts and no English. report/sentences/hazards.cc
// words each struct below.
#pragma once

#include <variant>
#include <vector>

#include "analysis/diagnosis/calls/facts.h"
#include "analysis/diagnosis/causes.h"
#include "analysis/diagnosis/files/ordering.h"
#include "analysis/diagnosis/waits/waits.h"

namespace ranktape {
namespace fact {

// The ranks would deadlock in these waits on a transport where the rule holds.
struct DeadlockUnderRule {
  Rule rule = Rule::kSends;
  WaitList waits;
  bool needs_large_buffers = false;  // It takes no more than small buffers, as a network has.
};

// Two threads of a rank make different collectives on one group, in no recorded order.
struct ThreadsMayRace {
  Rank rank = 0;
  const Action* first = nullptr;
  const Action* second = nullptr;
};

// One side of a file hazard: which program touches which path, and from which line.
struct FileAccess {
  size_t program = 0;
  TextId path = 0;
  TextId site = 0;
};

// One program may read a file while another writes it in place.
struct ReadMayOverlapWrite {
  FileAccess write;
  FileAccess read;
};

// A kill during this write would leave the job with no whole checkpoint.
struct OverwritesOnlyCheckpoint {
  FileAccess write;
};

// Two programs may write, remove or rename one path at the same time.
struct RivalChanges {
  enum class Change : uint8_t { kWrite, kRemove, kRename };
  Change change = Change::kWrite;
  size_t first = 0;
  size_t second = 0;
  TextId path = 0;
  TextId site = 0;
};

// One program may take a path away while another needs it, or needs a file below it.
struct PathMayVanish {
  // kReplace takes the path away and then puts a new file in its place.
  enum class Change : uint8_t { kRemove, kRename, kReplace };
  Change change = Change::kRemove;
  FileAccess removal;
  FileAccess use;
  bool is_read = false;  // Whether `use` reads. Otherwise it writes.
};

// One program may publish a checkpoint, by a rename, a link or a pointer file, before a write that
// belongs to the checkpoint has finished.
struct MayPublishEarly {
  FileAccess publication;
  FileAccess write;
};

// Ranks created different groups under one name, and the right ones happened to meet.
struct WrongRanksMayMeet {
  GroupsDiffer groups;
};

using AboutHazard =
    std::variant<WrongRanksMayMeet, DeadlockUnderRule, ThreadsMayRace, ReadMayOverlapWrite,
                 OverwritesOnlyCheckpoint, RivalChanges, PathMayVanish, MayPublishEarly>;

}  // namespace fact

struct HazardFinding {
  Cause cause = Cause::kNone;  // The cause that the failure would have.
  Basis basis = Basis::kGuessed;
  TextId path = 0;  // 0 unless it is about a file.
  TextId site = 0;
  TextId stack = 0;
  fact::AboutHazard fact;
};

// Finds files that are read, removed or published with nothing to order that against their writing.
// A line of the program is reported once for each cause, however often it ran.
std::vector<HazardFinding> FindFileHazards(const Job& job, const FileUses& files,
                                           Ordering& ordering);

// Finds calls that work only on some transports, only if two threads happen to run in the
// same order on every rank, or only if ranks that created different groups happen not to meet.
std::vector<HazardFinding> FindCallHazards(const Job& job);

}  // namespace ranktape
