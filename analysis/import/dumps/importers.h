// The readers of PyTorch's structured files: Flight Recorder dumps, profiler traces and memory
// snapshots. docs/importing.md says what each holds.
//
// For each kind, an Is... function recognises a parsed file by its content, and a Read... function
// adds one rank's file to the evidence.
#pragma once

#include "analysis/import/evidence.h"
#include "analysis/import/value.h"

namespace ranktape {

bool IsFlightRecorderDump(Value root);
// How many ranks its job has. 0 if it does not say.
int WorldOfDump(Value root);
void ReadFlightRecorderDump(Value root, Rank rank, Evidence& evidence);

bool IsProfilerTrace(Value root);
// Lets the JSON parser drop the many events of a trace that the reader has no use for.
bool IsUsefulTraceEvent(std::string_view name, std::string_view category);
// kNoRank if the trace does not say.
Rank RankOfProfilerTrace(Value root);
void ReadProfilerTrace(Value root, Rank rank, Evidence& evidence);

bool IsMemorySnapshot(Value root);
void ReadMemorySnapshot(Value root, Rank rank, Evidence& evidence);

}  // namespace ranktape
