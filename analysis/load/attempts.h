// Decides which recorded processes are which ranks, and where each attempt of a restarted job
// begins.
//
// The recorder records every process, and several may seem to be the same rank: a data loader's
// workers inherit RANK from the rank that forked them. So each process makes a claim, and the one
// with the strongest evidence wins. If a new process claims a rank after a failure, or the
// launcher's restart count goes up, a new attempt begins. Programs that a script runs one after
// another, with no failure in between, stay in one attempt.
#pragma once

#include <map>
#include <vector>
#include "analysis/load/processes.h"

namespace ranktape {

// A process's claim to be a rank. One that drives several GPUs makes a claim for each.
struct RankClaim {
  // The evidence, on a scale: a greater value beats a smaller one.
  enum Strength {
    kLaunched = 0,  // The launcher gave it a rank in its environment.
    kWorked = 1,    // It also used a GPU or finished a step, or it fits a rank that nobody claims.
    kDeclared = 2,  // It said which rank it is, with a `rank` record.
    kJoined = 3,    // It joined a communicator.
  };
  int process;
  Rank rank;
  Strength strength;
  int world;  // How many ranks the job has, as far as this process knew.
  std::vector<ProcessLog::Membership> memberships;
};

// One start of a job's ranks.
struct Attempt {
  uint64_t since = 0;  // Its processes started between these two times.
  uint64_t until = kNever;
  int world = 0;                                 // How many ranks it has.
  std::map<int, std::vector<RankClaim>> claims;  // Those that won, by process.
  std::vector<Rank> rerun_by_child;  // Ranks with a child that joined a group as the same rank.
  std::vector<Rank> not_started;     // See History::not_started.
};

// In order of time. There is always at least one.
std::vector<Attempt> FindAttempts(const Processes& processes, const TapeContext& context);

}  // namespace ranktape
