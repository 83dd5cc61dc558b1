// What one supervisor recorded, before it is joined with the others of its job.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/load/process_log.h"
#include "tape/format/reader.h"

namespace ranktape {

struct PartLog {
  std::string folder;
  uint32_t number = 0;  // As ProcessInPart takes it.
  TapeInfo info;
  std::vector<ProcessLog> logs;
  std::vector<Record> supervisor;
  std::map<uint32_t, std::string> notes;  // The supervisor's texts.
  uint64_t newest = 0;                    // The time of its last record.
};

}  // namespace ranktape
