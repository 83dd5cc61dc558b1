// Jobs that make and end communicators in every way: communicators_job MODE. The count of each
// call tells the tests which communicator it was made on.

#include <cuda_runtime_api.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "recorder/preload/nccl/nccl_releases.h"

// The library that this is linked against may be older than the one that it runs on.
#pragma weak ncclCommGetUniqueId
#pragma weak ncclCommGrow
#define BUFFERS const void*, void*, size_t, ncclDataType_t
#define CONFIG_VARIANT(name, ...)                                                        \
  extern "C" __attribute__((weak)) ncclResult_t name(BUFFERS, __VA_ARGS__, cudaStream_t, \
                                                     const ncclCollConfig_t*)
CONFIG_VARIANT(ncclAllReduceConfig, ncclRedOp_t, ncclComm_t);
CONFIG_VARIANT(ncclReduceScatterConfig, ncclRedOp_t, ncclComm_t);
CONFIG_VARIANT(ncclReduceConfig, ncclRedOp_t, int, ncclComm_t);
CONFIG_VARIANT(ncclBroadcastConfig, int, ncclComm_t);
CONFIG_VARIANT(ncclGatherConfig, int, ncclComm_t);
CONFIG_VARIANT(ncclScatterConfig, int, ncclComm_t);
CONFIG_VARIANT(ncclAllGatherConfig, ncclComm_t);
CONFIG_VARIANT(ncclAlltoAllConfig, ncclComm_t);

#define EXPECT(call, wanted) Expect(call, wanted, __LINE__)
#define CHECK(call) EXPECT(call, 0)

namespace {

constexpr int kRanks = 3;

struct Shared {
  ncclUniqueId ids[8];
  ncclUniqueId growth;
  std::atomic<int> stage;
};
Shared* shared;
int rank;
float* in;
float* out;

void Expect(int result, int wanted, int line) {
  if (result == wanted) return;
  std::fprintf(stderr, "communicators_job.cc:%d: %d, not %d\n", line, result, wanted);
  _exit(1);
}

void AwaitStage(int stage) {
  while (shared->stage < stage) usleep(1000);
}

ncclResult_t Poll(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  for (; state == ncclInProgress; usleep(1000)) CHECK(ncclCommGetAsyncError(comm, &state));
  return state;
}

ncclConfig_t* NonBlocking() {
  static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return &config;
}

void Use(ncclComm_t comm, size_t count) {
  ncclResult_t result = ncclAllReduce(in, out, count, ncclFloat, ncclSum, comm, nullptr);
  CHECK(result == ncclInProgress ? Poll(comm) : result);
  CHECK(cudaDeviceSynchronize());
}

ncclComm_t World(int size = kRanks) {
  ncclComm_t comm = nullptr;
  CHECK(ncclCommInitRank(&comm, size, shared->ids[0], rank));
  return comm;
}

void Calls() {
  ncclComm_t c = World();
  CHECK(ncclAllReduce(in, out, 1, ncclFloat, ncclMax, c, nullptr));
  CHECK(ncclReduceScatter(in, out, 2, ncclFloat, ncclMin, c, nullptr));
  CHECK(ncclReduce(in, out, 3, ncclFloat, ncclProd, 1, c, nullptr));
  CHECK(ncclBroadcast(in, out, 4, ncclFloat, 2, c, nullptr));
  CHECK(ncclGather(in, out, 5, ncclFloat, 1, c, nullptr));
  CHECK(ncclScatter(in, out, 6, ncclFloat, 2, c, nullptr));
  CHECK(ncclAllGather(in, out, 7, ncclFloat, c, nullptr));
  CHECK(ncclAlltoAll(in, out, 8, ncclFloat, c, nullptr));
  CHECK(ncclAllReduceConfig(in, out, 1, ncclFloat, ncclMax, c, nullptr, nullptr));
  CHECK(ncclReduceScatterConfig(in, out, 2, ncclFloat, ncclMin, c, nullptr, nullptr));
  CHECK(ncclReduceConfig(in, out, 3, ncclFloat, ncclProd, 1, c, nullptr, nullptr));
  CHECK(ncclBroadcastConfig(in, out, 4, ncclFloat, 2, c, nullptr, nullptr));
  CHECK(ncclGatherConfig(in, out, 5, ncclFloat, 1, c, nullptr, nullptr));
  CHECK(ncclScatterConfig(in, out, 6, ncclFloat, 2, c, nullptr, nullptr));
  CHECK(ncclAllGatherConfig(in, out, 7, ncclFloat, c, nullptr, nullptr));
  CHECK(ncclAlltoAllConfig(in, out, 8, ncclFloat, c, nullptr, nullptr));
  CHECK(cudaDeviceSynchronize());
  ncclWindow_t window = nullptr;
  CHECK(ncclCommWindowRegister(c, in, 4096, &window, NCCL_WIN_DEFAULT));
  CHECK(ncclCommWindowDeregister(c, window));
  CHECK(ncclCommFinalize(c));
  CHECK(ncclCommDestroy(c));
}

void Families() {
  ncclComm_t world = World();
  Use(world, 1);
  ncclComm_t comm = nullptr;
  CHECK(ncclCommInitRankScalable(&comm, kRanks, kRanks - 1 - rank, 2, shared->ids + 1, nullptr));
  Use(comm, 2);
  CHECK(ncclCommDestroy(comm));
  CHECK(ncclCommSplit(world, rank == 0 ? NCCL_SPLIT_NOCOLOR : 7, -rank, &comm, nullptr));
  if (comm != nullptr) Use(comm, 3);

  // Each rank misses other shrinks, and the splits must still agree afterwards.
  size_t count = 4;
  for (int excluded : {0, 1, 0}) {
    if (rank != excluded) {
      CHECK(ncclCommShrink(world, &excluded, 1, &comm, nullptr, NCCL_SHRINK_DEFAULT));
      Use(comm, count);
    }
    ++count;
  }
  std::vector<ncclComm_t> children(40);
  CHECK(ncclGroupStart());
  for (ncclComm_t& child : children) CHECK(ncclCommSplit(world, 7, rank, &child, nullptr));
  CHECK(ncclGroupEnd());
  Use(children.front(), 7);
  Use(children.back(), 8);
  CHECK(ncclCommRevoke(children.back(), 0));
  CHECK(ncclCommAbort(children.back()));

  // Rank 1 leaves the others stuck, and they go on without it.
  if (int excluded = 1; rank != excluded) {
    CHECK(ncclAllReduce(in, out, 9, ncclFloat, ncclSum, world, nullptr));
    CHECK(ncclCommShrink(world, &excluded, 1, &comm, nullptr, NCCL_SHRINK_ABORT));
    Use(comm, 10);
  }
}

// Rank 2 joins the other two. Then rank 0, which alone knew both sides, is left out of a child.
void Grow() {
  ncclComm_t small = rank < 2 ? World(2) : nullptr;
  if (rank == 0) {
    CHECK(ncclCommGetUniqueId(small, &shared->growth));
    ++shared->stage;
  }
  AwaitStage(1);
  ncclComm_t grown = nullptr;
  CHECK(ncclCommGrow(small, kRanks, rank == 1 ? nullptr : &shared->growth, rank < 2 ? -1 : rank,
                     &grown, nullptr));
  Use(grown, 1);
  ncclComm_t child = nullptr;
  CHECK(ncclCommSplit(grown, rank == 0 ? NCCL_SPLIT_NOCOLOR : 0, rank, &child, nullptr));
  if (child != nullptr) Use(child, 2);
}

// With NCCL_COMM_ID, all three have the same id.
void SameId() {
  Use(World(), 1);
  if (rank < 2) Use(World(2), 2);
  ++shared->stage;
  AwaitStage(kRanks);
  Use(World(), 3);
}

// Rank 2 is the last to come to each call, so the others are sure to find theirs in progress.
void Polled() {
  int stage = 0;
  const auto in_turn = [&](auto call) {
    stage += 2;
    if (rank == 2) AwaitStage(stage);
    const ncclResult_t result = call();
    if (rank == 2) return;
    EXPECT(result, ncclInProgress);
    ++shared->stage;
  };
  ncclComm_t world = nullptr;
  in_turn(
      [&] { return ncclCommInitRankConfig(&world, kRanks, shared->ids[0], rank, NonBlocking()); });
  CHECK(Poll(world));
  in_turn([&] { return ncclAllReduce(in, out, 1, ncclFloat, ncclSum, world, nullptr); });
  CHECK(Poll(world));

  // Both children are stored in one place, and moved from it before they are used.
  ncclComm_t children[2];
  ncclComm_t place = nullptr;
  for (ncclComm_t& child : children) {
    in_turn([&] { return ncclCommSplit(world, 0, rank, &place, nullptr); });
    CHECK(Poll(world));
    child = place;
  }
  in_turn([&] {
    CHECK(ncclGroupStart());
    CHECK(ncclAllReduce(in, out, 2, ncclFloat, ncclSum, children[0], nullptr));
    return ncclGroupEnd();
  });
  CHECK(Poll(children[0]));
  Use(children[1], 3);

  // This one is awaited by its handle alone.
  in_turn([&] { return ncclCommSplit(world, 0, rank, &place, nullptr); });
  while (__atomic_load_n(&place, __ATOMIC_ACQUIRE) == nullptr) usleep(1000);
  Use(place, 4);
  ncclCommFinalize(place);
  CHECK(Poll(place));
  CHECK(ncclCommDestroy(place));
}

// Two ranks on one GPU are refused. Then rank 0 gives up on peers that never come, in both ways.
void Failures() {
  ncclComm_t comm = nullptr;
  CHECK(cudaSetDevice(0));
  ncclCommInitRankConfig(&comm, kRanks, shared->ids[0], rank, NonBlocking());
  for (int i = 0; i < 3; ++i) EXPECT(Poll(comm), ncclInvalidUsage);
  CHECK(ncclCommAbort(comm));
  if (rank != 0) return;

  EXPECT(ncclCommInitRankConfig(&comm, kRanks, shared->ids[1], 0, NonBlocking()), ncclInProgress);
  CHECK(ncclCommAbort(comm));
  comm = nullptr;
  std::thread watchdog([&] {
    while (__atomic_load_n(&comm, __ATOMIC_ACQUIRE) == nullptr) usleep(1000);
    CHECK(ncclCommAbort(comm));
  });
  EXPECT(ncclCommInitRank(&comm, kRanks, shared->ids[2], 0), ncclInternalError);
  watchdog.join();
}

void OpenDevice(int device) {
  CHECK(cudaSetDevice(device));
  CHECK(cudaMalloc(&in, 4096));
  CHECK(cudaMalloc(&out, 4096));
}

int Launch(void (*work)()) {
  void* page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(page == MAP_FAILED);
  shared = static_cast<Shared*>(page);
  for (ncclUniqueId& id : shared->ids) CHECK(ncclGetUniqueId(&id));
  for (rank = 0; rank < kRanks; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    OpenDevice(rank);
    work();
    return 0;
  }
  for (int status = 0; wait(&status) > 0;) CHECK(status);
  return 0;
}

// One of the processes that a launcher started: join SIZE FIRST_MEMBER DEVICES. It needs
// NCCL_COMM_ID. Then it forks a child that uses its handle and execs.
int Join(int size, int first, int devices) {
  ncclUniqueId id;
  CHECK(ncclGetUniqueId(&id));
  std::vector<ncclComm_t> comms(devices);
  CHECK(ncclGroupStart());
  for (int i = 0; i < devices; ++i) {
    CHECK(cudaSetDevice(first + i));
    CHECK(ncclCommInitRank(&comms[i], size, id, first + i));
  }
  CHECK(ncclGroupEnd());
  if (fork() == 0) {
    ncclCommAbort(comms[0]);
    execlp("true", "true", nullptr);
    _exit(1);
  }
  int status = 0;
  wait(&status);
  for (ncclComm_t comm : comms) CHECK(ncclCommDestroy(comm));
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> modes = {{"calls", Calls},   {"families", Families},
                                                   {"grow", Grow},     {"same-id", SameId},
                                                   {"polled", Polled}, {"failures", Failures}};
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "join" && argc == 5)
    return Join(std::stoi(argv[2]), std::stoi(argv[3]), std::stoi(argv[4]));
  return modes.contains(mode) ? Launch(modes.at(mode)) : 2;
}
