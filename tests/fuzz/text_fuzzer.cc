// Text tapes: what is read prints as a tape that reads back the same, and runs on the model.

#include <algorithm>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/words.h"
#include "tape/text/text.h"
#include "tests/fuzz/checks.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ranktape::fuzz {
namespace {

// A line may ask for millions of ranks or repeats. The tests of the limits cover those.
bool AsksForMuch(std::string_view text) {
  const std::string lower = Lower(text);
  double product = 1;
  for (const std::string_view word : {"ranks", "repeat"}) {
    for (size_t at = 0; (at = lower.find(word, at)) != lower.npos; ++at) {
      const size_t digit = std::min(lower.find_first_of("0123456789\n", at), lower.size());
      const double count = std::strtod(lower.c_str() + digit, nullptr);
      if (count < 1e9) product *= std::max(count, 1.0);
    }
  }
  return product > 5000;
}

// Changed bytes mostly end in a syntax error, and these changes mostly get to the model.
std::string ChangeLines(const std::string& text, std::mt19937& random) {
  static std::vector<std::string> seen(512, "  step");
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  const auto any = [&](std::vector<std::string>& all) {
    return all.begin() + random() % all.size();
  };
  const auto line = any(lines);
  const size_t digit = line->find_first_of("0123456789", random() % (line->size() + 1));
  if (line->starts_with("  "))
    *any(seen) = "  " + line->substr(std::min(line->find_first_not_of(' '), line->size()));
  switch (random() % 5) {
    case 0:
      lines.erase(line);
      break;
    case 1:
      std::swap(*line, *any(lines));
      break;
    case 2:
      if (digit != line->npos) (*line)[digit] = static_cast<char>('0' + random() % 4);
      break;
    default:
      lines.insert(line + 1, *any(seen));
  }
  return absl::StrJoin(lines, "\n");
}

void FuzzText(std::string_view text) {
  if (AsksForMuch(text)) return;
  const absl::StatusOr<Job> job = ParseText(text, "in");
  if (!job.ok()) {
    const std::string message = MessageOf(job.status());
    return Require(message.starts_with("in:"), "an error has no place", message);
  }
  const std::string printed = PrintText(*job);
  const absl::StatusOr<Job> again = ParseText(printed, "printed");
  Require(again.ok(), "the printed tape is refused", MessageOf(again.status()) + "\n" + printed);
  const std::string second = PrintText(*again);
  Require(second == printed, "the printed tape reads back as another", printed + "\n" + second);
  const absl::Status redacted = ParseText(Redacted({.job = *job}), "redacted").status();
  Require(redacted.ok(), "the redacted tape is refused", MessageOf(redacted));
  ReplayOnModel(*job);
}

}  // namespace
}  // namespace ranktape::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace ranktape::fuzz;
  std::mt19937 random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const std::string changed =
      ChangeLines(std::string(View(data, size)), random).substr(0, max_size);
  std::ranges::copy(changed, data);
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ranktape::fuzz::FuzzText(ranktape::fuzz::View(data, size));
  return 0;
}
