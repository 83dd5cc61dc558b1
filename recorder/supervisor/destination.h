// Where a supervisor writes: the tape that was asked for, its part of one, or else a temporary
// folder.
#pragma once

#include <optional>
#include <string>

#include "recorder/supervisor/cluster/joining.h"
#include "tape/format/writer.h"

namespace ranktape {

struct Destination {
  std::string tape;
  std::string folder;  // The tape, or this part of it.
  std::optional<Seat> seat;
  std::optional<TapeWriter> writer;
  bool is_new = false;

  // Nothing ran, so the name is left free for the next try.
  void Abandon() const;
};

// Gives the header the index of the part that it got.
absl::StatusOr<Destination> CreateTape(const Recording& recording, Header& header);

}  // namespace ranktape
