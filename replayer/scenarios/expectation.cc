#include "replayer/scenarios/expectation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "analysis/report/diff/comparison.h"
#include "analysis/report/report.h"
#include "base/words.h"
#include "replayer/scenarios/document.h"

namespace ranktape {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// A verdict with every value set and one item in every list. Taking keys and types from its JSON
// lets a scenario expect whatever the report gains.
Json Example() {
  const Comparison fidelity{
      .tallies = {{"calls"}, {"groups"}, {"waits"}, {"memory"}, {"files"}, {"steps"}, {"ends"}},
      .differences = {{.kind = "-", .ranks = {0}, .helper = "-", .first = "-", .second = "-"}},
      .notes = {"-"}};
  return Json::parse(ReportJson({
      .outcome = Outcome::kHang,
      .cause = Cause::kOom,
      .culprits = {0},
      .site = "-",
      .step = 1,
      .ranks = 1,
      .progress = {{.ranks = {0}, .state = "waiting", .op = "-", .site = "-"}},
      .summary = "-",
      .chain = {"-"},
      .stack = {"-"},
      .side_stacks = {{.frames = "-"}},
      .gpus = {"-"},
      .memory = Memory{.kind = "-", .capacity = 1, .holders = {{.site = "-"}}},
      .hazards = {{.cause = Cause::kTornRead, .path = "-", .site = "-", .what = "-"}},
      .faults = {{.text = "-", .fired = true}},
      .notes = {"-"},
      .engine = "sim",
      .libraries = {{.path = "-", .version = "-", .ranks = {0}}},
      .fidelity = std::make_shared<Comparison>(fidelity),
  }));
}

// The words that a key can have. Empty if it is free text.
std::vector<std::string> Choices(const std::string& key) {
  if (key == "outcome") return {std::begin(kOutcomeNames), std::end(kOutcomeNames)};
  if (key != "cause") return {};
  std::vector<std::string> names;
  for (const CauseInfo& cause : kCauses) names.emplace_back(cause.name);
  return names;
}

// Sorted, as in a verdict. Takes ranges too, since a large job's lists are long.
absl::StatusOr<Json> ReadRanks(const Field& field) {
  std::vector<int> ranks;
  for (const Field& item : field.Items()) {
    ASSIGN_OR_RETURN(const std::string text, item.Text());
    ASSIGN_OR_RETURN(const auto ranges, item.Placed(ParseRanks(text)));
    for (const auto& [first, last] : ranges) {
      RETURN_IF_ERROR(item.Spend(sizeof(Json) * (last - first + 1)));
      for (int rank = first; rank <= last; ++rank) ranks.push_back(rank);
    }
  }
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return Json(ranks);
}

absl::StatusOr<Json> ReadScalar(const Field& field, const Json& example) {
  const std::vector<std::string> choices = Choices(field.key());
  if (field.IsNull() && choices.empty()) return Json();
  if (example.is_boolean()) {
    ASSIGN_OR_RETURN(const bool value, field.Bool());
    return Json(value);
  }
  if (example.is_number()) {
    ASSIGN_OR_RETURN(const uint64_t value, field.Count(INT64_MAX));
    return Json(value);
  }
  ASSIGN_OR_RETURN(const std::string text, choices.empty() ? field.Text() : field.Choice(choices));
  return Json(text);
}

absl::StatusOr<Json> ReadLike(const Field& field, const Json& example) {
  if (example.is_object()) {
    if (field.IsNull() && field.key() == "memory") return Json();
    std::vector<std::string> keys;
    for (const auto& member : example.items()) keys.push_back(member.key());
    ASSIGN_OR_RETURN(const std::vector<Field> members, field.Members(keys));
    Json object = Json::object();
    for (const Field& member : members) {
      ASSIGN_OR_RETURN(object[member.key()], ReadLike(member, example[member.key()]));
    }
    return object;
  }
  if (!example.is_array()) return ReadScalar(field, example);
  if (field.IsNull()) return field.Error(field.key() + ": expected a list; write [] for none");
  const Json item_example = example.empty() ? Json("") : example.front();
  if (item_example.is_number()) return ReadRanks(field);
  Json list = Json::array();
  for (const Field& item : field.Items()) {
    ASSIGN_OR_RETURN(list.emplace_back(), ReadLike(item, item_example));
  }
  return list;
}

void Compare(const std::string& path, const Json& expected, const Json& found,
             std::vector<std::string>& differences) {
  if (expected.is_object() && found.is_object()) {
    for (const auto& member : expected.items()) {
      Compare(absl::StrCat(path, path.empty() ? "" : ".", member.key()), member.value(),
              found.value(member.key(), Json()), differences);
    }
  } else if (expected.is_array() && found.is_array() && expected.size() == found.size() &&
             !expected.empty() && expected.front().is_object()) {
    for (size_t i = 0; i < expected.size(); ++i) {
      Compare(absl::StrCat(path, "[", i, "]"), expected[i], found[i], differences);
    }
  } else if (expected != found) {
    differences.push_back(
        absl::StrCat(path, ": expected ", Dump(expected), ", found ", Dump(found)));
  }
}

}  // namespace

absl::StatusOr<Expectation> Expectation::Read(const Field& expect) {
  static const Json example = Example();
  Json json;
  if (!expect.IsNull()) {
    ASSIGN_OR_RETURN(json, ReadLike(expect, example));
  }
  if (json.empty()) {
    return expect.Error("expect is empty; indent at least one key under it, such as 'outcome: ok'");
  }
  Expectation expectation;
  expectation.json_ = Dump(json);
  return expectation;
}

std::vector<std::string> Expectation::Differences(const Verdict& verdict) const {
  std::vector<std::string> differences;
  Compare("", Json::parse(json_), Json::parse(ReportJson(verdict)), differences);
  return differences;
}

bool Expectation::ExpectsUnknown() const {
  return Json::parse(json_).value("outcome", "") == Name(Outcome::kUnknown);
}

}  // namespace ranktape
