// Small NCCL jobs that know nothing of ranktape: nccl_job MODE. A comment at the end of a line
// names that line for the tests.

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr int kRanks = 3;

void Check(int result) {
  if (result == 0) return;
  std::fprintf(stderr, "nccl_job: error %d\n", result);
  _exit(1);
}

struct Device {
  void Open(int index) {
    Check(cudaSetDevice(index));
    Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    Check(cudaMalloc(&data, 4096));
  }
  void Sync() const { Check(cudaStreamSynchronize(stream)); }
  void Barrier() const {
    Check(ncclAllReduce(data, data, 1, ncclFloat, ncclSum, comm, stream));
    Sync();
  }

  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  void* data = nullptr;
};

// Rank 2 reduces more than its peers do. Each rank first makes shared memory, as NCCL would.
void Mismatch(const Device& d, int rank) {
  const std::string name = "/nccl-job-" + std::to_string(getpid());
  if (std::getenv("MAKE_SHARED_MEMORY") != nullptr) {
    Check(close(shm_open(name.c_str(), O_CREAT | O_EXCL | O_RDWR, 0600)));
  }
  const size_t count = rank == 2 ? 16 : 8;
  Check(ncclAllReduce(d.data, d.data, count, ncclFloat, ncclSum, d.comm, d.stream));  // mismatch
  d.Sync();
}

// Rank 1 is busy until its input ends.
void Slow(const Device& d, int rank) {
  while (rank == 1 && std::getchar() != EOF) continue;
  d.Barrier();
}

// Rank 1 dies right after a call.
void Die(const Device& d, int rank) {
  Check(ncclAllReduce(d.data, d.data, 77, ncclInt, ncclMax, d.comm, d.stream));  // last
  if (rank == 1) raise(SIGKILL);
  d.Sync();
  d.Barrier();
}

// A run that is long enough to outgrow a small tape. Each rank makes another number of records.
void Long(const Device& d, int rank) {
  for (size_t round = 0; round < 6000; ++round) {
    Check(ncclAllReduce(d.data, d.data, 1 + round % 97, ncclFloat, ncclSum, d.comm, d.stream));
    for (int i = 0; i <= rank; ++i) d.Sync();
  }
}

void LongThenMismatch(const Device& d, int rank) {
  Long(d, rank);
  Mismatch(d, rank);
}

// Rank 1 leaves out one call in a loop that never waits, so all block in a launch.
void RunAhead(const Device& d, int rank) {
  for (int step = 0; step < 3000; ++step) {
    for (int i = 0; i < 50; ++i) Check(cudaMemsetAsync(d.data, 0, 4, d.stream));
    Check(ncclAllReduce(d.data, d.data, 64, ncclFloat, ncclSum, d.comm, d.stream));
    if (rank == 1 && step == 10) continue;
    Check(ncclAllReduce(d.data, d.data, 1, ncclFloat, ncclSum, d.comm, d.stream));  // left out
  }
  d.Sync();
}

// As Mismatch, but the ranks poll, and so might give up.
void Poll(const Device& d, int rank) {
  Check(ncclAllReduce(d.data, d.data, rank == 2 ? 16 : 8, ncclFloat, ncclSum, d.comm, d.stream));
  while (cudaStreamQuery(d.stream) == cudaErrorNotReady) usleep(1000);
}

// Ranks 2 and 0, in that order, form a group.
void Split(const Device& d, int rank) {
  ncclComm_t pair = nullptr;
  Check(ncclCommSplit(d.comm, rank == 1 ? NCCL_SPLIT_NOCOLOR : 0, -rank, &pair, nullptr));
  if (pair == nullptr) return;
  Check(ncclBroadcast(d.data, d.data, 5, ncclFloat, 0, pair, d.stream));
  d.Sync();
  Check(ncclCommDestroy(pair));
}

// A graph of two calls, launched three times.
void Graph(const Device& d, int) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t launchable = nullptr;
  Check(cudaStreamBeginCapture(d.stream, cudaStreamCaptureModeGlobal));
  Check(ncclAllReduce(d.data, d.data, 8, ncclFloat, ncclSum, d.comm, d.stream));
  Check(ncclBroadcast(d.data, d.data, 5, ncclFloat, 1, d.comm, d.stream));
  Check(cudaStreamEndCapture(d.stream, &graph));
  Check(cudaGraphInstantiateWithFlags(&launchable, graph, 0));
  for (int round = 0; round < 3; ++round) {
    Check(cudaGraphLaunch(launchable, d.stream));
    d.Sync();
  }
  Check(cudaGraphExecDestroy(launchable));
  Check(cudaGraphDestroy(graph));
}

// Rank 1 computes for 0.3 s before each of two barriers.
void Compute(const Device& d, int rank) {
  for (int round = 0; round < 2; ++round) {
    if (rank == 1) usleep(300'000);
    d.Barrier();
  }
}

// Runs `work` in one process for each rank. Each prints its pid once all have met.
int Launch(void (*work)(const Device&, int)) {
  int ids[2];
  Check(pipe(ids));
  for (int rank = 0; rank < kRanks; ++rank) {
    const pid_t pid = fork();
    Check(pid < 0);
    if (pid > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ncclUniqueId id;
    if (rank == 0) Check(ncclGetUniqueId(&id));
    for (int i = 1; rank == 0 && i < kRanks; ++i) Check(write(ids[1], &id, sizeof id) != sizeof id);
    if (rank != 0) Check(read(ids[0], &id, sizeof id) != sizeof id);
    Device device;
    device.Open(rank);
    Check(ncclCommInitRank(&device.comm, kRanks, id, rank));
    device.Barrier();
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    work(device, rank);
    Check(ncclCommDestroy(device.comm));
    return 0;
  }
  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += status != 0 ? 1 : 0;
  return failures;
}

int DriveAll() {
  ncclComm_t comms[kRanks];
  Check(ncclCommInitAll(comms, kRanks, nullptr));
  Device devices[kRanks];
  for (int rank = 0; rank < kRanks; ++rank) {
    devices[rank].Open(rank);
    devices[rank].comm = comms[rank];
  }
  for (int round = 0; round < 4; ++round) {
    Check(ncclGroupStart());
    for (const Device& d : devices) {
      Check(ncclAllReduce(d.data, d.data, 8, ncclFloat, ncclSum, d.comm, d.stream));  // driven
    }
    Check(ncclGroupEnd());
    for (const Device& d : devices) d.Sync();
  }
  for (ncclComm_t comm : comms) Check(ncclCommDestroy(comm));
  return 0;
}

// One process, with a thread for each GPU.
int DriveByThreads() {
  ncclUniqueId id;
  Check(ncclGetUniqueId(&id));
  std::vector<std::jthread> threads(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) {
    threads[rank] = std::jthread([&id, rank] {
      Device device;
      device.Open(rank);
      Check(ncclCommInitRank(&device.comm, kRanks, id, rank));
      for (int round = 0; round < 20; ++round) device.Barrier();
      Check(ncclCommDestroy(device.comm));
    });
  }
  return 0;
}

// Prints what the libraries answer, whether or not there is a GPU.
int Probe() {
  void* data = nullptr;
  ncclComm_t comm = nullptr;
  std::printf("cudaMalloc %d\n", cudaMalloc(&data, 4096));
  std::printf("cudaDeviceSynchronize %d\n", cudaDeviceSynchronize());
  std::printf("ncclCommInitAll %d\n", ncclCommInitAll(&comm, 1, nullptr));
  std::printf("ncclAllReduce %d\n",
              ncclAllReduce(data, data, 1, ncclFloat, ncclSum, comm, nullptr));
  std::printf("ncclGroupEnd %d\n", ncclGroupEnd());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "mismatch") return Launch(Mismatch);
  if (mode == "slow") return Launch(Slow);
  if (mode == "long") return Launch(Long);
  if (mode == "long-mismatch") return Launch(LongThenMismatch);
  if (mode == "poll") return Launch(Poll);
  if (mode == "run-ahead") return Launch(RunAhead);
  if (mode == "die") return Launch(Die);
  if (mode == "split") return Launch(Split);
  if (mode == "drive-all") return DriveAll();
  if (mode == "drive-by-threads") return DriveByThreads();
  if (mode == "graph") return Launch(Graph);
  if (mode == "compute") return Launch(Compute);
  if (mode == "probe") return Probe();
  std::fputs("usage: nccl_job MODE; main() lists the modes\n", stderr);
  return 2;
}
