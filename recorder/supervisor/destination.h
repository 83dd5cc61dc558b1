// Chooses and creates the folder that a supervisor writes its records to.
//
// A lone supervisor writes straight into the tape's folder. One of several joins the tape
// (cluster/membership.h) and writes into a `part-K-...` folder inside it. If that folder cannot be
// written and the recording allows it, the supervisor says so and records to a temporary folder.
#pragma once

#include <optional>
#include <string>

#include "recorder/supervisor/cluster/membership.h"
#include "tape/format/writer.h"

namespace ranktape {

struct Destination {
  std::string tape;
  std::string folder;                    // The tape's folder, or that of this supervisor's part.
  std::optional<Membership> membership;  // Set if it has joined a shared tape.
  std::optional<TapeWriter> writer;
  bool is_new = false;  // `folder` was created for this recording.

  // Removes what was created, when nothing ran, so that the next try can use the same name.
  void Abandon() const;
};

// Creates the destination, and stores in `header` the part index that this supervisor got.
absl::StatusOr<Destination> CreateTape(const Recording& recording, Header& header);

}  // namespace ranktape
