// The messages of a tape as plain data, so that few files see Cap'n Proto.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tape/format/record.h"

namespace ranktape {

inline constexpr uint32_t kTapeVersion = 1;
inline constexpr std::string_view kTapeMagic = "RANKTAPE";
// A tape's files are named this, and a number from 1.
inline constexpr std::string_view kEventsPrefix = "events-";

// Stands before each compressed message.
struct FramePrefix {
  uint32_t bytes;
  uint32_t inverse;  // ~bytes: tells a damaged length from a file that was cut short.
};

// And the folders of its parts this, where several supervisors wrote it.
inline constexpr std::string_view kPartPrefix = "part-";
// A file among the rings, while they have given up records that are not yet on the tape.
inline constexpr char kBehindFile[] = "/behind";

struct PartName {
  std::string job;
  uint32_t index = 0;
  uint32_t count = 0;  // 0: the tape has no parts.
  bool is_unique = false;
  bool is_elastic = false;
  bool took_any_index = false;

  bool operator==(const PartName&) const = default;
};

struct Header {
  std::string host;
  std::string program;
  std::vector<std::string> faults;
  bool simulated = false;
  bool replay = false;
  bool rendezvous = false;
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

struct Definition {
  uint32_t id = 0;
  std::string text;
  std::vector<uint32_t> stack;  // Empty for a text.
};

struct Chunk {
  ProcessId process = kSupervisor;
  std::vector<Record> records;
  std::vector<Definition> definitions;
  uint64_t lost = 0;
  bool restates = false;

  bool empty() const { return records.empty() && definitions.empty(); }
};

}  // namespace ranktape
