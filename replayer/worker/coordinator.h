// A worker's side of the board: meeting a group, taking turns at files, and giving up.
#pragma once

#include <cstdint>
#include <string>

#include "replayer/board.h"
#include "tape/files.h"

namespace ranktape {

class Coordinator {
 public:
  explicit Coordinator(const std::string& folder);

  // Must come before the first MeetingOf, and before any other thread.
  void MapMeetings(size_t groups);
  Board::Meeting& MeetingOf(int group) const { return board_->MeetingOf(group); }

  // Under a fault a recorded order may be impossible, so this also returns when turns stop moving.
  void AwaitTurn(uint32_t turn) const;
  void FinishTurn(uint32_t turn) const;

  // For trouble of the worker's own, which says nothing about the tape.
  [[noreturn]] void GiveUp(const std::string& why) const;

 private:
  std::string path_;
  Mapping<Board> board_;
};

}  // namespace ranktape
