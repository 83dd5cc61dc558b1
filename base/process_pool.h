// Runs work on several cores, in forked processes. `ranktape test` runs its scenarios this way, and
// `ranktape explore` its candidate faults.
//
// Threads would not do. Supervising a job takes over the signal handling and the children of the
// whole process, and a Job's tables are not thread-safe.
//
// While forked processes run, SIGINT, SIGTERM, SIGHUP or SIGQUIT makes the call send them SIGTERM,
// wait until they have ended, and return a Cancelled error.
#pragma once

#include <cstddef>
#include <functional>
#include <new>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/status.h"

namespace ranktape {

// A long piece of work that gets a process to itself, so that a crash in it affects no other task.
struct Task {
  // Runs in the forked process. Only the returned string gets back to the caller.
  std::function<std::string()> run;
  // Runs in the caller's process as soon as the task has ended. It receives what `run` returned, or
  // an error such as "died of signal KILL". If it returns an error, all tasks are stopped.
  std::function<absl::Status(absl::StatusOr<std::string>)> finish;
  // Two exclusive tasks never run at the same time, for example because both need the GPUs.
  bool is_exclusive = false;
};

// Starts the tasks in order, with at most `max_processes` of them running at a time. That must be 1
// or more.
absl::Status RunTasks(const std::vector<Task>& tasks, size_t max_processes);

// The number of cores that this process is allowed to run on.
int CountCores();

// Is called from time to time with the number of results that are ready.
using OnProgress = std::function<void(size_t done)>;

// The untyped part of ParallelMap. `results` has `count` slots of equal size, and
// `compute(index, slot)` fills one of them.
absl::Status ParallelFill(size_t count, int max_processes, std::span<std::byte> results,
                          const std::function<void(size_t, void*)>& compute,
                          const OnProgress& progress);

// Returns compute(0) to compute(count - 1). Each process computes many results, so this suits work
// that takes less time than a fork. If one process dies, the whole call fails. If `max_processes`
// is 1, nothing is forked and signals keep their usual effect.
template <typename Result>
absl::StatusOr<std::vector<Result>> ParallelMap(size_t count, int max_processes,
                                                const std::function<Result(size_t)>& compute,
                                                const OnProgress& progress) {
  static_assert(std::is_trivially_copyable_v<Result>, "results pass through shared memory");
  std::vector<Result> results(count);
  const auto store = [&](size_t index, void* slot) { new (slot) Result(compute(index)); };
  RETURN_IF_ERROR(ParallelFill(count, max_processes, std::as_writable_bytes(std::span(results)),
                               store, progress));
  return results;
}

}  // namespace ranktape
