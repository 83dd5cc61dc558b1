#include "base/process_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace ranktape {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

bool HasChildren() { return waitpid(-1, nullptr, WNOHANG) >= 0; }
void IgnoreProgress(size_t /*done*/) {}

Task Reporting(std::vector<std::string>& results, std::function<std::string()> run) {
  const auto finish = [&results](const absl::StatusOr<std::string>& result) {
    results.push_back(result.ok() ? *result : MessageOf(result.status()));
    return absl::OkStatus();
  };
  return {.run = std::move(run), .finish = finish};
}

TEST(ProcessPool, ATaskThatDiesAffectsNoOther) {
  std::vector<std::string> results;
  const std::vector<Task> tasks = {
      Reporting(results, [] { return std::to_string(raise(SIGKILL)); }),
      Reporting(results, [] { return "done"; })};
  EXPECT_TRUE(RunTasks(tasks, 1).ok());
  EXPECT_THAT(results, ElementsAre("died of signal KILL", "done"));
}

TEST(ProcessPool, AnExclusiveTaskStartsAfterTheOneBeforeHasFinished) {
  std::vector<std::string> results;
  Task task = Reporting(results, [&] { return std::to_string(results.size()); });
  task.is_exclusive = true;
  EXPECT_TRUE(RunTasks({task, task, task}, 3).ok());
  EXPECT_THAT(results, ElementsAre("0", "1", "2"));
}

TEST(ProcessPool, MapKeepsTheOrderAndReportsTheEnd) {
  for (const int processes : {1, 3}) {
    size_t reported = 0;
    const auto squares = ParallelMap<size_t>(
        5, processes, [](size_t i) { return i * i; }, [&](size_t done) { reported = done; });
    ASSERT_TRUE(squares.ok());
    EXPECT_THAT(*squares, ElementsAre(0, 1, 4, 9, 16));
    EXPECT_EQ(reported, 5U);
  }
}

TEST(ProcessPool, MapFailsIfAProcessDies) {
  const auto die_once = [](size_t i) { return i == 2 ? raise(SIGKILL) : 0; };
  EXPECT_THAT(MessageOf(ParallelMap<int>(5, 2, die_once, IgnoreProgress).status()),
              HasSubstr("was ended"));
  EXPECT_FALSE(HasChildren());
}

TEST(ProcessPool, AnInterruptLeavesNoProcess) {
  const pid_t parent = getpid();
  const auto interrupt_and_hang = [&](size_t i) {
    if (i == 0) kill(parent, SIGTERM);
    return pause();
  };
  EXPECT_TRUE(
      absl::IsCancelled(ParallelMap<int>(5, 2, interrupt_and_hang, IgnoreProgress).status()));
  EXPECT_FALSE(HasChildren());
}

}  // namespace
}  // namespace ranktape
