#include "bench/nccl_loop.h"

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "tape/format/record.h"

namespace ranktape::bench {
namespace {

void Check(int result) {
  if (result == 0) return;
  std::fprintf(stderr, "the hand-written loop met error %d\n", result);
  _exit(1);
}

void RunRank(const Loop& loop, int rank, const ncclUniqueId& id) {
  ncclComm_t communicator = nullptr;
  void* input = nullptr;
  void* output = nullptr;
  Check(cudaSetDevice(rank));
  Check(cudaMalloc(&input, loop.floats * sizeof(float)));
  Check(cudaMalloc(&output, loop.floats * sizeof(float)));
  Check(cudaMemset(input, 0, loop.floats * sizeof(float)));
  Check(ncclCommInitRank(&communicator, loop.ranks, id, rank));
  uint64_t began = 0;
  // The first round is not timed.
  for (uint64_t round = 0; round <= loop.rounds; ++round) {
    for (uint64_t call = 0; call < Loop::kCallsInRound; ++call)
      Check(ncclAllReduce(input, output, loop.floats, ncclFloat, ncclSum, communicator, nullptr));
    Check(cudaStreamSynchronize(nullptr));
    if (round == 0) began = Now();
  }
  if (rank == 0) std::printf("%" PRIu64 "\n", Now() - began);
  Check(ncclCommDestroy(communicator));
}

}  // namespace

int RunLoop(const Loop& loop) {
  int ids[2];
  Check(pipe(ids));
  for (int rank = 0; rank < loop.ranks; ++rank) {
    const pid_t pid = fork();
    Check(pid < 0 ? 1 : 0);
    if (pid > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ncclUniqueId id;
    Check(rank == 0 ? ncclGetUniqueId(&id)
                    : static_cast<int>(sizeof id - read(ids[0], &id, sizeof id)));
    for (int peer = 1; rank == 0 && peer < loop.ranks; ++peer)
      Check(static_cast<int>(sizeof id - write(ids[1], &id, sizeof id)));
    RunRank(loop, rank, id);
    std::exit(0);
  }
  for (int status = 0; wait(&status) > 0;) Check(status);
  return 0;
}

}  // namespace ranktape::bench
