#include "recorder/preload/ranks.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <new>

#include "recorder/preload/journal.h"
#include "recorder/preload/stacks.h"

namespace ranktape::preload {
namespace {

struct Launcher {
  const char* rank;
  const char* world;
  const char* restarts;
};

// In order of precedence: torchrun may itself have been started by srun or mpirun.
constexpr Launcher kLaunchers[] = {{"RANK", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT"},
                                   {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_RESTART_COUNT"}};

struct Counters {
  std::atomic<bool> used{false};
  std::atomic<uint64_t> steps{0};
  std::atomic<uint64_t> calls{0};
  std::atomic<uint32_t> last_caller{0};
  Tally tallies[Session::kMaxFaults];
};

// A launcher's process is one rank whatever its devices. Otherwise each device is one, and until
// it joins a communicator its number is the best guess of which.
Launch launch;
std::atomic<bool> one_rank{false};
Counters counters[kMaxDevices];
std::atomic<int> joined_as[kMaxDevices];  // The rank + 1.

int Slot(int device) {
  if (one_rank.load(std::memory_order_relaxed)) return 0;
  if (device != kNoDevice) return std::clamp(device, 0, kMaxDevices - 1);
  for (int slot = 0; slot < kMaxDevices; ++slot) {
    if (counters[slot].used || joined_as[slot] != 0) return slot;
  }
  return 0;
}

int RankOf(int slot) {
  if (one_rank) return launch.rank;
  return joined_as[slot] != 0 ? joined_as[slot] - 1 : counters[slot].used ? slot : -1;
}

int ReadNumber(const char* variable) {
  const char* text = std::getenv(variable);
  char* end = nullptr;
  const long number = text != nullptr ? std::strtol(text, &end, 10) : -1;
  return text != nullptr && end != text && *end == '\0' && number < INT32_MAX ? number : -1;
}

// A handler of the job's own gets to run, as it would for a real signal.
void Kill(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  sigismember(&blocked, signal) == 1 ? Muted(kill, getpid(), signal) : raise(signal);
}

int Offer(int slot, Chance chance, uint32_t stack) {
  Counters& own = counters[slot];
  chance.rank = RankOf(slot);
  chance.steps = own.steps;
  chance.calls = own.calls;
  for (uint32_t i = 0; i < session->fault_count; ++i) {
    const Fault& fault = session->faults[i].fault;
    if (!Fires(fault, chance, session->faults[i].tally, own.tallies[i])) continue;
    if (fault.kind != FaultKind::kKill) return static_cast<int>(i);
    EmitFault(static_cast<int>(i), slot, stack);
    Kill(fault.signal);
  }
  return kNoFault;
}

uint32_t Self() {
  const uint32_t caller = CallerThread();
  if (thread.id == 0) thread.id = gettid();
  return caller != 0 ? caller : thread.id;
}

}  // namespace

Launch StartRanks(bool forked) {
  if (forked) {
    for (Counters& own : counters) new (&own) Counters;
    return launch;
  }
  for (const auto& [rank, world, restarts] : kLaunchers) {
    if (ReadNumber(rank) < 0) continue;
    DeclareRank(ReadNumber(rank), std::max(ReadNumber(world), 0));
    if (restarts != nullptr) launch.restarts = std::max(ReadNumber(restarts), 0);
    break;
  }
  return launch;
}

void DeclareRank(int rank, int world) {
  launch.rank = rank;
  launch.world = world;
  one_rank = true;
}

int JoinAsRank(int device, int member, int size) {
  // A communicator larger than the launcher's world has more ranks than there are processes.
  if (one_rank && size <= launch.world) return launch.rank;
  if (one_rank.exchange(false) && Slot(device) != 0) {
    counters[Slot(device)].steps = counters[0].steps.exchange(0);
    counters[0].used = false;
  }
  int earlier = 0;
  return joined_as[Slot(device)].compare_exchange_strong(earlier, member + 1) ? member
                                                                              : earlier - 1;
}

void EmitFault(int fault, int device, uint32_t stack) {
  Emit({.stack = stack,
        .number = static_cast<uint32_t>(fault),
        .kind = Kind::kFault,
        .flags = FlagsOf(session->faults[fault].fault, session->replay),
        .device = static_cast<int16_t>(device)});
}

void BeforeCall(int device, uint32_t stack) {
  if (session->fault_count == 0) return;
  Counters& own = counters[Slot(device)];
  own.used = true;
  own.last_caller = Self();
  Offer(Slot(device), {.type = Chance::kCall}, stack);
  ++own.calls;
}

// A step belongs to the ranks that its thread drives, or else to all of the process's.
void AfterStep(uint32_t stack) {
  if (session->fault_count == 0) return;
  const auto is_driven = [self = Self()](const Counters& own) { return own.last_caller == self; };
  const bool drives_any = std::any_of(std::begin(counters), std::end(counters), is_driven);
  counters[Slot(kNoDevice)].used = true;
  for (int slot = 0; slot < kMaxDevices; ++slot) {
    Counters& own = counters[slot];
    if (drives_any ? !is_driven(own) : !own.used && joined_as[slot] == 0) continue;
    ++own.steps;
    Offer(slot, {.type = Chance::kStep}, stack);
  }
}

void CountOmitted(uint64_t steps, uint64_t calls) {
  counters[Slot(kNoDevice)].steps += steps;
  counters[Slot(kNoDevice)].calls += calls;
}

int BeforeAllocation(int device, uint64_t bytes) {
  if (session->fault_count == 0) return kNoFault;
  counters[Slot(device)].used = true;
  const int fault = Offer(Slot(device), {.type = Chance::kAllocation, .bytes = bytes}, 0);
  if (fault != kNoFault) EmitFault(fault, device, WholeStack());
  return fault;
}

int BeforeOpenForWriting(const char* path, uint32_t stack) {
  return Offer(Slot(kNoDevice), {.type = Chance::kOpenForWriting, .path = path}, stack);
}

}  // namespace ranktape::preload
