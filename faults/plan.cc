#include "faults/plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tape/record.h"
#include "tape/words.h"

namespace ranktape {
namespace {

// Long enough for a monitor's next poll, and shorter than any usual collective timeout.
constexpr uint64_t kDefaultWait = 5 * kSecond;
constexpr uint64_t kMaxPosition = INT64_MAX;

absl::Status ParseOom(Words& words, PlannedFault& planned) {
  Fault& fault = planned.fault;
  ASSIGN_OR_RETURN(fault.min_bytes, words.Placed(ParseBytes(words.Key({"min"}).value_or("0"))));
  const std::string then = Lower(words.Key({"then"}).value_or("crash"));
  if (then != "crash" && then != "skip-step") {
    return words.Error("unknown reaction '" + Printable(then) + "'" +
                       Suggest(then, {"crash", "skip-step"}));
  }
  fault.then = then == "crash" ? Reaction::kCrash : Reaction::kSkipStep;
  return absl::OkStatus();
}

absl::Status ParseKill(Words& words, PlannedFault& planned) {
  const std::string signal = words.Key({"signal"}).value_or("KILL");
  ASSIGN_OR_RETURN(planned.fault.signal, words.Placed(ParseSignal(signal)));
  if (EndsProcess(planned.fault.signal)) return absl::OkStatus();
  return words.Error("the signal " + signal + " does not end a process");
}

absl::Status ParseReadDuringWrite(Words& words, PlannedFault& planned) {
  Fault& fault = planned.fault;
  if (fault.path[0] == '\0') fault.path[0] = '*';
  planned.reader = words.Key({"reader"}).value_or("");
  fault.wait_ns = kDefaultWait;
  if (const auto wait = words.Key({"wait"})) {
    ASSIGN_OR_RETURN(fault.wait_ns, words.Placed(ParseDuration(*wait)));
  }
  return absl::OkStatus();
}

struct KindInfo {
  const char* name;
  FaultKind kind;
  absl::Status (*parse)(Words&, PlannedFault&);
};

constexpr KindInfo kKinds[] = {
    {"oom", FaultKind::kOom, ParseOom},
    {"kill", FaultKind::kKill, ParseKill},
    {"read-during-write", FaultKind::kReadDuringWrite, ParseReadDuringWrite},
};

absl::Status ParsePosition(Words& words, Fault& fault) {
  if (const auto text = words.Key({"rank", "ranks"})) {
    ASSIGN_OR_RETURN(const auto ranges, words.Placed(ParseRanks(*text)));
    if (ranges.size() > Fault::kMaxRanges) {
      return words.Error(absl::StrCat("rank= takes at most ", Fault::kMaxRanges, " ranges"));
    }
    for (const auto& [first, last] : ranges) {
      fault.ranges[fault.range_count][0] = first;
      fault.ranges[fault.range_count++][1] = last;
    }
  }
  if (const auto step = words.Key({"step"})) {
    ASSIGN_OR_RETURN(fault.step, words.Placed(ParseCount(*step, kMaxPosition)));
  }
  if (const auto call = words.Key({"call"})) {
    ASSIGN_OR_RETURN(fault.call, words.Placed(ParseCount(*call, kMaxPosition)));
    fault.has_call = true;
  }
  if (const auto path = words.Key({"path"})) {
    if (path->empty() || path->size() >= Fault::kMaxGlob) {
      return words.Error(
          absl::StrCat("path= needs a pattern of 1 to ", Fault::kMaxGlob - 1, " bytes"));
    }
    std::copy(path->begin(), path->end(), fault.path);
  }
  if (const auto nth = words.Key({"nth"})) {
    ASSIGN_OR_RETURN(fault.nth, words.Placed(ParseCount(*nth, kMaxPosition)));
    if (fault.path[0] == '\0' && fault.kind != FaultKind::kReadDuringWrite) {
      return words.Error("nth= counts the files that match path=, which is missing");
    }
  }
  return absl::OkStatus();
}

absl::Status Parse(PlannedFault& planned) {
  ASSIGN_OR_RETURN(Words words, Words::Split(WithPlainSpaces(planned.text)));
  ASSIGN_OR_RETURN(const std::string name, words.Next("a kind: oom, kill or read-during-write"));
  std::vector<std::string> names;
  for (const KindInfo& kind : kKinds) {
    names.emplace_back(kind.name);
    if (Lower(name) != kind.name) continue;
    planned.fault.kind = kind.kind;
    RETURN_IF_ERROR(ParsePosition(words, planned.fault));
    RETURN_IF_ERROR(kind.parse(words, planned));
    return words.Finish();
  }
  return words.Error("unknown kind '" + Printable(name) + "'" + Suggest(name, names));
}

}  // namespace

absl::StatusOr<PlannedFault> ParseFault(const std::string& text) {
  PlannedFault planned{.text = text};
  const absl::Status status = Parse(planned);
  if (status.ok()) return planned;
  return BadInput("fault \"" + Printable(text) + "\", " + MessageOf(status));
}

absl::StatusOr<Plan> ParsePlan(const std::vector<std::string>& texts) {
  if (texts.size() > kMaxFaults) {
    return BadInput(absl::StrCat("a run takes at most ", kMaxFaults, " faults"));
  }
  Plan plan;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(PlannedFault fault, ParseFault(text));
    plan.push_back(std::move(fault));
  }
  return plan;
}

}  // namespace ranktape
