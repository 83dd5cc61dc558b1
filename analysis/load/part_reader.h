// The first step of loading: turns the chunks of a tape into a PartLog for each of its parts.
//
// The chunks come from the tape's files or, while the job runs, from the window of recent records
// that each supervisor keeps in memory. Each process's records go to a ProcessLogBuilder of its
// own. The supervisor's records are kept as they are.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include "analysis/load/hosts/part_log.h"
#include "base/status.h"

namespace ranktape {

class PartReader {
 public:
  // `parts` is how many will be read. The reader adds texts and communicators to `context`.
  PartReader(size_t parts, TapeContext& context) : has_parts_(parts > 1), context_(context) {}

  // Reads a part from its folder. Each part of a tape needs a different `number`.
  absl::Status Read(const std::string& folder, uint32_t number, const Reading& reading);

  // These three read a part from a window instead: start it, add each chunk, and end it.
  void StartPart(const Header& header, uint32_t number);
  void AddFromWindow(const Chunk& chunk);
  void EndPart();

  // In the order in which they were read.
  std::vector<PartLog> TakeParts() && { return std::move(parts_); }

 private:
  // A Gloo group has the same identity again when a later run of the script uses the same port.
  // Each part counts those runs for itself and adds the count to the identity, so that the second
  // run in one part is joined with the second run in another.
  class GlooRuns {
   public:
    // Returns nothing if the chunk needs no change.
    std::optional<Chunk> Rename(const Chunk& chunk);

   private:
    std::map<std::pair<uint64_t, int>, uint64_t> joins_;      // By identity and member.
    std::map<ProcessId, std::map<uint64_t, uint64_t>> runs_;  // By identity; only later ones.
  };

  void Add(const Chunk& chunk);

  const bool has_parts_;
  const uint64_t began_ = Now();
  TapeContext& context_;
  std::vector<PartLog> parts_;
  // These two are of the part that is being read.
  std::map<ProcessId, ProcessLogBuilder> builders_;
  GlooRuns gloo_runs_;
};

}  // namespace ranktape
