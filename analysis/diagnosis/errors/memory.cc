#include "analysis/diagnosis/errors/memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

constexpr size_t kMaxHolders = 5;
// So many steps in a row must each have ended with more.
constexpr size_t kGrowingSteps = 3;
// A context and NCCL's buffers are not on the tape, and take up to a tenth of a device.
constexpr uint64_t kUnseenDivisor = 10;
// A rank with under a hundredth of what another has put on someone else's GPU is not to blame.
constexpr uint64_t kNegligibleDivisor = 100;

// What one rank has on one device.
class Holdings {
 public:
  // Up to the action at `end`, and up to `time`.
  Holdings(const Job& job, Rank rank, Rank device, size_t end, uint64_t time) : rank_(rank) {
    const Actions& actions = job.programs[rank].actions;
    const std::vector<size_t> indices = actions.Find(AnyOf(Act::kAlloc, Act::kFree, Act::kStep));
    has_tensors_ = std::any_of(indices.begin(), indices.end(),
                               [&](size_t index) { return actions.Peek(index).Has(kTensor); });
    for (const size_t index : indices) {
      const Action& action = actions.Peek(index);
      if (index >= end || actions[index].start > time) break;
      if (action.act == Act::kStep) EndStep();
      if (action.act == Act::kStep || action.Failed() || DeviceOf(rank, action) != device) continue;
      action.act == Act::kAlloc ? Allocate(action, index) : Free(action);
      if (action.act == Act::kAlloc && Taken() >= peak_.first) peak_ = {Taken(), index + 1};
    }
  }

  uint64_t Live() const { return blocks_ + tensors_; }
  uint64_t Cached() const { return segments_ - std::min(segments_, tensors_); }
  uint64_t Taken() const { return Live() + Cached(); }
  // The end up to which it has most.
  size_t PeakEnd() const { return peak_.second; }

  struct Holder {
    Memory::Holder holder;
    Position first;
    uint64_t recent = 0;  // Of its bytes, those that were left behind by the steps that grew.
  };
  std::vector<Holder> BySite(const Job& job) const {
    std::map<TextId, Holder> sites;
    for (const auto& [name, stack] : live_) {
      for (const Block& block : stack) {
        if (IsSegment(*block.action)) continue;
        Holder& own =
            sites
                .try_emplace(block.action->site, Holder{{job.texts[block.action->site], rank_},
                                                        {static_cast<size_t>(rank_), block.index}})
                .first->second;
        own.holder.bytes += block.action->bytes();
        ++own.holder.count;
        own.first.action = std::min(own.first.action, block.index);
        if (block.step + growing_steps_ >= steps_ && block.step < steps_)
          own.recent += block.action->bytes();
      }
    }
    std::vector<Holder> holders;
    holders.reserve(sites.size());
    for (const auto& [site, holder] : sites) holders.push_back(holder);
    return holders;
  }

  // How many of the latest steps each ended with more than the one before, and by how much in all.
  size_t growing_steps() const { return growing_steps_; }
  uint64_t growth() const { return growth_; }

 private:
  struct Block {
    const Action* action;
    size_t index;
    size_t step;
  };

  // Where the tape has no tensors, all of a segment counts as live.
  bool IsSegment(const Action& action) const { return has_tensors_ && action.Has(kSegment); }
  uint64_t& TotalOf(const Action& action) {
    return action.Has(kTensor) ? tensors_ : IsSegment(action) ? segments_ : blocks_;
  }
  void Allocate(const Action& action, size_t index) {
    live_[action.allocation()].push_back({&action, index, steps_});
    TotalOf(action) += action.bytes();
  }
  void Free(const Action& action) {
    std::vector<Block>& stack = live_[action.allocation()];
    if (stack.empty()) return;
    TotalOf(*stack.back().action) -= stack.back().action->bytes();
    stack.pop_back();
  }
  void EndStep() {
    const uint64_t before = std::exchange(at_last_step_, Live());
    const bool grew = steps_++ > 0 && Live() > before;
    growing_steps_ = grew ? growing_steps_ + 1 : 0;
    growth_ = grew ? growth_ + Live() - before : 0;
  }

  Rank rank_;
  bool has_tensors_ = false;
  std::map<TextId, std::vector<Block>> live_;
  uint64_t blocks_ = 0;
  uint64_t tensors_ = 0;
  uint64_t segments_ = 0;
  std::pair<uint64_t, size_t> peak_;
  size_t steps_ = 0;
  uint64_t at_last_step_ = 0;
  size_t growing_steps_ = 0;
  uint64_t growth_ = 0;
};

class MemoryCheck {
 public:
  MemoryCheck(const History& history, Finding& finding)
      : history_(history),
        job_(history.job),
        finding_(finding),
        where_(finding.where),
        failed_(job_.programs[where_.program].actions[where_.action]),
        device_(DeviceOf(where_.program, failed_)),
        owner_(HoldingsOf(device_)) {}

  Memory Run() && {
    memory_ = {.device = device_,
               .request = failed_.bytes(),
               .capacity = job_.capacity,
               .live = owner_.Live(),
               .cached = owner_.Cached()};
    holders_ = owner_.BySite(job_);
    std::vector<std::pair<Rank, uint64_t>> taken;
    uint64_t most = 0;
    for (Rank rank = 0; rank < job_.ranks; ++rank) {
      if (rank == device_ || !job_.programs[rank].actions.Any(kActsElsewhere)) continue;
      const Holdings other = HoldingsOf(rank);
      memory_.others += other.Taken();
      const bool failed_here = WasRefused(rank);
      taken.emplace_back(rank, failed_here ? kMaxBytes : other.Taken());
      most = std::max(most, other.Taken());
      for (const Holdings::Holder& holder : other.BySite(job_)) holders_.push_back(holder);
    }
    for (const auto& [rank, bytes] : taken) {
      if (bytes > most / kNegligibleDivisor) other_ranks_.push_back(rank);
    }
    std::stable_sort(holders_.begin(), holders_.end(), [](const auto& a, const auto& b) {
      return std::tie(b.holder.bytes, a.holder.rank, a.holder.site) <
             std::tie(a.holder.bytes, b.holder.rank, b.holder.site);
    });
    for (size_t i = 0; i < std::min(holders_.size(), kMaxHolders); ++i)
      memory_.holders.push_back(holders_[i].holder);
    Classify();
    return std::move(memory_);
  }

 private:
  bool WasRefused(Rank rank) const {
    const Program& program = job_.programs[rank];
    return std::ranges::any_of(DeviceErrors(program), [&](size_t index) {
      return program.actions.Peek(index).device == device_;
    });
  }

  // A replay's clock does not say what another rank had at the time, so there its most counts.
  Holdings HoldingsOf(Rank rank) const {
    if (static_cast<size_t>(rank) == where_.program)
      return {job_, rank, device_, where_.action, kNever};
    if (!history_.reenacted) return {job_, rank, device_, SIZE_MAX, failed_.start};
    return {job_, rank, device_, Holdings(job_, rank, device_, SIZE_MAX, kNever).PeakEnd(), kNever};
  }

  void Conclude(const char* kind, const Fact& reason) {
    memory_.kind = kind;
    finding_.chain.insert(finding_.chain.begin() + 1, reason);
  }

  void Classify() {
    const Memory& m = memory_;
    if (WasInjected(job_.programs[where_.program], where_.action)) {
      memory_.kind = "injected";
      return;
    }
    const uint64_t own_request = failed_.device == kNoRank ? m.request : 0;
    const uint64_t wanted = m.live + m.cached + m.others + m.request;
    const uint64_t room = m.capacity - m.capacity / kUnseenDivisor;
    const bool is_full = m.capacity == 0 || wanted > room;
    // What the device would have to have: where the tape shows less, the rest is unseen.
    const uint64_t limit = m.capacity == 0 ? wanted - 1 : std::min(m.capacity, wanted - 1);
    memory_.kind = "unknown";
    if (!is_full) return;
    if (!other_ranks_.empty() && m.live + own_request <= limit &&
        wanted - m.live - m.cached - own_request >= wanted / kUnseenDivisor / 2) {
      BlameOtherRanks();
    } else if (m.cached >= m.request / 2 && m.cached > 0 &&
               m.live + m.others + m.request <= (m.capacity != 0 ? m.capacity : limit)) {
      Conclude("fragmentation", fact::MemoryFragmented{m.live, m.cached});
    } else if (owner_.growing_steps() >= kGrowingSteps && wanted - owner_.growth() <= limit &&
               owner_.growth() >= wanted / kUnseenDivisor / 2) {
      const auto most = std::ranges::max_element(holders_, {}, &Holdings::Holder::recent);
      Conclude("growth",
               fact::MemoryGrew{owner_.growth() / owner_.growing_steps(), owner_.growing_steps(),
                                most == holders_.end() ? "" : most->holder.site});
    } else if (m.capacity != 0) {
      Conclude("exhaustion", fact::DeviceFull{m.request, m.live, m.capacity});
    }
  }

  void BlameOtherRanks() {
    const auto largest =
        std::find_if(holders_.begin(), holders_.end(),
                     [&](const Holdings::Holder& holder) { return holder.holder.rank != device_; });
    const Finding other = FindingAt(job_, largest != holders_.end() ? largest->first : where_,
                                    Cause::kOom, Basis::kInferred);
    memory_.kind = "other-rank";
    const uint64_t bytes = memory_.others + (failed_.device == kNoRank ? 0 : memory_.request);
    finding_.chain.insert(finding_.chain.begin(),
                          fact::OthersFilledDevice{other_ranks_, bytes, device_, other.site});
    if (finding_.basis == Basis::kObserved) finding_.basis = other.basis;
    finding_.culprits = other_ranks_;
    finding_.are_alike = false;
    finding_.where = other.where;
    finding_.site = other.site;
    finding_.stack = other.stack;
  }

  const History& history_;
  const Job& job_;
  Finding& finding_;
  Position where_;
  Action failed_;
  Rank device_;
  Holdings owner_;
  Memory memory_;
  std::vector<Holdings::Holder> holders_;
  std::vector<Rank> other_ranks_;
};

}  // namespace

Memory ExplainMemory(const History& history, Finding& finding) {
  return MemoryCheck(history, finding).Run();
}

}  // namespace ranktape
