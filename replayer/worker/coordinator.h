// A worker's side of the board: meeting a group, taking turns at files, and giving up.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/files.h"
#include "replayer/script/control_block.h"

namespace ranktape {

[[noreturn]] inline void Park() {
  for (;;) pause();
}

class Coordinator {
 public:
  // The board has room for at least so many scripts.
  Coordinator(const std::string& folder, size_t scripts);

  ControlBlock& control() const { return *control_; }
  const std::string& shared_folder() const { return shared_; }

  // The first member of a group to come here makes the text that all get.
  std::string ShareWithGroup(int group, const std::function<std::string()>& make) const;

  // Under a fault a recorded order may be impossible, so this also returns when turns stop moving.
  void AwaitTurn(uint32_t turn) const;
  void FinishTurn(uint32_t turn) const;

  void ParkIfEnding() const {
    if (control_->ending.load(std::memory_order_relaxed) != 0) Park();
  }
  void AwaitEnding() const;

  // For trouble of the worker's own, which says nothing about the tape.
  [[noreturn]] void GiveUp(const std::string& why) const;

 private:
  std::string TurnPath(uint32_t turn) const { return shared_ + "/turn-" + std::to_string(turn); }
  // How many turns are done, on all hosts.
  uint32_t TurnsDone() const;

  std::string shared_;
  Mapping<ControlBlock> control_;
};

}  // namespace ranktape
