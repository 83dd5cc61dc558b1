// Runs numbered tasks on all cores. They run in forked processes, since a job's tables are not for
// several threads, and a replay needs its process's signals and children to itself.
#pragma once

#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "base/status.h"

namespace ranktape {

// Is told now and then how many tasks are done.
using OnProgress = std::function<void(size_t done)>;

// Those that this process may use.
int CountCores();

// Each task fills its own equal part of `results`. With one worker, they run in this process.
// Otherwise an interrupt is a Cancelled error, after which no worker is left.
absl::Status RunTasks(size_t count, int workers, std::span<std::byte> results,
                      const std::function<void(size_t, void*)>& task, const OnProgress& progress);

template <typename Result>
absl::StatusOr<std::vector<Result>> RunAll(size_t count, int workers,
                                           const std::function<Result(size_t)>& task,
                                           const OnProgress& progress) {
  static_assert(std::is_trivially_copyable_v<Result>);
  std::vector<Result> results(count);
  const auto store = [&](size_t index, void* result) { new (result) Result(task(index)); };
  RETURN_IF_ERROR(
      RunTasks(count, workers, std::as_writable_bytes(std::span(results)), store, progress));
  return results;
}

}  // namespace ranktape
