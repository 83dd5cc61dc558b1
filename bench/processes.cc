// What recording adds to a small helper process: CPU time from start to exit, and room in /dev/shm.

#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "bench/recorded.h"
#include "bench/rounds.h"

namespace ranktape::bench {
namespace {

constexpr int kRounds = 501;

pid_t Start(std::vector<const char*> command, bool is_recorded) {
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  std::string no_session = std::string(kSessionVariable) + "=";
  if (!is_recorded) environment.push_back(no_session.data());
  environment.push_back(nullptr);
  command.push_back(nullptr);
  pid_t pid = 0;
  if (posix_spawn(&pid, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                  environment.data()) != 0) {
    Fail(absl::StrCat("cannot start ", command[0]));
  }
  return pid;
}

void RunTool(benchmark::State& state, bool is_recorded) {
  for (auto _ : state) {
    rusage usage{};
    wait4(Start({"/bin/true"}, is_recorded), nullptr, 0, &usage);
    state.SetIterationTime(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec +
                           1e-6 * (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec));
  }
}

long RingKiB() {
  const pid_t pid = Start({"/bin/sleep", "60"}, true);
  const uint64_t deadline = Now() + 30 * kSecond;
  const auto has_started = [pid] {
    const auto ring = MapFile<Ring>(RingPath(pid), Access::kRead);
    return ring.ok() && (*ring)->head > 0;
  };
  while (!has_started() && Now() < deadline) usleep(1000);
  struct stat file {};
  const bool exists = stat(RingPath(pid).c_str(), &file) == 0;
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  if (!exists) Fail("a helper made no ring");
  return file.st_blocks / 2;
}

int Main(int argc, char** argv) {
  const long ring = RingKiB();
  for (const bool is_recorded : {false, true}) {
    benchmark::RegisterBenchmark(is_recorded ? "recorded" : "plain", RunTool, is_recorded)
        ->Iterations(1)
        ->Repetitions(kRounds)
        ->UseManualTime();
  }
  std::map<std::string, double> times = MedianTimes(argc, argv);
  std::printf("/bin/true takes %.0f us of CPU, and %.0f us recorded: %.2fx\n", times["plain"] / 1e3,
              times["recorded"] / 1e3, times["recorded"] / times["plain"]);
  std::printf("An idle helper holds %ld KiB of shared memory\n", ring);
  return 0;
}

}  // namespace
}  // namespace ranktape::bench

int main(int argc, char** argv) { return ranktape::bench::Main(argc, argv); }
