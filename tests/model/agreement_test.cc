// Random programs must get one verdict from the model and from the workers on the simulator.
//
// PROGRAMS=N tries so many, FIRST=N begins with that seed, and SHRINK=1 makes failures minimal.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/str_cat.h"

#include "base/files.h"
#include "base/words.h"
#include "tests/model/random_jobs.h"

namespace ranktape {
namespace {

// A replay that hangs spends most of its time proving that, and takes no CPU meanwhile.
constexpr int kAtOnce = 10;

int Setting(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value == nullptr ? usual : std::stoi(value);
}

rc::Gen<RandomJob> Jobs() {
  const auto draw = rc::gen::resize(rc::kNominalSize,
                                    rc::gen::container<Draw>(rc::gen::inRange(0, 16 * 3 * 5 * 7)));
  const auto draws = [&](int most) {
    return rc::gen::resize(most, rc::gen::container<std::vector<Draw>>(draw));
  };
  return rc::gen::apply(MakeJob, draw, rc::gen::nonEmpty(draws(8)), draws(2));
}

// All that must not depend on the engine.
nlohmann::json Replay(const RandomJob& job, const std::string& engine) {
  const TempFolder folder = TempFolder::OnDisk().value();
  const std::string tape = folder.path() + "/job.tape";
  EXPECT_TRUE(WriteFile(tape, job.tape).ok());
  std::string command =
      absl::StrCat("timeout 60 ", ShellQuote(RANKTAPE), " replay --json --on ", engine, " ",
                   ShellQuote(tape), " >", ShellQuote(tape), ".out 2>", ShellQuote(tape), ".err");
  for (const std::string& fault : job.faults) command += " --fault " + ShellQuote(fault);
  const int status = std::system(command.c_str());
  const auto verdict = nlohmann::json::parse(ReadFile(tape + ".out").value(), nullptr, false);
  if (!verdict.is_object())
    return {{"cause", "no verdict"}, {engine, ReadFile(tape + ".err").value()}};
  EXPECT_EQ(verdict["engine"], engine);
  nlohmann::json kept = {{"exit", WEXITSTATUS(status)}};
  for (const char* key : {"outcome", "cause", "culprits", "site", "step", "signature", "faults"})
    kept[key] = verdict[key];
  for (const nlohmann::json& hazard : verdict["hazards"])
    kept["hazards"].push_back({hazard["cause"], hazard["site"]});
  return kept;
}

std::string Describe(const RandomJob& job) {
  std::string text = job.tape;
  for (const std::string& fault : job.faults) text += "# --fault " + ShellQuote(fault) + "\n";
  return text;
}

TEST(RandomPrograms, GetOneVerdictFromTheModelAndTheSimulator) {
  const int first = Setting("FIRST", 0);
  const int count = Setting("PROGRAMS", 200);
  std::atomic<int> next = first;
  std::mutex mutex;
  std::map<std::string, int> causes;
  const auto work = [&] {
    for (int seed = next++; seed < first + count; seed = next++) {
      std::unique_lock lock(mutex);
      const rc::Random random({static_cast<uint64_t>(seed), 0, 0, 0});
      const rc::Shrinkable<RandomJob> drawn = Jobs()(random, rc::kNominalSize);
      RandomJob job = drawn.value();
      lock.unlock();
      nlohmann::json model = Replay(job, "model");
      nlohmann::json sim = Replay(job, "sim");
      if (model != sim && Setting("SHRINK", 0) != 0) {
        rc::shrinkable::findLocalMin(drawn, [&](const RandomJob& smaller) {
          const auto verdicts = std::pair(Replay(smaller, "model"), Replay(smaller, "sim"));
          if (verdicts.first == verdicts.second) return false;
          job = smaller;
          std::tie(model, sim) = verdicts;
          return true;
        });
      }
      lock.lock();
      ++causes[model["cause"]];
      if (model != sim) {
        ADD_FAILURE() << "FIRST=" << seed << " PROGRAMS=1\nmodel " << model << "\nsim   " << sim
                      << "\n"
                      << Describe(job);
      }
    }
  };
  std::vector<std::jthread> threads(kAtOnce);
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();

  for (const auto& [cause, times] : causes) std::printf("%6d %s\n", times, cause.c_str());
  if (count < 200) return;
  for (const char* cause : {"none", "oom", "rank-death", "exception", "early-exit", "missing-call",
                            "extra-call", "mismatch", "deadlock", "stall"}) {
    EXPECT_GT(causes[cause], 0) << "no program had the cause " << cause;
  }
}

}  // namespace
}  // namespace ranktape
