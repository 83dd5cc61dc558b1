// What the preload library adds to an NCCL call and to an allocation, against one timestamped store
// to a mapped file. Each hooked call writes two records, and finds its native stack.
// Also what it adds to a kernel launch, which is only counted.

#include "bench/recorded.h"
#include "bench/rounds.h"

namespace ranktape::bench {
namespace {

constexpr int kRounds = 301;
constexpr int kCallsInRound = kRoom / 4;
constexpr double kTarget = 3;
constexpr double kLaunchTargetNs = 10;

// As large as a ring, on the same file system, with every page present.
Ring& BareFile() {
  static const Mapping<Ring> file = [] {
    auto mapped = MapFile<Ring>(SessionFolder() + "/bare", Access::kCreate);
    if (!mapped.ok()) Fail(MessageOf(mapped.status()));
    std::fill(std::begin((*mapped)->slots), std::end((*mapped)->slots), Record{});
    return *std::move(mapped);
  }();
  return *file;
}

template <uint64_t kClock()>
void Store(benchmark::State& state) {
  static uint64_t written = 0;
  Record* slots = BareFile().slots;
  uint64_t next = written;
  for (auto _ : state) {
    // Whole words, since a compiler may clear a struct with an instruction that is slow to start.
    const uint64_t words[] = {next + 1, kClock(), next, next, next, next, next, next, next, next};
    static_assert(sizeof words == sizeof(Record));
    volatile uint64_t* slot = &slots[next++ % Ring::kSlots].sequence;
#pragma GCC unroll 10
    for (const uint64_t word : words) *slot++ = word;
  }
  written = next;
}

#ifdef __x86_64__
uint64_t Ticks() { return __builtin_ia32_rdtsc(); }
#endif

template <auto kCall>
void AllReduce(benchmark::State& state) {
  const ncclComm_t communicator = Communicator();
  for (auto _ : state) kCall(nullptr, nullptr, 1024, ncclFloat, ncclSum, communicator, nullptr);
}

template <cudaError_t kCall(void**, size_t)>
void Allocate(benchmark::State& state) {
  void* pointer = nullptr;
  for (auto _ : state) kCall(&pointer, 4096);
}

template <auto kCall>
void Free(benchmark::State& state) {
  for (auto _ : state) kCall(&state);
}

template <auto kCall>
void LaunchKernel(benchmark::State& state) {
  for (auto _ : state) kCall(nullptr, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
}

uint64_t expected_records = 0;

void Add(const std::string& name, void (*run)(benchmark::State&)) {
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Iterations(kCallsInRound)
      ->Repetitions(kRounds)
      ->Setup([](const benchmark::State&) { WaitForRoom(); });
}

void AddPair(const std::string& name, void (*hooked)(benchmark::State&),
             void (*unhooked)(benchmark::State&)) {
  Add(name, hooked);
  Add(name + " unhooked", unhooked);
  expected_records += uint64_t{2} * kRounds * kCallsInRound;
}

int Main(int argc, char** argv) {
  Add("store", Store<Now>);
#ifdef __x86_64__
  Add("store with rdtsc", Store<Ticks>);
#endif
  AddPair("ncclAllReduce", AllReduce<ncclAllReduce>, AllReduce<UnhookedAllReduce>);
  AddPair("cudaMalloc", Allocate<cudaMalloc>, Allocate<UnhookedMalloc>);
  AddPair("cudaFree", Free<cudaFree>, Free<UnhookedFree>);
  Add("launch", LaunchKernel<cuLaunchKernel>);
  Add("launch unhooked", LaunchKernel<UnhookedLaunch>);
  std::map<std::string, double> times = MedianTimes(argc, argv);

  std::printf("A bare %zu-byte store with clock_gettime, the hooks' clock, takes %.1f ns\n",
              sizeof(Record), times["store"]);
  const double with_rdtsc = times["store with rdtsc"];
  if (with_rdtsc != 0)
    std::printf("With rdtsc, which keeps no order, it takes %.1f ns\n", with_rdtsc);
  const uint64_t lost = OwnRing().lost;
  const uint64_t written = OwnRing().head;
  bool holds = lost == 0 && written >= expected_records;
  for (const std::string name : {"ncclAllReduce", "cudaMalloc", "cudaFree"}) {
    const double added = times[name] - times[name + " unhooked"];
    const double ratio = added / times["store"];
    std::printf("%-13s adds %5.1f ns: %.2fx; at most %.0fx %s", name.c_str(), added, ratio, kTarget,
                Judge(ratio <= kTarget));
    if (with_rdtsc != 0) std::printf(" (%.1fx the store with rdtsc)", added / with_rdtsc);
    std::printf("\n");
    holds = holds && ratio <= kTarget;
  }
  const double launch = times["launch"] - times["launch unhooked"];
  std::printf("cuLaunchKernel adds %4.1f ns: %.2fx; at most %.0f ns %s\n", launch,
              launch / times["store"], kLaunchTargetNs, Judge(launch <= kLaunchTargetNs));
  holds = holds && launch <= kLaunchTargetNs;
  std::printf("%lu slots written for %lu records of calls, %lu dropped\n", written,
              expected_records, lost);
  return holds ? 0 : 1;
}

}  // namespace
}  // namespace ranktape::bench

int main(int argc, char** argv) { return ranktape::bench::Main(argc, argv); }
