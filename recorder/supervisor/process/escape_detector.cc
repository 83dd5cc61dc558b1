#include "recorder/supervisor/process/escape_detector.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace ranktape {
namespace {

constexpr uint64_t kSurveyPeriod = 100 * kMillisecond;
// A process that is starting or exiting looks unrecorded for a moment, so a state has to last.
constexpr uint64_t kSecondLook = 20 * kMillisecond;
constexpr uint64_t kLongerThanATool = 250 * kMillisecond;
// The recorder starts after a program's own libraries, which may come from a slow file system.
constexpr uint64_t kLongestStart = 120 * kSecond;
constexpr size_t kMaxReported = 8;

}  // namespace

void EscapeDetector::Poll() {
  // While the tape is held up, new rings are not looked for.
  if (Now() < next_survey_ || collector_.is_held_up()) return;
  next_survey_ = Now() + kSurveyPeriod;
  for (const auto& [id, activity] : collector_.activities()) children_.Include(id);
  const std::vector<JobProcess> processes = children_.Survey();
  std::set<int> parents;
  for (const JobProcess& process : processes) parents.insert(process.stat.parent);

  std::map<ProcessId, Watched> earlier = std::exchange(watched_, {});
  for (const JobProcess& process : processes) {
    Watched& watched = watched_[process.id()];
    if (auto node = earlier.extract(process.id())) watched = std::move(node.mapped());
    if (watched.name != process.stat.name) watched = {.name = process.stat.name, .since = Now()};
    watched.has_had_children = watched.has_had_children || parents.contains(process.pid);
    if (!watched.is_settled) Examine(process, watched);
  }
  for (const auto& [id, watched] : earlier) Forget(watched);
}

// None for a process that is exiting.
std::optional<EscapeDetector::State> EscapeDetector::StateOf(const JobProcess& process) const {
  const std::string& folder = collector_.header().ring_folder;
  const bool has_ring = collector_.activities().contains(process.id());
  const absl::StatusOr<std::string> maps = ReadFile(absl::StrCat("/proc/", process.pid, "/maps"));
  // It belongs to another user, or has made itself private.
  if (!maps.ok()) return has_ring ? State::kRecorded : State::kEscaped;
  // The stack comes last, so without it the list is not whole.
  if (!absl::StrContains(*maps, "[stack]")) return std::nullopt;
  if (absl::StrContains(*maps, BaseName(folder) + "/" + kSessionFile)) {
    if (has_ring) return State::kRecorded;
    // In another pid namespace its ring is taken for that of a dead process, and removed.
    return absl::StrContains(*maps, absl::StrCat(kRingSuffix, " (deleted)")) ? State::kEscaped
                                                                             : State::kStarting;
  }
  if (!absl::StrContains(*maps, "/ld-")) return State::kStatic;
  // The loader maps our library before libc.
  const bool was_left_out =
      absl::StrContains(*maps, "/libc") && !absl::StrContains(*maps, "/libranktape_preload");
  return was_left_out || !WasStartedInSession(process.pid, folder) ? State::kEscaped
                                                                   : State::kStarting;
}

void EscapeDetector::Examine(const JobProcess& process, Watched& watched) {
  const std::optional<State> state = StateOf(process);
  if (!state) return;
  if (std::exchange(watched.state, *state) != *state) watched.since = Now();
  const uint64_t lasted = Now() - watched.since;
  if (state == State::kEscaped) next_survey_ = Now() + kSecondLook;
  const bool has_escaped = (state == State::kEscaped && lasted >= kSecondLook) ||
                           (state == State::kStarting && lasted >= kLongestStart);
  watched.is_settled = has_escaped || state == State::kRecorded ||
                       (state == State::kStatic && lasted >= kLongerThanATool);
  if (!has_escaped || reported_.size() >= kMaxReported || !reported_.insert(watched.name).second)
    return;
  collector_.Note({.kind = Kind::kNotice, .flags = kGap},
                  "the process '" + watched.name +
                      "' was not recorded: it runs as another user or in a container, or a static "
                      "program cleared its environment. Run `ranktape record` there instead");
}

void EscapeDetector::Forget(const Watched& watched) {
  if (watched.is_settled && watched.state == State::kStatic && !watched.has_had_children)
    static_program_ = watched.name;
}

void EscapeDetector::Finish() {
  for (const auto& [id, watched] : watched_) Forget(watched);
  if (static_program_.empty() || collector_.moved() != 0) return;
  collector_.Note(
      {.kind = Kind::kNotice, .flags = kGap},
      "the program '" + static_program_ + "' was not recorded: it is linked statically");
}

}  // namespace ranktape
