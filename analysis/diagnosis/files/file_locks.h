// Which lock files a program held while it used or changed a path.
//
// Taking a lock is not recorded. A file named *.lock counts as held from when the program opens it
// until it closes it, or until it removes it if that is what it does with it next.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "analysis/diagnosis/files/file_uses.h"

namespace ranktape {

struct HeldLock {
  TextId path;
  bool spans_call;  // The program has made a call since it opened the file.

  auto operator<=>(const HeldLock&) const = default;
};
using HeldLocks = std::set<HeldLock>;

// Whether one of the locks could keep the two holders apart.
bool Exclude(const HeldLocks& one, const HeldLocks& other);

class FileLocks {
 public:
  FileLocks(const Job& job, const FileUses& files);

  // Those held all through the use or change that begins here.
  const HeldLocks& At(Position where) const;

 private:
  // A program, a path, and a stack or else an action. The recorder samples a line that opens a lock
  // very often, so what was seen of one use goes for all with its path and stack.
  using Place = std::tuple<size_t, TextId, TextId, size_t>;
  Place PlaceOf(Position where) const;

  const Job& job_;
  std::map<Place, HeldLocks> held_;
  HeldLocks none_;
};

}  // namespace ranktape
