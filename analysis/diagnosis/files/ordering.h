// Decides whether one action of a run comes before another under every timing (happens-before). The
// checks of files use it: a write and a read that are ordered neither way are a hazard.
//
// An action A is known to come before an action B if a chain of these links leads from A to B:
// - One program did A and then B. If A is in a rank's side thread, it counts from where that thread
//   signals to others or is waited for.
// - A `post` and its `await`, which stand for starting a process or thread and for waiting for it.
// - One program renamed or linked a file into place, or wrote a marker file such as `done`, and
//   another then opened that path or one below it. That orders what follows the open.
// - A call carried data from one rank to another, and the receiver waited for it to finish. So a
//   broadcast orders its root before the other members, but not the reverse.
//
// Pipes, PyTorch's store and locks leave no trace on the tape, so an order that is not found may
// still exist.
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

  // Whether `a` comes before `b`, is `b`, or belongs to an earlier attempt than `b`. After
  // `gave_up()`, it answers yes to any question that needs a new search, so that a hazard may be
  // missed but none is invented.
  bool Before(Position a, Position b);
  bool gave_up() const { return work_ > kMaxWork; }

 private:
  // This takes a few seconds. Only a tape with thousands of ranks that all share files reaches it.
  static constexpr uint64_t kMaxWork = 200'000'000;

  // The action with which a rank learned that its first `count` calls in a channel had finished.
  struct Sighting {
    uint32_t count;
    uint32_t action;
  };
  // An action that other programs' actions follow: a `post`, a rename, a link or a marker file.
  struct Signal {
    size_t action;  // Its index in the program that gives the signal.
    size_t id;      // An index into `followers_`.
  };
  // For each program, its first action that comes after the one that a search started from.
  using Reach = std::vector<size_t>;

  void Build();
  void AddPostsAndAwaits();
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
