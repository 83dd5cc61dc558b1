#include "replayer/shrink/shrink.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "analysis/report/verdict.h"
#include "base/words.h"
#include "model/model.h"
#include "replayer/replay_plan.h"
#include "replayer/shrink/cuts.h"
#include "replayer/shrink/failure_matcher.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

// In actions that the blocking model runs: some minutes. A count, unlike a deadline, gives one
// result.
constexpr uint64_t kBudget = 400'000'000;
// The first rounds cut each list into at most so many pieces, since tries on a large job are slow.
constexpr size_t kCoarsePieces = 8;
constexpr uint64_t kLeastCapacity = 1 << 10;

// What is removed together. Calls that pair must go together, and no one way of telling which
// those are holds on both sides of the place where the ranks diverge.
enum class Unit : uint8_t {
  kStep,
  kAct,
  kGroup,
  kLine,  // Like actions, on all ranks.
  kSlot,  // The nth call on a channel.
  kSlotFromEnd,
  kLineInStep,  // The nth like action in one step.
  kOne,
};

// For each program and action, the number of its unit, or -1 if it stays.
class Units {
 public:
  Units(const Job& job, Unit unit) : job_(job), unit_(unit) {
    for (size_t p = 0; p < job.programs.size(); ++p) Number(p);
  }

  size_t size() const { return ids_.size(); }
  int Of(size_t program, size_t index) const { return numbers_[program][index]; }

 private:
  using Key = std::array<uint64_t, 6>;

  Key KeyOf(size_t p, const Action& action) const {
    const auto act = static_cast<uint64_t>(action.act);
    if (unit_ == Unit::kAct) return {action.IsFile() ? static_cast<uint64_t>(Act::kOpen) : act};
    const auto group = static_cast<uint64_t>(action.group);
    if (unit_ == Unit::kGroup) return {group};
    if (unit_ == Unit::kLine || unit_ == Unit::kLineInStep)
      return {act, static_cast<uint64_t>(action.operation), action.site, action.Subject()};
    if (!IsPointToPoint(action.operation)) return {group};
    const auto peer = static_cast<uint64_t>(job_.groups[group].members[Index(action.peer)]);
    return action.operation == Operation::kSend ? Key{group, 1, p, peer} : Key{group, 1, peer, p};
  }

  void Number(size_t p) {
    const Actions& actions = job_.programs[p].actions;
    std::vector<int>& numbers = numbers_.emplace_back(actions.size(), -1);
    const bool by_slot = unit_ == Unit::kSlot || unit_ == Unit::kSlotFromEnd;
    absl::flat_hash_map<Key, uint64_t> counts;
    uint64_t step = 0;
    for (size_t n = 0; n < actions.size(); ++n) {
      const size_t i = unit_ == Unit::kSlotFromEnd ? actions.size() - 1 - n : n;
      const Action& action = actions.Peek(i);
      // A group that is used is joined, with an init or without.
      const bool takes_part = unit_ == Unit::kGroup ? action.HasGroup()
                              : by_slot
                                  ? action.act == Act::kCall
                                  : action.act != Act::kInit && action.act != Act::kBatchBegin &&
                                        action.act != Act::kBatchEnd;
      if (!takes_part) continue;
      Key key = unit_ == Unit::kStep  ? Key{step}
                : unit_ == Unit::kOne ? Key{p, i}
                                      : KeyOf(p, action);
      if (unit_ == Unit::kLineInStep) key[4] = step;
      if (by_slot || unit_ == Unit::kLineInStep) {
        const uint64_t nth = counts[key]++;
        key[5] = nth;
      }
      numbers[i] = ids_.try_emplace(key, static_cast<int>(ids_.size())).first->second;
      step += action.act == Act::kStep ? 1 : 0;
    }
  }

  const Job& job_;
  Unit unit_;
  absl::flat_hash_map<Key, int> ids_;
  std::vector<std::vector<int>> numbers_;
};

class Search {
 public:
  Search(Case whole, FailureMatcher matcher,
         const std::function<void(const std::string&)>& progress)
      : matcher_(std::move(matcher)), progress_(progress), best_(std::move(whole)) {}

  absl::StatusOr<Shrunk> Run() && {
    if (!Accept(Case(best_)))
      return CannotRun("the tape's text form does not fail as the tape does");
    SimplifyFaults();
    for (const size_t pieces : {kCoarsePieces, SIZE_MAX}) {
      pieces_ = pieces;
      for (uint64_t before = UINT64_MAX; Size() < before;) {
        before = Size();
        RemoveAll();
      }
    }
    Simplify();
    LowerAmounts();
    RemoveAll();
    // The text is read back with them.
    Accept(Changed([](Action& action) { return action.act != Act::kInit; }));
    result_.ran_out = work_ > kBudget;
    result_.origins = best_.origins;
    return std::move(result_);
  }

 private:
  uint64_t Size() const {
    return CountActions(best_.job) + best_.job.programs.size() + best_.faults.size();
  }

  // What counts is the text, since that is what is saved.
  bool Accept(Case candidate) {
    if (work_ > kBudget) return false;
    work_ += CountActions(candidate.job) + candidate.job.programs.size();
    Plan plan;
    for (const Fault& fault : candidate.faults) plan.push_back({PrintFault(fault), fault});
    const bool has_inits = std::ranges::any_of(candidate.job.programs, [](const Program& program) {
      return program.actions.Any(AnyOf(Act::kInit));
    });
    if (has_inits && !matcher_.Match(candidate, plan)) return false;
    std::string text = PrintText(candidate.job);
    absl::StatusOr<Job> read = ParseText(text, "");
    if (!read.ok()) return false;
    candidate.job = *std::move(read);
    std::optional<Verdict> verdict = matcher_.Match(candidate, plan);
    if (!verdict) return false;

    best_ = std::move(candidate);
    result_ = {.tape = std::move(text), .verdict = *std::move(verdict)};
    for (const PlannedFault& fault : plan) result_.faults.push_back(fault.text);
    return true;
  }

  // Offers `remove` ever shorter runs of a list, which `count` measures anew after each success.
  template <typename Count, typename Remove>
  void Bisect(Count count, Remove remove) {
    size_t size = count();
    const uint64_t before = Size();
    for (size_t length = size; length > 0 && work_ <= kBudget;
         length = length == 1 ? 0 : (length + 1) / 2) {
      if (size / length > pieces_) break;
      for (size_t end = size; end > 0 && work_ <= kBudget;) {
        const size_t first = end - std::min(end, length);
        const uint64_t was = Size();
        if (remove(first, end) && Size() < was) size = count();
        end = std::min(first, size);
      }
    }
    if (progress_ && Size() < before) progress_(DescribeSize(best_.job, best_.faults.size()));
  }

  void RemoveAll() {
    Bisect([&] { return best_.faults.size(); },
           [&](size_t first, size_t end) {
             Case fewer = best_;
             fewer.faults.erase(fewer.faults.begin() + first, fewer.faults.begin() + end);
             return Accept(std::move(fewer));
           });
    RemoveRanks();
    Bisect([&] { return best_.job.programs.size() - best_.job.ranks; },
           [&](size_t first, size_t end) {
             Case fewer = best_;
             const auto helpers = fewer.job.programs.begin() + fewer.job.ranks;
             fewer.job.programs.erase(helpers + first, helpers + end);
             return Accept(std::move(fewer));
           });
    LowerCapacities();
    for (size_t i = 0; i < best_.faults.size(); ++i) {
      Case sooner = best_;
      if (std::exchange(sooner.faults[i].nth, 0) != 0) Accept(std::move(sooner));
    }
    for (int unit = 0; unit <= static_cast<int>(Unit::kOne); ++unit)
      RemoveActions(static_cast<Unit>(unit));
  }

  void RemoveRanks() {
    Bisect([&] { return best_.origins.size(); },
           [&](size_t first, size_t end) {
             std::vector<bool> kept(best_.job.ranks, true);
             std::fill(kept.begin() + first, kept.begin() + end, false);
             const std::vector<Rank>& culprits = result_.verdict.culprits;
             const auto stays = [&](Rank rank) -> bool { return kept[rank]; };
             if (!culprits.empty() && std::ranges::none_of(culprits, stays))
               kept[culprits[0]] = true;
             const auto count = std::count(kept.begin(), kept.end(), true);
             if (count == 0 || count == best_.job.ranks) return false;
             if (Accept(KeepRanks(best_, kept, Orphans::kDropped))) return true;
             const auto sends = [](const Program& program) {
               return program.actions.Any(kSendCalls);
             };
             return std::ranges::any_of(best_.job.programs, sends) &&
                    (Accept(KeepRanks(best_, kept, Orphans::kBridged)) ||
                     Accept(KeepRanks(best_, kept, Orphans::kWrapped)));
           });
  }

  void RemoveActions(Unit unit) {
    std::optional<Units> units;
    Bisect([&] { return units.emplace(best_.job, unit).size(); },
           [&](size_t first, size_t end) {
             Case fewer = KeepActions(best_, [&](size_t program, size_t index) {
               const int id = units->Of(program, index);
               return id < static_cast<int>(first) || id >= static_cast<int>(end);
             });
             if (!Accept(std::move(fewer))) return false;
             // Reading the text back may have restored an action, or moved one.
             units.emplace(best_.job, unit);
             return true;
           });
  }

  // `change` returns whether the action stays. It must not remove what a fault counts.
  Case Changed(const std::function<bool(Action&)>& change) const {
    Case changed = best_;
    for (Program& program : changed.job.programs) program.actions.Filter(0, change);
    return changed;
  }

  void Simplify() {
    for (TextId Action::*field : {&Action::stream, &Action::thread, &Action::turn}) {
      Accept(Changed([&](Action& action) {
        action.*field = 0;
        return field != &Action::stream || action.act != Act::kStream;
      }));
    }
  }

  // Which of a host's other ranks a kill still finds alive is a race, and one death usually does.
  void SimplifyFaults() {
    for (size_t i = 0; i < best_.faults.size(); ++i) {
      if (best_.faults[i].kind != FaultKind::kKillHost) continue;
      Case plain = best_;
      plain.faults[i].kind = FaultKind::kKill;
      plain.faults[i].per_host = 0;
      Accept(std::move(plain));
    }
  }

  // With less room, it takes fewer allocations to fill it.
  void LowerCapacities() {
    if (Case plain = best_; std::exchange(plain.job.capacity, 0) != 0) Accept(std::move(plain));
    const auto lower = [&](const std::function<uint64_t&(Case&)>& capacity) {
      for (bool is_lower = true; is_lower && capacity(best_) / 2 >= kLeastCapacity;) {
        Case tighter = best_;
        capacity(tighter) /= 2;
        is_lower = Accept(std::move(tighter));
      }
    };
    lower([](Case& own) -> uint64_t& { return own.job.capacity; });
    for (size_t i = 0; i < best_.faults.size(); ++i) {
      lower([&](Case& own) -> uint64_t& {
        Fault& fault = own.faults[i];
        return fault.kind == FaultKind::kCapacity ? fault.size : fault.capacity;
      });
    }
  }

  // Equal sizes stay equal, since calls have to agree.
  void LowerAmounts() {
    const auto kind_of = [](const Action& action) {
      const bool has_size = action.act == Act::kCall || action.act == Act::kAlloc ||
                            action.act == Act::kRead || action.act == Act::kWrite;
      return std::pair(action.act, has_size ? action.Quantity() : 0);
    };
    std::set<std::pair<Act, uint64_t>> kinds;
    for (const Program& program : best_.job.programs) {
      for (const Action& action : program.actions) kinds.insert(kind_of(action));
    }
    for (std::pair<Act, uint64_t> kind : kinds) {
      const auto lower_to = [&](uint64_t amount) {
        const auto lower = [&](Action& action) {
          if (kind_of(action) != kind) return true;
          action.act == Act::kCall ? action.set_count(amount).set_shape(0)
                                   : action.set_bytes(amount);
          return true;
        };
        if (amount >= kind.second || !Accept(Changed(lower))) return false;
        kind.second = amount;
        return true;
      };
      // A write is held half-way, so it keeps a half.
      const uint64_t least = kind.first == Act::kCall ? 1 : 64;
      if (lower_to(least) || lower_to(2 * least) || lower_to(3 * least)) continue;
      while (kind.second / 2 >= least && lower_to(kind.second / 2)) {
      }
    }
  }

  const FailureMatcher matcher_;
  const std::function<void(const std::string&)>& progress_;
  Case best_;
  Shrunk result_;
  size_t pieces_ = kCoarsePieces;
  uint64_t work_ = 0;
};

}  // namespace

std::string DescribeSize(const Job& job, size_t faults) {
  return Counted(job.ranks, "rank") + ", " + Counted(CountActions(job), "action") + ", " +
         Counted(faults, "fault");
}

absl::StatusOr<Shrunk> Shrink(const Job& job, const Plan& given,
                              const std::function<void(const std::string&)>& progress) {
  ASSIGN_OR_RETURN(const Plan plan, FitPlan(given, job));
  const ModelRun run = RunModel(job, plan);
  Verdict failure = VerdictOf(run.history);
  Case whole{job, {}, std::vector<Rank>(job.ranks)};
  std::iota(whole.origins.begin(), whole.origins.end(), 0);
  for (size_t i = 0; i < plan.size(); ++i) {
    if (!failure.faults[i].fired)
      return CannotRun("the fault \"" + plan[i].text + "\" never fires");
    Fault& fault = whole.faults.emplace_back(plan[i].fault);
    // Which rank gets there first would change as ranks are removed.
    if (fault.PicksRank()) fault.SetRank(run.firings[i].rank);
  }
  if (failure.outcome == Outcome::kOk)
    return CannotRun(
        "the tape passes, so there is no failure to shrink; --fault can bring one about");
  if (failure.cause == Cause::kUnknown)
    return CannotRun("the tape shows no cause that could be kept: " + failure.summary);
  return Search(std::move(whole), FailureMatcher(job, run.history, std::move(failure)), progress)
      .Run();
}

}  // namespace ranktape
