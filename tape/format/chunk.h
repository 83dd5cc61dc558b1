// The messages of a recorded tape, as plain C++ structs. tape.capnp defines the same messages and
// says what each field means. frames.cc converts between the two, so that other code does not have
// to include Cap'n Proto.
//
// A tape is a folder of numbered files. Each file is the magic word, a `Header`, and then any
// number of `Chunk`s, each of which holds consecutive records of one process.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tape/format/record.h"
#include "tape/format/transport.h"

namespace ranktape {

// The version that this release writes, and the highest that it reads.
inline constexpr uint32_t kTapeVersion = 1;
inline constexpr std::string_view kTapeMagic = "RANKTAPE";
// A tape's files have this prefix and a number from 1, as in events-000001.
inline constexpr std::string_view kEventsPrefix = "events-";

// Stands before each compressed message in a file, and gives its length.
struct FramePrefix {
  uint32_t bytes;
  uint32_t inverse;  // ~bytes. It tells a damaged length from a file that was cut short.
};

// When several supervisors record one job, each writes its part into a subfolder with this prefix.
inline constexpr std::string_view kPartPrefix = "part-";
// The supervisor puts this file in the rings' folder while it holds records in memory that have
// left the rings and are not yet on the tape. A reader then ignores the rings, whose records would
// follow a hole.
inline constexpr char kBehindFile[] = "/behind";

// Says which part of which job a tape's folder holds. It is `Part` in tape.capnp.
struct PartName {
  std::string job;
  uint32_t index = 0;
  uint32_t count = 0;  // 0 if one supervisor recorded the whole job.
  bool is_unique = false;
  bool is_elastic = false;
  bool took_any_index = false;

  bool operator==(const PartName&) const = default;
};

// The first message of every file: what was recorded, where, and how the file follows the last.
struct Header {
  std::string host;
  std::string program;
  std::vector<std::string> faults;
  bool simulated = false;
  bool replay = false;
  Transport transport;
  std::string ring_folder;
  uint64_t session = 0;
  std::string own_folder;
  uint64_t previous_bytes = 0;
  uint64_t records_before = 0;
  PartName part;
  uint64_t machine = 0;
  std::vector<std::string> shared_folders;
  int64_t wall_clock = 0;
};

// A text or a stack, which the process's records refer to by its id.
struct Definition {
  uint32_t id = 0;
  std::string text;
  std::vector<uint32_t> stack;  // The ids of the frames' texts, innermost first. Empty for a text.
};

// Consecutive records of one process, with the definitions that they are the first to use.
struct Chunk {
  ProcessId process = kSupervisor;
  std::vector<Record> records;
  std::vector<Definition> definitions;
  uint64_t lost = 0;      // How many records the process has had to drop so far.
  bool restates = false;  // It sums up the earlier files, for a reader who starts at this one.

  bool empty() const { return records.empty() && definitions.empty(); }
};

}  // namespace ranktape
