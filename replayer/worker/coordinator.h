// Connects a replay worker to the other workers and to `ranktape replay`, through the control block
// and the shared folder (replayer/script/control_block.h). Workers use it to exchange NCCL's unique
// ids, to take turns at files, to learn that the replay is over, and to report trouble of their
// own.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/files.h"
#include "replayer/script/control_block.h"

namespace ranktape {

// Blocks this thread until the process is killed.
[[noreturn]] inline void Park() {
  for (;;) pause();
}

class Coordinator {
 public:
  // Maps the control block in `folder`, which must have slots for at least `scripts` scripts.
  Coordinator(const std::string& folder, size_t scripts);

  ControlBlock& control() const { return *control_; }
  const std::string& shared_folder() const { return shared_; }

  // Returns the same text to every member of the group. The first member to get here calls `make`
  // for it, and the others wait until it is there.
  std::string ShareWithGroup(int group, const std::function<std::string()>& make) const;

  // Waits until all earlier turns are finished. A fault can make the recorded order impossible, so
  // it also returns once no turn has finished for ten seconds.
  void AwaitTurn(uint32_t turn) const;
  void FinishTurn(uint32_t turn) const;

  // Stops this thread for good if the replay is over.
  void ParkIfEnding() const {
    if (control_->ending.load(std::memory_order_relaxed) != 0) Park();
  }
  void AwaitEnding() const;

  // Exits, and makes the replay fail with the message `why` and no verdict. It is for trouble that
  // says nothing about the tape, such as a full scratch disk.
  [[noreturn]] void GiveUp(const std::string& why) const;

 private:
  std::string TurnPath(uint32_t turn) const { return shared_ + "/turn-" + std::to_string(turn); }
  // How many turns are finished, on all hosts.
  uint32_t TurnsDone() const;

  std::string shared_;
  Mapping<ControlBlock> control_;
};

}  // namespace ranktape
