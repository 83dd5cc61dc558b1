#include "analysis/import/file_ranks.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "analysis/import/logs/log_text.h"
#include "base/words.h"
#include "tape/job/job.h"

namespace ranktape {
namespace {

// With nothing to say that it is a rank, a larger number is a time, a job or a process.
constexpr uint64_t kLargestGuess = 99'999;

struct Parts {
  std::string pattern;  // Without its numbers.
  std::vector<uint64_t> numbers;
  Rank named = kNoRank;
};

Parts Split(const std::string& path) {
  const std::string text = Lower(path);
  Parts name;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_not_of("0123456789", at), text.size());
    if (end == at) {
      name.pattern += text[at++];
      continue;
    }
    const uint64_t number = NumberAfter(text.substr(at, end - at), "").value_or(kMaxRanks);
    std::string_view before = name.pattern;
    if (!before.empty() && !absl::ascii_isalpha(before.back())) before.remove_suffix(1);
    if (before.ends_with("rank") && number < kMaxRanks) name.named = static_cast<Rank>(number);
    name.numbers.push_back(number);
    name.pattern += '#';
    at = end;
  }
  return name;
}

}  // namespace

std::vector<Rank> RanksInNames(const std::vector<std::string>& names) {
  std::vector<Parts> parts(names.size());
  std::ranges::transform(names, parts.begin(), Split);
  // For each pattern and place, the least and the greatest number.
  std::map<std::pair<std::string, size_t>, std::pair<uint64_t, uint64_t>> spans;
  for (const Parts& name : parts) {
    for (size_t i = 0; i < name.numbers.size(); ++i) {
      auto& [least, most] = spans.try_emplace({name.pattern, i}, UINT64_MAX, 0).first->second;
      least = std::min(least, name.numbers[i]);
      most = std::max(most, name.numbers[i]);
    }
  }
  std::vector<Rank> ranks;
  for (const Parts& name : parts) {
    // Ranks begin at 0, or near it, and the ids of processes do not.
    std::tuple<bool, int64_t, size_t> best(false, INT64_MIN, 0);
    Rank& rank = ranks.emplace_back(name.named);
    for (size_t i = 0; i < name.numbers.size() && name.named == kNoRank; ++i) {
      const auto [least, most] = spans[{name.pattern, i}];
      const std::tuple<bool, int64_t, size_t> merit(least != most, least != most ? -least : 0, i);
      if (name.numbers[i] > kLargestGuess || merit < best) continue;
      best = merit;
      rank = static_cast<Rank>(name.numbers[i]);
    }
  }
  return ranks;
}

}  // namespace ranktape
