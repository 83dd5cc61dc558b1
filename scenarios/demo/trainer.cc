// A small data-parallel trainer: linear regression, with one process for each rank.
//
//   ranktape-demo-trainer FOLDER [--ranks N] [--gpus N] [--fixed]
//
// It has two bugs that real trainers have, and that a healthy run never shows. A rank that is out
// of memory skips the batch alone, and the checkpoint is overwritten in place. --fixed mends both.
// Gradients are computed on the host, so that building it needs no nvcc. Each rank has a GPU of its
// own, unless --gpus gives fewer.

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <nccl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "recorder/shared/annotate.h"
#include "scenarios/native_job.h"

namespace ranktape::jobs {
namespace {

constexpr int kMaxRanks = 64;
constexpr int kSteps = 12;
constexpr int kStepsPerCheckpoint = 4;
constexpr size_t kFeatures = 1024;
constexpr size_t kRows = 2048;  // A batch is 8 MiB.
constexpr float kLearningRate = 1.5F;
// One all-reduce carries the gradient, and then the loss and the number of batches behind it.
constexpr size_t kLoss = kFeatures;
constexpr size_t kBatches = kFeatures + 1;
constexpr size_t kSums = kFeatures + 2;

using Floats = std::vector<float>;

struct Options {
  std::string folder;
  int ranks = 4;
  int gpus = kMaxRanks;
  bool fixed = false;
};

Floats RandomFloats(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Floats values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

// The gradient of the mean squared error, laid out as kSums says.
Floats Gradient(const Floats& batch, const Floats& weights, const Floats& truth) {
  Floats sums(kSums);
  for (size_t row = 0; row < kRows; ++row) {
    const float* x = &batch[row * kFeatures];
    const float error = std::inner_product(weights.begin(), weights.end(), x, 0.0F) -
                        std::inner_product(truth.begin(), truth.end(), x, 0.0F);
    for (size_t i = 0; i < kFeatures; ++i) sums[i] += error * x[i] / kRows;
    sums[kLoss] += error * error / kRows;
  }
  sums[kBatches] = 1;
  return sums;
}

void SaveCheckpoint(const Options& options, int step, const Floats& weights) {
  const std::string latest = options.folder + "/latest.ckpt";
  // The second bug: whoever reads latest.ckpt just now finds a part of it.
  const std::string path = options.fixed ? options.folder + "/unfinished.ckpt" : latest;
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  Check(file >= 0, path);
  constexpr ssize_t kBytes = kFeatures * sizeof(float);
  Check(write(file, &step, sizeof step) == sizeof step, path);
  Check(write(file, weights.data(), kBytes) == kBytes, path);
  Check(close(file) == 0, path);
  if (options.fixed) Check(rename(path.c_str(), latest.c_str()) == 0, latest);
}

void Train(const Options& options, int rank, const ncclUniqueId& id) {
  Check(cudaSetDevice(rank % options.gpus));
  ncclComm_t comm = nullptr;
  Check(ncclCommInitRank(&comm, options.ranks, id, rank));
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  constexpr size_t kSumBytes = kSums * sizeof(float);
  void* device_sums = nullptr;
  Check(cudaMalloc(&device_sums, kSumBytes));

  const Floats truth = RandomFloats(kFeatures, 0);
  const Floats batch = RandomFloats(kRows * kFeatures, 1 + rank);
  const size_t batch_bytes = batch.size() * sizeof(float);
  Floats weights(kFeatures);

  for (int step = 1; step <= kSteps; ++step) {
    Floats sums(kSums);
    void* activations = nullptr;
    if (cudaMalloc(&activations, batch_bytes) == cudaSuccess) {
      Check(cudaMemcpy(activations, batch.data(), batch_bytes, cudaMemcpyHostToDevice));
      sums = Gradient(batch, weights, truth);
      Check(cudaFree(activations));
    } else {
      cudaGetLastError();
      std::fprintf(stderr, "rank %d is out of memory and skips a batch\n", rank);
      // The first bug: the other ranks still expect this one in the all-reduce.
      if (!options.fixed) continue;
    }

    Check(cudaMemcpyAsync(device_sums, sums.data(), kSumBytes, cudaMemcpyHostToDevice, stream));
    Check(ncclAllReduce(device_sums, device_sums, kSums, ncclFloat, ncclSum, comm, stream));
    Check(cudaMemcpyAsync(sums.data(), device_sums, kSumBytes, cudaMemcpyDeviceToHost, stream));
    Check(cudaStreamSynchronize(stream));
    if (sums[kBatches] == 0) continue;
    for (size_t i = 0; i < kFeatures; ++i) weights[i] -= kLearningRate * sums[i] / sums[kBatches];
    if (ranktape_step) ranktape_step();

    if (rank == 0 && step % kStepsPerCheckpoint == 0) {
      std::printf("step %2d  loss %.4f\n", step, sums[kLoss] / sums[kBatches]);
      std::fflush(stdout);
      SaveCheckpoint(options, step, weights);
    }
  }

  // NCCL has no barrier; an all-reduce of one number serves as one.
  Check(ncclAllReduce(device_sums, device_sums, 1, ncclFloat, ncclSum, comm, stream));
  Check(cudaStreamSynchronize(stream));
  Check(cudaFree(device_sums));
  Check(cudaStreamDestroy(stream));
  Check(ncclCommDestroy(comm));
}

int Run(const Options& options) {
  Check(mkdir(options.folder.c_str(), 0777) == 0 || errno == EEXIST, options.folder);
  const auto train = [&](int rank, const ncclUniqueId& id) { Train(options, rank, id); };
  return Launch(options.ranks, train, /*share_gpus=*/options.gpus < options.ranks);
}

bool ParseOptions(const std::vector<std::string>& words, Options& options) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--fixed") {
      options.fixed = true;
    } else if ((words[i] == "--ranks" || words[i] == "--gpus") && i + 1 < words.size()) {
      int& option = words[i] == "--ranks" ? options.ranks : options.gpus;
      char* end = nullptr;
      const long count = std::strtol(words[++i].c_str(), &end, 10);
      if (*end != '\0' || count < 1 || count > kMaxRanks) return false;
      option = static_cast<int>(count);
    } else if (options.folder.empty() && !words[i].starts_with('-')) {
      options.folder = words[i];
    } else {
      return false;
    }
  }
  return !options.folder.empty();
}

}  // namespace
}  // namespace ranktape::jobs

int main(int argc, char** argv) {
  ranktape::jobs::Options options;
  if (ParseOptions({argv + 1, argv + argc}, options)) return Run(options);
  std::fprintf(stderr,
               "usage: ranktape-demo-trainer FOLDER [--ranks 1..64] [--gpus 1..64] [--fixed]\n");
  return 2;
}
