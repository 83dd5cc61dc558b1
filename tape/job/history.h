// What happened in one run, whichever engine ran it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tape/job/gaps.h"
#include "tape/job/job.h"

namespace ranktape {

// A thread that has not polled for this long has given up its wait.
inline constexpr uint64_t kPollPause = 1500 * kMillisecond;

struct FaultStatus {
  std::string text;
  bool fired = false;
};

// NCCL, the CUDA runtime or the driver.
struct Library {
  std::string path;  // Or the name that was not found.
  std::string version;
  bool found = true;
  std::vector<Rank> ranks;
};

// The uses of groups, and the steps, that a blocked rank would have come to next.
struct Future {
  Actions actions;
  bool is_whole = false;  // Then it would have exited.
};

struct History {
  Job job;
  std::vector<Future> futures;  // By rank. Only a replay or the model knows any.
  std::string engine;
  std::vector<FaultStatus> faults;
  // A replay or the model ran it. The times of unrelated events then mean nothing.
  bool reenacted = false;
  // A rank failed, and the job's own launcher ended the others, or they shared its process.
  bool ended_by_launcher = false;
  // The history stops where a timeout, or somebody's patience, ran out on waiting ranks.
  bool gave_up = false;
  // A rank was lost or left, and the others then failed in Gloo.
  bool peers_failed = false;
  // Ranks had stood still for long where the history stops.
  bool stalled = false;
  // The job has not ended, so a busy host may yet go on.
  bool is_running = false;
  // Which of the times that its ranks were started this is, from 0, and how many there were.
  size_t attempt = 0;
  size_t attempts = 1;
  // Their process finished, and no new one joined the run that their peers then began.
  std::vector<Rank> not_started;
  // Its one rank stands for a process whose number is not known.
  bool ranks_are_nameless = false;
  std::vector<Library> libraries;
  // Records were dropped, so that calls cannot be paired.
  bool has_holes = false;
  // What the input lacks. EnterGaps fills it in, along with the reasons below.
  std::set<Lack> lacks;
  // Why the tape may not show the whole run. With any, the outcome is never `ok`.
  std::vector<std::string> gaps;
  // Calls that the simulator lacks. With any, the outcome is `unknown`.
  std::vector<std::string> unsupported;
  // What else the reader of a verdict should know.
  std::vector<std::string> notices;
};

}  // namespace ranktape
