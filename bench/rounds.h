// Runs the registered benchmarks in short rounds, shuffled together, so that a busy machine slows
// them all alike.
#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <vector>

namespace ranktape::bench {

// The median of each benchmark's rounds: its manual time if it has one, or else the thread's CPU
// time, in nanoseconds an iteration.
inline std::map<std::string, double> MedianTimes(int argc, char** argv) {
  struct Medians : benchmark::BenchmarkReporter {
    bool ReportContext(const Context&) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
      for (const Run& run : runs) {
        if (run.aggregate_name != "median") continue;
        times[run.run_name.function_name] =
            run.run_name.time_type.empty() ? run.GetAdjustedCPUTime() : run.GetAdjustedRealTime();
      }
    }
    std::map<std::string, double> times;
  } medians;

  std::string shuffle = "--benchmark_enable_random_interleaving";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.push_back(shuffle.data());
  ++argc;
  benchmark::Initialize(&argc, arguments.data());
  benchmark::RunSpecifiedBenchmarks(&medians);
  return medians.times;
}

}  // namespace ranktape::bench
