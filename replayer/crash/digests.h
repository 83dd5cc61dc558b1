// Compares a resumed run's weights with those of the undisturbed run, step by step, and says what
// was not restored. recorder/pytorch/ranktape_torch/digests.py writes the digests.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ranktape {

// In the order of a line, after the step's number. The first three are taken before the step.
enum class Column : uint8_t {
  kWeightsBefore,
  kOptimizerState,
  kLearningRate,
  kGradients,
  kTorchRandom,
  kPythonRandom,
  kNumpyRandom,
  kWeights,
};

// One step of all ranks and all optimizers.
struct StepDigests {
  std::array<std::string, static_cast<size_t>(Column::kWeights) + 1> columns;

  const std::string& operator[](Column column) const {
    return columns[static_cast<size_t>(column)];
  }
};
// From the first step that the run made. Empty if it did not use a PyTorch optimizer.
using Digests = std::vector<StepDigests>;

Digests ReadDigests(const std::string& folder);

// What a resumed run failed to restore.
enum class Lost : uint8_t {
  kWeights,
  kStepCount,
  kOptimizerState,
  kLearningRate,
  kRandomState,
  kInput,  // All else is equal, and the gradients differ.
  kUnknown,
};

struct Divergence {
  uint64_t step = 0;  // The first of the undisturbed run's steps that came out differently.
  std::vector<Lost> lost;
};

// Two undisturbed runs. The second shows which columns differ anyway.
class Reference {
 public:
  Reference(Digests first, Digests second) : first_(std::move(first)), second_(std::move(second)) {}

  bool empty() const { return first_.empty(); }
  // The first step after which the two have different weights.
  std::optional<uint64_t> FirstDisagreement() const;
  // The step that the resumed run began with, if its weights show it.
  std::optional<uint64_t> StartOf(const Digests& resumed) const;
  // Nothing if it ended with the same weights, or if that cannot be told.
  std::optional<Divergence> Compare(const Digests& resumed) const;

 private:
  std::vector<Lost> WhatDiffers(uint64_t step, const StepDigests& resumed) const;

  Digests first_;
  Digests second_;
};

}  // namespace ranktape
