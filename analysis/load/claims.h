// Decides which recorded processes are which ranks, and where a restarted job's attempts begin.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "analysis/load/process_log.h"

namespace ranktape {

// The processes of a tape in order of their start, with their ends settled.
struct Processes {
  std::vector<ProcessLog> logs;
  std::vector<End> ends;
  std::vector<int> parents;  // -1 for none.
  std::vector<int> parts;    // Of the tape. Pids mean something only within one.
  std::vector<int> hosts;    // And numbers of devices only within one of these.
  std::set<int> commands;
  std::vector<int> programs;  // The first that each became, or -1. AssignRanks fills it in.
};

// A process, or one of its devices, that may be a rank.
struct Claim {
  enum Strength { kLaunched, kWorked, kDeclared, kJoined };
  int process;
  Rank rank;
  Strength strength;
  int world;
  std::vector<ProcessLog::Membership> memberships;
};

// One time that a job's ranks were started.
struct Attempt {
  uint64_t since = 0;  // Its processes started between these times.
  uint64_t until = kNever;
  int world = 0;
  std::map<int, std::vector<Claim>> claims;  // By process.
  std::vector<Rank> not_started;             // For a run that their peers have begun.
};

// There is always at least one.
std::vector<Attempt> FindAttempts(const Processes& processes, const TapeContext& context);

}  // namespace ranktape
