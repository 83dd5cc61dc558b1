// A replay worker, under the recorder, against a hand-written NCCL loop that nothing records. And
// the worker's memory over a short tape and a long one.
//
//   ranktape-bench-worker [--on gpu|sim] [--quick]

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "analysis/input.h"
#include "base/files.h"
#include "base/words.h"
#include "bench/nccl_loop.h"
#include "recorder/shared/proc_stat.h"
#include "recorder/supervisor/installation.h"
#include "replayer/replay.h"
#include "tape/text/text.h"

namespace ranktape::bench {
namespace {

constexpr double kLeastRate = 0.9;
constexpr double kMostGrowth = 1.1;

template <typename T>
T OrExit(absl::StatusOr<T> value) {
  if (value.ok()) return *std::move(value);
  std::fprintf(stderr, "benchmark: %s\n", MessageOf(value.status()).c_str());
  std::exit(3);
}

void RunTape(const Loop& loop, Engine engine, const std::string& own_tape) {
  const Job job = OrExit(
      ParseText(absl::StrCat("ranks ", loop.ranks, "\nrank 0-", loop.ranks - 1, ":\n  repeat ",
                             loop.rounds + 1, ":\n    repeat ", Loop::kCallsInRound,
                             ":\n      all_reduce f32[", loop.floats,
                             "] site=train.py:41\n    sync stream=default site=train.py:42\n"),
                "the benchmark's tape"));
  const Verdict verdict = OrExit(RunReplay(job, {.engine = engine, .tape = own_tape}));
  if (verdict.outcome != Outcome::kOk) OrExit<int>(CannotRun("the replay: " + verdict.summary));
}

double TimeWorker(const Loop& loop, Engine engine) {
  const TempFolder folder = OrExit(TempFolder::OnDisk());
  RunTape(loop, engine, folder.path() + "/tape");
  const History history = HistoryOf(OrExit(LoadRecorded(folder.path() + "/tape")));
  const Actions& actions = history.job.programs[0].actions;
  const std::vector<size_t> waits = actions.Find(AnyOf(Act::kSync));
  return static_cast<double>(actions[waits[loop.rounds]].end - actions[waits[0]].end);
}

double TimeLoop(const Loop& loop, Engine engine) {
  const TempFolder folder = OrExit(TempFolder::InMemory());
  Command command = {"env", "NCCL_SOCKET_IFNAME=lo"};
  if (const std::string sim = LibraryFolder() + "/sim"; engine == Engine::kSim) {
    const char* path = std::getenv("LD_LIBRARY_PATH");
    command.insert(command.begin() + 1, {"-u", "CUDA_VISIBLE_DEVICES"});
    command.insert(command.end(),
                   {"RANKTAPE_SIM_DIR=" + folder.path(), "RANKTAPE_SIM_GPUS=2",
                    "LD_PRELOAD=" + sim + "/libranktape_sim.so",
                    "LD_LIBRARY_PATH=" + sim + (path != nullptr ? absl::StrCat(":", path) : "")});
  }
  command.insert(command.end(),
                 {std::filesystem::read_symlink("/proc/self/exe"), "--loop",
                  absl::StrCat(loop.ranks), absl::StrCat(loop.floats), absl::StrCat(loop.rounds)});
  const std::string result = folder.path() + "/time";
  if (std::system((ShellLine(command) + " >" + ShellQuote(result)).c_str()) != 0) std::exit(3);
  return std::stod(OrExit(ReadFile(result)));
}

bool CompareRates(const Loop& loop, Engine engine, int pairs) {
  std::vector<std::array<double, 3>> runs;
  for (int i = 0; i < pairs; ++i) {
    const double by_hand = TimeLoop(loop, engine);
    const double worker = TimeWorker(loop, engine);
    runs.push_back({by_hand / worker, by_hand, worker});
  }
  std::ranges::sort(runs);
  const auto [ratio, by_hand, worker] = runs[runs.size() / 2];
  const double calls = static_cast<double>(loop.rounds * Loop::kCallsInRound) * 1000;
  std::printf("%s, %s: by hand %.2f us, worker %.2f us a call. Rate %.2fx (%.2f to %.2f) %s\n",
              Counted(loop.ranks, "rank").c_str(), RoundBytes(loop.floats * sizeof(float)).c_str(),
              by_hand / calls, worker / calls, ratio, runs[0][0], runs.back()[0],
              ratio >= kLeastRate ? "met" : "MISSED");
  return ratio >= kLeastRate;
}

// In KiB, of this process's children that are workers.
uint64_t PeakOfWorkers() {
  uint64_t peak = 0;
  for (const std::string& pid : ListFolder("/proc")) {
    if (pid[0] > '9' || ReadProcStat(std::stoi(pid)).parent != getpid()) continue;
    const std::string status = ReadFile("/proc/" + pid + "/status").value_or("");
    const size_t at = status.find("VmHWM:");
    if (at != status.npos && status.starts_with("Name:\tranktape-worker"))
      peak = std::max<uint64_t>(peak, std::stoull(status.substr(at + 6)));
  }
  return peak;
}

double PeakOver(uint64_t calls, Engine engine) {
  std::atomic<uint64_t> peak = 0;
  {
    const std::jthread sampler([&](const std::stop_token& stop) {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      for (; !stop.stop_requested(); usleep(20'000)) peak = std::max(peak.load(), PeakOfWorkers());
    });
    RunTape({1, 1, calls / Loop::kCallsInRound}, engine, "");
  }
  return static_cast<double>(peak) / 1024;
}

int Main(const std::vector<std::string>& words) {
  if (words.size() == 4 && words[0] == "--loop")
    return RunLoop({std::stoi(words[1]), std::stoull(words[2]), std::stoull(words[3])});
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const Engine engine =
      has("sim") || (!has("gpu") && CountGpus() == 0) ? Engine::kSim : Engine::kGpu;
  const int ranks = engine == Engine::kSim ? 2 : std::clamp(CountGpus(), 1, 2);
  const bool is_quick = has("--quick");
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("on %s; the target is %.1fx the rate, and %.1fx the memory\n", Name(engine).c_str(),
              kLeastRate, kMostGrowth);
  const int pairs = is_quick ? 1 : 9;
  bool is_met = CompareRates({ranks, 256, is_quick ? 100U : 1000U}, engine, pairs);
  is_met = CompareRates({ranks, 1 << 18, is_quick ? 5U : 30U}, engine, pairs) && is_met;

  const uint64_t few = is_quick ? 150'000 : 500'000;
  const uint64_t many = is_quick ? 300'000 : 10'000'000;
  const double small = PeakOver(few, engine);
  const double large = PeakOver(many, engine);
  const bool is_flat = small > 0 && large <= small * kMostGrowth;
  std::printf("peak memory: %.1f MiB over %s, %.1f MiB over %s. %.2fx %s\n", small,
              Counted(few, "call").c_str(), large, Counted(many, "call").c_str(), large / small,
              is_flat ? "met" : "MISSED");
  return is_met && is_flat ? 0 : 1;
}

}  // namespace
}  // namespace ranktape::bench

int main(int argc, char** argv) { return ranktape::bench::Main({argv + 1, argv + argc}); }
