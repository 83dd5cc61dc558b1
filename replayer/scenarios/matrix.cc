#include "replayer/scenarios/matrix.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/words.h"
#include "replayer/scenarios/document.h"

namespace ranktape {
namespace {

// Hours of runs even for a tape. More is a slip, such as a range of bytes.
constexpr size_t kMaxCombinations = 10'000;

absl::Status TooMany(const Field& field) {
  return field.Error(absl::StrCat("the matrix has more than ", kMaxCombinations, " combinations"));
}

bool IsName(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// `0-3` is four values, but one inside a list, where it can be a fault's set of ranks.
absl::StatusOr<std::vector<std::string>> ReadValues(const Field& field) {
  ASSIGN_OR_RETURN(std::vector<std::string> values, field.TrimmedItems());
  if (values.empty()) return field.Error(field.key() + " has no values");
  const std::pair<std::string, std::string> ends =
      absl::StrSplit(values[0], absl::MaxSplits('-', 1));
  uint64_t first = 0;
  uint64_t last = 0;
  if (field.IsList() || !absl::SimpleAtoi(ends.first, &first) ||
      !absl::SimpleAtoi(ends.second, &last))
    return values;
  if (last < first) return field.Error(field.key() + ": the range runs backwards");
  if (last - first >= kMaxCombinations) return TooMany(field);
  values.clear();
  for (uint64_t i = 0; i <= last - first; ++i) values.push_back(absl::StrCat(first + i));
  return values;
}

absl::StatusOr<std::vector<Combination>> ReadProduct(const Field& mapping) {
  ASSIGN_OR_RETURN(const std::vector<Field> members, mapping.Members({}));
  if (members.empty()) return mapping.Error("matrix is empty");
  std::vector<Combination> product(1);
  for (const Field& member : members) {
    if (!IsName(member.key())) {
      return member.Error("'" + Printable(member.key()) +
                          "' cannot follow a $; use letters, digits and _");
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> values, ReadValues(member));
    if (product.size() * values.size() > kMaxCombinations) return TooMany(member);
    for (const Combination& start : std::exchange(product, {})) {
      size_t bytes = sizeof(Combination::value_type) * (start.size() + 1) + member.key().size();
      for (const auto& [name, value] : start) bytes += name.size() + value.size();
      for (const std::string& value : values) {
        RETURN_IF_ERROR(member.Spend(bytes + value.size()));
        product.emplace_back(start).emplace_back(member.key(), value);
      }
    }
  }
  return product;
}

}  // namespace

absl::StatusOr<std::vector<Combination>> ReadMatrix(const Field& matrix) {
  std::vector<Combination> all;
  for (const Field& mapping : matrix.Items()) {
    ASSIGN_OR_RETURN(const std::vector<Combination> product, ReadProduct(mapping));
    all.insert(all.end(), product.begin(), product.end());
    if (all.size() > kMaxCombinations) return TooMany(mapping);
  }
  if (all.empty()) return matrix.Error("matrix is empty");
  return all;
}

std::string LabelOf(const Combination& combination) {
  return "[" + absl::StrJoin(combination, ",", absl::PairFormatter("=")) + "]";
}

}  // namespace ranktape
