// One reader for each of PyTorch's structured files. docs/importing.md says what each holds.
#pragma once

#include "analysis/import/evidence.h"
#include "analysis/import/value.h"

namespace ranktape {

bool IsFlightRecorderDump(Value root);
// How many ranks its job has. 0 if it does not say.
int WorldOfDump(Value root);
void ReadFlightRecorderDump(Value root, Rank rank, Evidence& evidence);

bool IsProfilerTrace(Value root);
bool IsUsefulTraceEvent(std::string_view name, std::string_view category);
// kNoRank if the trace does not say.
Rank RankOfProfilerTrace(Value root);
void ReadProfilerTrace(Value root, Rank rank, Evidence& evidence);

bool IsMemorySnapshot(Value root);
void ReadMemorySnapshot(Value root, Rank rank, Evidence& evidence);

}  // namespace ranktape
