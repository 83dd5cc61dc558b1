// Reads a recorded tape one chunk at a time, since a tape may be far larger than memory.
//
// A tape need not be whole. The writer drops old files to stay within its size, a supervisor can be
// killed, and a copy can lose or damage a file. The reader therefore works back from the newest
// file for as long as each file leads up to the next, and reads forward from there. Any file will
// do as the first, because each begins with a restatement: chunks that sum up the files before it
// (see window.h). `TapeInfo` tells the caller what was left out, and why.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "tape/format/chunk.h"

namespace ranktape {

// What reading found out about the tape, apart from its records.
struct TapeInfo {
  // Whether reading began with the first record of the run, and if not, why not.
  enum class Start : uint8_t {
    kWhole,         // It began with the first record.
    kUnread,        // Older records are on the tape, but lie beyond `max_records`.
    kBroken,        // The file before is missing, cut or damaged. `flaws` says which.
    kSizeLimit,     // The writer dropped the files before, to keep within its size.
    kWriteFailure,  // The writer failed to write, and later started again in a new file.
    kUnexplained,   // The files before are gone, and the tape does not say why.
  };

  Header header;          // That of the first file that was read.
  bool finished = false;  // False for a tape that was cut off, or whose job still runs.
  uint64_t omitted = 0;   // How many older records were not read, and are only restated.
  Start start = Start::kWhole;
  uint64_t first_file = 0;  // The numbers of the first and last file that were read.
  uint64_t last_file = 0;
  std::vector<std::string> flaws;  // Each names a file that is missing, cut or damaged.
  bool ends_in_damage = false;     // The last flaw is where reading stopped.
};

// The options for reading a tape.
struct Reading {
  // Of a longer tape, only about this many of the newest records are read, in whole files.
  uint64_t max_records = UINT64_MAX;
  uint64_t last_file = UINT64_MAX;  // Files with higher numbers are ignored.
  // Report a damaged chunk in TapeInfo::flaws and read what is sound, where it would otherwise be
  // an error. This costs an extra pass over the files.
  bool expects_damage = false;
};

// Whether the folder directly holds files named like events-000001.
bool HasEvents(const std::string& folder);
// Returns the header of the newest file.
//
// This and the functions below take the folder of one supervisor: a whole tape, or one of the parts
// that parts.h finds. They give a DataLoss error if the tape was cut off inside its first header.
absl::StatusOr<Header> ReadHeader(const std::string& folder);

// Says where ReadTape would start, as far as the files' names, sizes and headers tell. It visits no
// chunk.
absl::StatusOr<TapeInfo> SurveyTape(const std::string& folder, const Reading& reading);

// Calls `start` with the first file's header, and then `visit` with each chunk in the order
// written. If the tape is unfinished and the job's rings (ring.h) are still on this host, their
// records come last. So it also reads a job that is running, or whose supervisor was killed.
absl::StatusOr<TapeInfo> ReadTape(const std::string& folder,
                                  const std::function<void(const Header&)>& start,
                                  const std::function<void(const Chunk&)>& visit,
                                  const Reading& reading = {});

}  // namespace ranktape
