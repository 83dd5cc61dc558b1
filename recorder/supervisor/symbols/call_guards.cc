#include "recorder/supervisor/symbols/call_guards.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

// These bound the work for a job that generates code as it runs.
constexpr size_t kMaxGuardedStacks = 4096;
constexpr size_t kMaxSourceFiles = 256;

// A condition may name the rank, or plainly be the same on all ranks: a setting, a check that the
// job is distributed, or a period such as `step % 100 == 0`. Any other may depend on a rank's data.
Flags KindOfCondition(std::string_view line) {
  const std::string code = absl::AsciiStrToLower(std::string(line.substr(0, line.find('#'))));
  const auto has_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](auto name) { return code.find(name) != code.npos; });
  };
  if (has_any({"rank", "master", "is_main", "global_zero", "process_zero", "process_index"}))
    return kByRank;
  return has_any({"args.", "cfg", "config", "distributed", "ddp", "is_initialized", "is_available",
                  "world", "%", "else"})
             ? 0
             : kConditional;
}

std::vector<SourcePlace> UsersPlaces(const std::vector<std::string>& frames) {
  std::vector<SourcePlace> places;
  for (const std::string& inlined : frames) {
    for (const std::string& frame : std::vector<std::string>(absl::StrSplit(inlined, '\n'))) {
      if (IsUsersFrame(frame)) places.push_back(ParseSourcePlace(frame));
    }
  }
  std::reverse(places.begin(), places.end());
  return places;
}

}  // namespace

std::vector<SourceFile::Guard> CallGuards::GuardsOf(const SourcePlace& place) {
  if (place.line == 0 || (files_.size() == kMaxSourceFiles && !files_.contains(place.path)))
    return {};
  return files_.try_emplace(place.path, place.path).first->second.GuardsOf(place.line);
}

// A condition that the call before had to pass too does not set this one apart.
Flags CallGuards::ConditionsOf(const Places& before, const Places& call) {
  std::set<std::pair<std::string, size_t>> passed;
  for (const SourcePlace& place : before) {
    for (const SourceFile::Guard guard : GuardsOf(place)) passed.emplace(place.path, guard.line);
  }
  Flags flags = 0;
  for (const SourcePlace& place : call) {
    for (const SourceFile::Guard guard : GuardsOf(place)) {
      if (!guard.is_loop && !passed.contains({place.path, guard.line}))
        flags |= KindOfCondition(files_.at(place.path).Line(guard.line));
    }
  }
  return (flags & kByRank) != 0 ? kByRank : flags;
}

// Whether `call` lies in or past the innermost loop around `before`. 0 if no such loop is found.
Flags CallGuards::PlaceInLoop(const Places& before, const Places& call) {
  const auto is_same = [](const SourcePlace& a, const SourcePlace& b) {
    return a.line == b.line && a.path == b.path;
  };
  const size_t parts = std::ranges::mismatch(before, call, is_same).in1 - before.begin();
  for (size_t frame = before.size(); frame-- > 0;) {
    const std::vector<SourceFile::Guard> guards = GuardsOf(before[frame]);
    const auto loop = std::ranges::find(guards, true, &SourceFile::Guard::is_loop);
    if (loop == guards.end()) continue;
    if (frame != parts) return frame < parts ? kInLoop : kPastLoop;
    if (frame == call.size() || call[frame].path != before[frame].path) return 0;
    const std::vector<SourceFile::Guard> own = GuardsOf(call[frame]);
    return std::ranges::count(own, loop->line, &SourceFile::Guard::line) > 0 ? kInLoop : kPastLoop;
  }
  return 0;
}

void CallGuards::Mark(Chunk& chunk, const Window& window, Seen& seen) {
  for (Record& record : chunk.records) {
    if (record.kind != Kind::kCall || seen.repeats.size() == kMaxGuardedStacks) continue;
    const uint32_t before = std::exchange(seen.latest, record.stack);
    const auto [entry, is_new] = seen.repeats.try_emplace(record.stack, false);
    entry->second = !is_new;
    if (!is_new) continue;
    const Places call = UsersPlaces(window.Frames(chunk.process, record.stack));
    const Places previous = UsersPlaces(window.Frames(chunk.process, before));
    // The first call has nothing to be set apart from, and would pass every condition of the
    // set-up.
    record.flags |= ConditionsOf(previous, call) & (before != 0 ? kGuardFlags : kByRank);
    if (before != 0 && seen.repeats.at(before)) record.flags |= PlaceInLoop(previous, call);
    // That is where a barrier is taken to be anyway.
    if (record.outer == Operation::kBarrier) record.flags &= ~kPastLoop;
  }
}

}  // namespace ranktape
