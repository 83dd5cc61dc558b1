// Works out which lock files a program held while it used or changed a path. file_hazards.cc
// reports no hazard between two uses that a common lock keeps apart.
//
// The tape does not record the taking of a lock. So a file named *.lock counts as held from when a
// program opens it until the program closes it. If the next thing that the program does with that
// path is to remove it, the lock counts as held until the removal.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "analysis/diagnosis/files/file_uses.h"

namespace ranktape {

struct HeldLock {
  TextId path;
  bool spans_call;  // The program has made a collective, send or receive since it opened it.

  auto operator<=>(const HeldLock&) const = default;  // NOLINT(modernize-use-nullptr)
};
using HeldLocks = std::set<HeldLock>;

// Whether two programs that hold these locks exclude each other. They need a lock in common, and
// one of them must have made no call while it held that lock: ranks that both have the file open
// across their calls cannot both have it locked.
bool Exclude(const HeldLocks& one, const HeldLocks& other);

class FileLocks {
 public:
  FileLocks(const Job& job, const FileUses& files);

  // The locks that were held all through the use or change that begins at `where`.
  const HeldLocks& At(Position where) const;

 private:
  // A program, a path and a stack, or an action's index if it has no stack. The recorder keeps only
  // samples of a lock that is opened very often, so the locks that were seen around one use count
  // for all uses with the same path and stack.
  using Place = std::tuple<size_t, TextId, TextId, size_t>;
  Place PlaceOf(Position where) const;

  const Job& job_;
  std::map<Place, HeldLocks> held_;
  HeldLocks none_;
};

}  // namespace ranktape
