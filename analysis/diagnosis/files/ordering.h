// Happens-before: which actions of a history come before which others under any timing.
//
// The evidence is program order, for a side thread from where it is waited for; `post` and `await`,
// which stand for forks and waits; a rename or a marker file that another program then opened; and
// a call in the direction of its data, once the host has waited for it. Pipes, stores and locks
// leave no trace, so an order that is not found may still exist.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/diagnosis/files/file_uses.h"
#include "model/devices.h"

namespace ranktape {

class Ordering {
 public:
  Ordering(const Job& job, const FileUses& files) : job_(job), files_(files) {}

  // Once its work has passed a bound, it says yes to whatever it cannot see at once.
  bool Before(Position a, Position b);
  bool gave_up() const { return work_ > kMaxWork; }

 private:
  // Seconds of work, for a tape with thousands of ranks that all share files.
  static constexpr uint64_t kMaxWork = 200'000'000;

  struct Sighting {
    uint32_t count;   // So many calls of the port had finished
    uint32_t action;  // when this returned.
  };
  struct Signal {
    size_t action;  // In the program that gives it.
    size_t id;
  };
  // For each program, the first action that comes after some action.
  using Reach = std::vector<size_t>;

  void Build();
  void AddMarks();
  void AddPublications();
  // The first action of the member that comes after the slot's end. SIZE_MAX if none.
  size_t SeenBy(const Devices::Channel& channel, size_t member, size_t slot) const;
  // Calls `reach(slot, sink)` for the slots that carry what the member issues from `action` on,
  // up to the first that reaches all. `sink` is a member, or nothing for all of them.
  template <typename Visit>
  void FollowData(const Devices::Channel& channel, size_t member, size_t action, Visit reach);
  // Where what a rank's side thread did at `from` first reaches the rest. SIZE_MAX if nowhere.
  size_t HandOver(Position from);
  bool IsDirectlyBefore(Position a, Position b);
  Reach Search(Position from);

  const Job& job_;
  const FileUses& files_;
  std::optional<Devices> devices_;
  absl::flat_hash_map<uint32_t, std::vector<Sighting>> sightings_;  // By port.
  std::vector<std::vector<Signal>> signals_;                        // By program.
  std::vector<std::vector<Position>> followers_;                    // By signal.
  std::map<std::pair<size_t, size_t>, Reach> searched_;
  uint64_t work_ = 0;
};

}  // namespace ranktape
