// The memory that recording adds to a rank, and the supervisor's, over 10^8 records. One call in a
// hundred has a shape never seen before, so that the table of texts overflows.
//
// Usage: bench_memory [RECORDS]

#include <cstring>

#include "bench/recorded.h"
#include "recorder/shared/annotate.h"

namespace ranktape::bench {
namespace {

constexpr double kMaxAddedMiB = 32;
// From the second sample on, when the ring and the tables are full.
constexpr double kMaxGrowthMiB = 0.25;
constexpr int kSamples = 5;
constexpr uint64_t kCallsForEachNewShape = 100;

// The counters in /proc/PID/status are approximate, and this is not.
double ResidentMiB(int pid) {
  const std::string text = ReadFile(absl::StrCat("/proc/", pid, "/smaps_rollup")).value_or("");
  const size_t at = text.find("Rss:");
  if (at == std::string::npos) Fail("cannot read the resident size");
  return std::strtod(text.c_str() + at + std::strlen("Rss:"), nullptr) / 1024;
}

// Of this program without the recorder.
double UnrecordedMiB(const char* program) {
  FILE* output =
      popen(absl::StrCat(kSessionVariable, "= exec '", program, "' --resident").c_str(), "r");
  double size = 0;
  if (output == nullptr || std::fscanf(output, "%lf", &size) != 1) Fail("cannot run itself");
  pclose(output);
  return size;
}

// Writes six records.
void Step(uint64_t number) {
  char shape[32] = "[1024]";
  if (number % kCallsForEachNewShape == 0) std::snprintf(shape, sizeof shape, "[%lu]", number);
  void* pointer = nullptr;
  cudaMalloc(&pointer, 4096);
  if (ranktape_begin_call) ranktape_begin_call("all_reduce", shape, "world");
  ncclAllReduce(pointer, pointer, 1024, ncclFloat, ncclSum, Communicator(), nullptr);
  if (ranktape_end_call) ranktape_end_call();
  cudaFree(pointer);
  if (ranktape_step && number % 1000 == 0) ranktape_step();
}

int Main(int argc, char** argv) {
  if (argc > 1 && std::strcmp(argv[1], "--resident") == 0) {
    Step(0);
    return std::printf("%f\n", ResidentMiB(getpid())) > 0 ? 0 : 1;
  }
  const uint64_t steps = (argc > 1 ? std::strtod(argv[1], nullptr) : 1e8) / 6 / kSamples + 1;
  const double unrecorded = UnrecordedMiB(argv[0]);
  const int supervisor =
      MapFile<Session>(SessionFolder() + "/" + kSessionFile, Access::kRead).value()->supervisor;
  const uint64_t began = Now();
  double added[kSamples];
  std::printf("%12s %18s %16s\n", "Records", "Added to the rank", "Supervisor");
  for (int sample = 0; sample < kSamples; ++sample) {
    for (uint64_t step = 0; step < steps; ++step) {
      if (step % (kRoom / 8) == 0) WaitForRoom();
      Step(sample * steps + step);
    }
    added[sample] = ResidentMiB(getpid()) - unrecorded;
    std::printf("%12lu %14.2f MiB %12.1f MiB\n", (sample + 1) * steps * 6, added[sample],
                ResidentMiB(supervisor));
    std::fflush(stdout);
  }
  const double growth = added[kSamples - 1] - added[1];
  const bool is_small = added[kSamples - 1] < kMaxAddedMiB;
  const uint64_t lost = OwnRing().lost;
  std::printf("Under %.0f MiB %s; flat %s; %lu dropped; %.1f million records a second drained\n",
              kMaxAddedMiB, Judge(is_small), Judge(growth < kMaxGrowthMiB), lost,
              1e3 * OwnRing().head / (Now() - began));
  return is_small && growth < kMaxGrowthMiB && lost == 0 ? 0 : 1;
}

}  // namespace
}  // namespace ranktape::bench

int main(int argc, char** argv) { return ranktape::bench::Main(argc, argv); }
