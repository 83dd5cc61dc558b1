#include "replayer/crash/digests.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/files.h"

namespace ranktape {

Digests ReadDigests(const std::string& folder) {
  Digests digests;
  for (const std::string& rank : ListFolder(folder)) {
    std::ifstream file(std::filesystem::path(folder) / rank);
    for (size_t step = 0; file >> step && step <= digests.size();) {
      if (step == digests.size()) digests.emplace_back();
      for (std::string& column : digests[step].columns) {
        std::string digest;
        file >> digest;
        column += digest;
      }
    }
  }
  // To make room for the state that it then loads, torch.distributed.checkpoint takes a step that
  // changes nothing (_init_optim_state in its state_dict.py).
  if (!digests.empty() && digests[0][Column::kWeightsBefore] == digests[0][Column::kWeights] &&
      (digests.size() == 1 || digests[1][Column::kWeightsBefore] != digests[0][Column::kWeights]))
    digests.erase(digests.begin());
  return digests;
}

std::optional<uint64_t> Reference::FirstDisagreement() const {
  const auto weights = [](const StepDigests& step) { return step[Column::kWeights]; };
  const auto [one, other] = std::ranges::mismatch(first_, second_, {}, weights, weights);
  if (one == first_.end() && other == second_.end()) return std::nullopt;
  return one - first_.begin();
}

std::optional<uint64_t> Reference::StartOf(const Digests& resumed) const {
  if (resumed.empty() || FirstDisagreement()) return std::nullopt;
  // Weights stand still while the learning rate is 0, so several steps may match.
  const int64_t by_count = std::ssize(first_) - std::ssize(resumed);
  const std::string& before = resumed[0][Column::kWeightsBefore];
  const Column column = before.find('-') == before.npos ? Column::kWeightsBefore : Column::kWeights;
  std::optional<int64_t> start;
  for (int64_t step = 0; step < std::ssize(first_); ++step) {
    if (first_[step][column] == resumed[0][column] &&
        (!start || std::abs(step - by_count) < std::abs(*start - by_count)))
      start = step;
  }
  if (!start && before == first_.back()[Column::kWeights]) return first_.size();
  return start;
}

std::vector<Lost> Reference::WhatDiffers(uint64_t step, const StepDigests& resumed) const {
  const auto differs = [&](Column column) {
    return first_[step][column] == second_[step][column] && first_[step][column] != resumed[column];
  };
  if (differs(Column::kWeightsBefore)) return {Lost::kWeights};
  std::vector<Lost> lost;
  if (differs(Column::kOptimizerState)) lost.push_back(Lost::kOptimizerState);
  if (differs(Column::kLearningRate)) lost.push_back(Lost::kLearningRate);
  // A generator in another state does no harm unless the gradients depend on it.
  if (differs(Column::kGradients)) {
    const bool is_random = differs(Column::kTorchRandom) || differs(Column::kPythonRandom) ||
                           differs(Column::kNumpyRandom);
    lost.push_back(is_random ? Lost::kRandomState : Lost::kInput);
  }
  if (lost.empty()) lost.push_back(Lost::kUnknown);
  return lost;
}

std::optional<Divergence> Reference::Compare(const Digests& resumed) const {
  if (resumed.empty() || first_.empty() || FirstDisagreement() ||
      resumed.back()[Column::kWeights] == first_.back()[Column::kWeights])
    return std::nullopt;
  const uint64_t start =
      StartOf(resumed).value_or(first_.size() - std::min(first_.size(), resumed.size()));
  uint64_t step = start;
  for (; step < first_.size() && step - start < resumed.size(); ++step) {
    const StepDigests& own = resumed[step - start];
    if (own[Column::kWeights] == first_[step][Column::kWeights]) continue;
    Divergence divergence{step, WhatDiffers(step, own)};
    if (start + resumed.size() != first_.size()) divergence.lost.push_back(Lost::kStepCount);
    return divergence;
  }
  return Divergence{step, {Lost::kStepCount}};
}

}  // namespace ranktape
