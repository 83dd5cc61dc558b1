#include "analysis/diagnosis/calls/branches.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

using Lines = std::vector<const Action*>;

constexpr size_t kMaxActionsOfStep = 1 << 16;
// So many earlier steps say which lines are routine, and which belong to a rank's role.
constexpr uint64_t kStepsCompared = 32;

bool MarksLine(const Action& action) {
  return action.site != 0 &&
         (action.act == Act::kCall || (action.act == Act::kAlloc && !action.Has(kSegment)));
}

// The index of the first action that has this many steps before it, or the program's size.
size_t StartOfStep(const Actions& actions, uint64_t steps) {
  size_t low = 0;
  for (size_t high = actions.size(); low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (actions.CountsBefore(middle).steps < steps) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// What two ranks' earlier steps say about their lines.
struct Habits {
  std::set<TextId> roles;             // One rank ran it in a step in which the other did not.
  std::map<TextId, uint64_t> shared;  // In how many steps both ran it.
  uint64_t steps = 0;

  // The first step may differ, since it holds the set-up and begins where the loop does.
  bool IsRoutine(TextId site) const {
    const auto found = shared.find(site);
    return found != shared.end() && found->second + (steps > 2 ? 1 : 0) >= steps;
  }
};

Habits HabitsBefore(const Job& job, Position a, Position b, uint64_t step) {
  Habits habits{.steps = std::min(step, kStepsCompared)};
  for (uint64_t earlier = step - habits.steps; earlier < step; ++earlier) {
    std::map<TextId, int> ranks;
    for (const Position end : {a, b}) {
      for (const Action* line : LinesOfStep(job, end, earlier)) ++ranks[line->site];
    }
    for (const auto& [site, count] : ranks) {
      if (count == 2) ++habits.shared[site];
      if (count == 1) habits.roles.insert(site);
    }
  }
  return habits;
}

// One rank's lines in the step that is compared.
struct Trace {
  Lines lines;
  bool has_finished = false;  // It has gone on to the next step.
  TextId call_site = 0;       // Of the call that it ended in.
};

Trace TraceOf(const Job& job, Position end, uint64_t step) {
  const Actions& actions = job.programs[end.program].actions;
  return {LinesOfStep(job, end, step), CountsBefore(job, end).steps > step,
          end.action < actions.size() ? actions.Peek(end.action).site : 0};
}

// Calls `visit` with the first line of each run of lines that `own` has and `other` has passed by,
// and with the number of common lines before it. The other rank may not have got as far yet, so it
// must have run a later line of `own`, or have finished the step. Where a framework makes all calls
// from one line, that order is unknown, and any line that is not routine counts.
template <typename Visit>
void ForEachDetour(const Trace& own, const Trace& other, const Habits& habits, Visit visit) {
  std::set<TextId> theirs;
  for (const Action* line : other.lines) theirs.insert(line->site);
  const auto is_common = [&](const Action* line) { return theirs.contains(line->site); };
  const auto all_common = std::ranges::count_if(own.lines, is_common);
  std::ptrdiff_t common = 0;
  bool is_inside = false;
  for (const Action* line : own.lines) {
    if (is_common(line)) ++common, is_inside = false;
    if (is_common(line) || is_inside || habits.roles.contains(line->site)) continue;
    const bool is_passed = common < all_common || other.has_finished ||
                           (own.call_site == other.call_site && !habits.IsRoutine(line->site));
    is_inside = is_passed && visit(line, common);
  }
}

// The allocations and calls of each finished step.
std::vector<std::vector<size_t>> MarksByStep(const Actions& actions) {
  std::vector<std::vector<size_t>> steps(1);
  for (const size_t index : actions.Find(AnyOf(Act::kAlloc, Act::kCall, Act::kStep))) {
    if (actions.Peek(index).act == Act::kStep) steps.emplace_back();
    if (MarksLine(actions.Peek(index))) steps.back().push_back(index);
  }
  steps.pop_back();
  return steps;
}

// A step's lines in order, as the first action of each run from one line.
std::vector<size_t> Runs(const Actions& actions, std::vector<size_t> marks) {
  const auto is_same = [&](size_t a, size_t b) {
    return actions.Peek(a).site == actions.Peek(b).site;
  };
  marks.erase(std::unique(marks.begin(), marks.end(), is_same), marks.end());
  return marks;
}

// Whether `own` is `other` with one line's allocations made twice over.
bool RepeatsOneLine(const Actions& own_actions, const std::vector<size_t>& own,
                    const Actions& other_actions, const std::vector<size_t>& other) {
  std::map<TextId, std::pair<size_t, size_t>> counts;
  for (const size_t index : own) ++counts[own_actions.Peek(index).site].first;
  for (const size_t index : other) ++counts[other_actions.Peek(index).site].second;
  std::erase_if(counts, [](const auto& line) { return line.second.first == line.second.second; });
  return counts.size() == 1 && counts.begin()->second.first == 2 * counts.begin()->second.second;
}

}  // namespace

std::vector<const Action*> LinesOfStep(const Job& job, Position end, uint64_t steps) {
  const Actions& actions = job.programs[end.program].actions;
  const size_t last = std::min(StartOfStep(actions, steps + 1), end.action + 1);
  const size_t first =
      std::max(StartOfStep(actions, steps), last - std::min(last, kMaxActionsOfStep));
  Lines lines;
  std::set<TextId> seen;
  for (size_t i = first; i < last; ++i) {
    const Action& action = actions.Peek(i);
    if (MarksLine(action) && seen.insert(action.site).second) lines.push_back(&action);
  }
  return lines;
}

bool HasLine(std::span<const Action* const> lines, TextId site) {
  return std::ranges::any_of(lines, [&](const Action* line) { return line->site == site; });
}

std::optional<Branch> FindBranch(const Job& job, Position odd, std::span<const Position> usual) {
  const uint64_t own_steps = CountsBefore(job, odd).steps;
  const uint64_t usual_steps = CountsBefore(job, usual[0]).steps;
  const uint64_t step = std::min(own_steps, usual_steps);
  if (std::max(own_steps, usual_steps) > step + 1) return std::nullopt;
  const Habits habits = HabitsBefore(job, odd, usual[0], step);
  const Trace own = TraceOf(job, odd, step);
  std::vector<Trace> peers;
  for (const Position peer : usual) peers.push_back(TraceOf(job, peer, step));

  std::optional<Branch> best;
  std::ptrdiff_t best_place = 0;
  const auto offer = [&](bool odd_ran_it) {
    return [&, odd_ran_it](const Action* line, std::ptrdiff_t place) {
      const auto differs = [&](const Trace& peer) {
        return HasLine(peer.lines, line->site) == odd_ran_it;
      };
      if (std::ranges::any_of(peers, differs)) return false;
      const bool is_routine = habits.IsRoutine(line->site);
      if (!best || (!best->is_routine && (is_routine || place >= best_place)))
        best = {line, odd_ran_it, is_routine, step}, best_place = place;
      return true;
    };
  };
  ForEachDetour(peers[0], own, habits, offer(false));
  ForEachDetour(own, peers[0], habits, offer(true));
  return best;
}

std::optional<Restart> FindRestart(const Job& job, Rank ahead, Rank behind) {
  const Actions& own = job.programs[ahead].actions;
  const Actions& other = job.programs[behind].actions;
  // An error is the better explanation, and what is left out has no steps to compare.
  if (!DeviceErrors(job.programs[ahead]).empty() || own.Any(AnyOf(Act::kOmittedSteps)) ||
      other.Any(AnyOf(Act::kOmittedSteps)))
    return std::nullopt;
  const std::vector<std::vector<size_t>> own_steps = MarksByStep(own);
  const std::vector<std::vector<size_t>> other_steps = MarksByStep(other);
  const size_t steps = std::min(own_steps.size(), other_steps.size());
  std::optional<Restart> first;
  size_t unlike = 0;
  for (size_t step = 0; step < steps; ++step) {
    // Only the lines that both ran count, since a rank may have work of its own.
    std::vector<size_t> a = own_steps[step];
    std::vector<size_t> b = other_steps[step];
    std::set<TextId> a_sites;
    std::set<TextId> b_sites;
    for (const size_t index : a) a_sites.insert(own.Peek(index).site);
    for (const size_t index : b) b_sites.insert(other.Peek(index).site);
    std::erase_if(a, [&](size_t index) { return !b_sites.contains(own.Peek(index).site); });
    std::erase_if(b, [&](size_t index) { return !a_sites.contains(other.Peek(index).site); });
    // A batch that is dropped after its first line shows only in how often that line allocates.
    if (!RepeatsOneLine(own, a, other, b)) {
      a = Runs(own, std::move(a));
      b = Runs(other, std::move(b));
    }
    if (a.size() == b.size()) continue;
    if (a.size() < b.size()) return std::nullopt;
    ++unlike;
    const auto [back, next] = std::ranges::mismatch(
        a, b, [&](size_t x, size_t y) { return own.Peek(x).site == other.Peek(y).site; });
    if (first || back == a.begin() || next == b.end()) continue;
    const TextId again = own.Peek(*back).site;
    const auto is_same = [&](size_t index) { return own.Peek(index).site == again; };
    if (own.Peek(*back).act == Act::kCall || std::none_of(a.begin(), back, is_same)) continue;
    const auto call = std::ranges::find_if(other_steps[step], [&, from = *next](size_t index) {
      return index >= from && other.Peek(index).act == Act::kCall;
    });
    if (call == other_steps[step].end()) continue;
    first = {{static_cast<size_t>(ahead), *back},
             step,
             own.Peek(back[-1]).site,
             other.Peek(*next).site,
             &other.Peek(*call)};
  }
  return unlike == 1 || 2 * unlike <= steps ? first : std::nullopt;
}

}  // namespace ranktape
