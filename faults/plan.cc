#include "faults/plan.h"

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/words.h"
#include "faults/kinds.h"

namespace ranktape {
namespace {

std::vector<const FaultKey*> KeysOf(const KindInfo& kind) {
  std::vector<const FaultKey*> keys(PositionKeys().begin(), PositionKeys().end());
  keys.insert(keys.end(), kind.keys.begin(), kind.keys.end());
  return keys;
}

// Why the key, which has just been read, makes no sense with those before it.
const char* Objection(std::string_view key, const Fault& fault) {
  if (key == "nth" && !fault.HasPath() && fault.site[0] == '\0' && !fault.NamesCalls() &&
      fault.kind != FaultKind::kInitOom)
    return "nth= counts the files that match path=, or the uses of site=, group= or op=, and none "
           "is given";
  if (key == "before" && fault.before != FileChange::kOpen &&
      (fault.inside || fault.on_read || fault.byte != Fault::kHalfWay))
    return "a rename, link or removal has no inside; drop when=, byte= and on=";
  if (key == "to" && fault.to_launcher &&
      (fault.helper[0] != '\0' || fault.kind != FaultKind::kKill))
    return "a launcher takes neither helper= nor the signal STOP";
  if (!fault.Is(kDeaths) || fault.HasPath()) return nullptr;
  if (key == "byte" || key == "on" || key == "before")
    return "that is a place in a file, and path= is missing";
  return key == "helper" && fault.kind == FaultKind::kExit
             ? "only a helper that uses a file can be made to exit; give path="
             : nullptr;
}

absl::Status ReadKeys(Words& words, const KindInfo& kind, PlannedFault& planned,
                      std::string_view required) {
  bool is_complete = required.empty();
  for (const FaultKey* key : KeysOf(kind)) {
    const auto value = key->name == "rank" ? words.Key({"rank", "ranks"}) : words.Key({key->name});
    if (!value) continue;
    if (const absl::Status status = key->parse(*value, planned); !status.ok())
      return words.Error(MessageOf(status));
    if (const char* objection = Objection(key->name, planned.fault)) return words.Error(objection);
    is_complete = is_complete || key->name == required;
  }
  RETURN_IF_ERROR(words.Finish());
  if (is_complete) return absl::OkStatus();
  const std::string name(kind.name);
  return words.Error(name + " needs " + std::string(required) + "=, as in: " + name + " " +
                     std::string(kind.example));
}

Fault Defaults(const KindInfo& kind) {
  PlannedFault planned{.fault = {.kind = kind.kind}};
  Words words = Words::Split(kind.defaults).value();
  ReadKeys(words, kind, planned, "").IgnoreError();
  Fault& fault = planned.fault;
  fault.on_read = fault.Is(KindsOf(FaultKind::kWriteDuringRead, FaultKind::kRemoveBeforeOpen));
  if (kind.kind == FaultKind::kFreeze) fault.code = SIGSTOP;
  if (kind.kind == FaultKind::kKillHost) fault.code = SIGKILL;
  if (kind.kind == FaultKind::kRemoveBeforeOpen) fault.code = ENOENT;
  if (kind.kind == FaultKind::kDiskFull) fault.code = ENOSPC;
  if (kind.kind == FaultKind::kAbortComm) fault.code = kNcclInvalidUsage;
  return fault;
}

absl::Status Parse(PlannedFault& planned) {
  // As `--fault "$(cat FILE)"` may bring one.
  const size_t mark = planned.text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  ASSIGN_OR_RETURN(Words words, Words::Split(WithPlainSpaces(planned.text.substr(mark))));
  ASSIGN_OR_RETURN(const std::string name, words.Next("a kind; `ranktape faults` lists them"));
  std::vector<std::string> names;
  for (const KindInfo& kind : FaultTable()) {
    names.emplace_back(kind.name);
    if (Lower(name) != kind.name) continue;
    Fault& fault = planned.fault = Defaults(kind);
    RETURN_IF_ERROR(ReadKeys(words, kind, planned, kind.required));
    fault.inside = fault.inside || (fault.Is(kDeaths) && fault.byte != Fault::kHalfWay);
    return absl::OkStatus();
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

std::vector<std::string> TextsOf(const Plan& plan) {
  std::vector<std::string> texts;
  for (const PlannedFault& planned : plan) texts.push_back(planned.text);
  return texts;
}

std::string PrintFault(const Fault& fault) {
  const KindInfo& kind = Info(fault.kind);
  Fault plain = Defaults(kind);
  if (fault.every != 0) plain.times = Fault::kAlways;
  plain.inside = fault.Is(kDeaths) && fault.byte != Fault::kHalfWay;
  std::string text(kind.name);
  for (const FaultKey* key : KeysOf(kind)) {
    const std::string value = key->print(fault);
    if (value != key->print(plain) || key->name == kind.required)
      absl::StrAppend(&text, " ", std::string(key->name), "=", value);
  }
  return text;
}

std::string GlobFor(std::string_view path) {
  return absl::StrReplaceAll(std::string(path),
                             {{"*", "[*]"}, {"?", "[?]"}, {"[", "[[]"}, {"\\", "\\\\"}});
}

std::string AssumedReaction(const Fault& fault) {
  if (fault.Is(kMemoryFaults)) {
    constexpr const char* kInWords[] = {"crashes (then=crash)", "skips the step (then=skip-step)",
                                        "tries three more times, and then crashes (then=retry)",
                                        "skips the step and keeps its memory (then=skip-and-hold)"};
    return kInWords[static_cast<int>(fault.then)];
  }
  const FaultKinds errors =
      kCallErrors | kStorageErrors | KindsOf(FaultKind::kInitOom, FaultKind::kRemoveBeforeOpen);
  return fault.Is(errors) ? "crashes" : "";
}

}  // namespace ranktape
