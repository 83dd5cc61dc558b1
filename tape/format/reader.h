// Reads a recorded tape, one chunk at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "tape/format/chunk.h"

namespace ranktape {

struct TapeInfo {
  // Why reading did not begin with the first record of the run.
  enum class Start : uint8_t {
    kWhole,         // It did.
    kUnread,        // The records before are on the tape, beyond `max_records`.
    kBroken,        // The file before is missing or unsound. `flaws` says which.
    kSizeLimit,     // The writer dropped the files before, to keep within its size.
    kWriteFailure,  // The writer began anew, after it could not write.
    kUnexplained,   // The files before are gone, and the tape does not say why.
  };

  Header header;
  bool finished = false;  // False for a tape that was cut off, or whose job still runs.
  uint64_t omitted = 0;   // Older records that a restatement stands for.
  Start start = Start::kWhole;
  uint64_t first_file = 0;  // The numbers of those that were read.
  uint64_t last_file = 0;
  std::vector<std::string> flaws;  // Each names a file that is missing, cut or damaged.
  bool ends_in_damage = false;     // The last flaw is where reading stopped.
};

struct Reading {
  uint64_t max_records = UINT64_MAX;  // Of a longer tape, about so many of the newest are read.
  uint64_t last_file = UINT64_MAX;    // Later ones are ignored.
  // A damaged chunk is a flaw, and no error. That takes a pass over the files before any is
  // visited.
  bool expects_damage = false;
};

// These take a tape of one supervisor, or one part of a tape. tape/format/parts.h finds the parts.
// They give a "data loss" error if the tape was cut off before its first header was whole.
bool HasEvents(const std::string& folder);
absl::StatusOr<Header> ReadHeader(const std::string& folder);

// Where ReadTape would start, as far as the files that are there tell.
absl::StatusOr<TapeInfo> SurveyTape(const std::string& folder, const Reading& reading);

// Visits the chunks of the newest files that follow each other without a break, in the order
// written. A tape that was cut off gives those that are whole, and then what its rings still hold.
absl::StatusOr<TapeInfo> ReadTape(const std::string& folder,
                                  const std::function<void(const Header&)>& start,
                                  const std::function<void(const Chunk&)>& visit,
                                  const Reading& reading = {});

}  // namespace ranktape
