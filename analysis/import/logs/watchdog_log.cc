// The messages of PyTorch's watchdog for NCCL.

#include <algorithm>

#include "analysis/import/logs/log_text.h"
#include "analysis/import/logs/logs.h"
#include "analysis/import/pytorch_names.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr std::string_view kTimeout = "Watchdog caught collective operation timeout";

class TimeoutReader {
 public:
  explicit TimeoutReader(Evidence& evidence) : evidence_(evidence) {}

  void Read(const LogLine& line) {
    if (Holds(line.text, kTimeout)) ReadTimeout(line);
    const std::string_view place = After(line.text, "[PG ").value_or("");
    const std::optional<uint64_t> in_group = NumberAfter(place, " Rank ");
    const std::optional<Rank> rank = RankOf(line, in_group);
    if (place.empty() || !rank) return;
    const std::string lower = Lower(line.text);
    const auto counter = [&](const std::string& which) {
      const auto newer = NumberAfter(lower, "last " + which + " work: ");
      return newer ? newer : NumberAfter(lower, "last " + which + " nccl work: ");
    };
    const std::optional<uint64_t> issued = counter("enqueued");
    if (!issued) return;
    // "[PG 1 Rank 0]", "[PG 0 (default_pg) Rank 0]" or "[PG ID 0 PG GUID 0(default_pg) Rank 0]"
    const std::string name(Holds(place, "PG GUID ") ? WordAfter(place, "PG GUID ")
                                                    : WordAfter(place, ""));
    const Counter now{*issued, counter("completed").value_or(0)};
    const Counter before = counters_.try_emplace({*rank, name}, now).first->second;
    // A restart counts anew, and old releases number groups within each process.
    const uint64_t member = in_group.value_or(*rank);
    if (now.issued < before.issued ||
        members_.try_emplace({name, member}, *rank).first->second != *rank)
      is_mixed_ = true;
    const auto own = timeouts_.find(*rank);
    if (own != timeouts_.end() && own->second.group.empty() && !Holds(lower, "dump signal") &&
        !Holds(lower, "timeout signal"))
      own->second.group = name;
  }

  void Finish(bool has_calls) {
    if (timeouts_.empty()) return;
    if (is_mixed_) {
      evidence_.gaps.push_back({Caveat::Kind::kMixedWatchdogMessages});
      return;
    }
    evidence_.moment = Evidence::Moment::kStoodStill;
    for (const auto& [rank, timeout] : timeouts_) {
      evidence_.ranks[rank].has_timed_out = true;
      if (!has_calls) AddCall(rank, timeout);
    }
    if (has_calls) return;
    for (const auto& [key, counter] : counters_) {
      RankEvidence& shown = evidence_.ranks[key.first];
      shown.counters[GroupNamed(key.second)] = counter;
      // With calls of its own outstanding, it may be waiting for anybody.
      shown.is_current = shown.is_current || counter.issued == counter.finished;
    }
    evidence_.Note({Caveat::Kind::kOnlyTimedOutCalls});
  }

 private:
  struct Timeout {
    Action call;
    uint64_t number;
    bool is_global;  // Its rank in the group is its rank in the job.
    std::string group;
  };

  static std::optional<Rank> RankOf(const LogLine& line, std::optional<uint64_t> in_group) {
    if (line.rank != kNoRank) return line.rank;
    return in_group && *in_group < kMaxRanks ? std::optional<Rank>(*in_group) : std::nullopt;
  }

  void ReadTimeout(const LogLine& line) {
    const std::string_view before = line.text.substr(0, line.text.find(kTimeout));
    const auto in_group = NumberAfter(before.substr(before.rfind('[') + 1), "Rank ");
    const std::optional<Rank> rank = RankOf(line, in_group);
    const std::optional<uint64_t> number = NumberAfter(line.text, "SeqNum=");
    const Operation operation = ReadCallName(WordAfter(line.text, "OpType=")).operation;
    // A line that a terminal has wrapped may have lost digits.
    if (!rank || number.value_or(0) == 0 || !Holds(line.text, "Timeout(ms)"))
      return evidence_.Skip(Skipped::kIncompleteWatchdogMessages);
    if (operation == Operation::kNone || IsPointToPoint(operation)) {
      evidence_.ranks[*rank].has_timed_out = true;
      return evidence_.Skip(Skipped::kTimeoutsOfMessages);
    }
    const Tensors input{.elements = NumberAfter(line.text, "NumelIn=").value_or(1)};
    const Tensors output{.elements = NumberAfter(line.text, "NumelOut=").value_or(1)};
    const Timeout timeout{MakeCall(operation, input, output, "", 0, evidence_.texts), *number,
                          in_group == static_cast<uint64_t>(*rank)};
    const auto [known, is_new] = timeouts_.try_emplace(*rank, timeout);
    // With no prefix, the same number may be the ranks of two groups.
    if (!is_new && line.rank == kNoRank && known->second.number == *number &&
        std::pair(known->second.call.operation, known->second.call.count()) !=
            std::pair(timeout.call.operation, timeout.call.count()))
      is_mixed_ = true;
  }

  int GroupNamed(const std::string& name) {
    return evidence_.AddGroup({.name = name, .is_default = name == "0"});
  }

  void AddCall(Rank rank, Timeout timeout) {
    if (timeout.group.empty() && !timeout.is_global)
      return evidence_.Skip(Skipped::kTimeoutsInUnnamedGroups);
    timeout.call.group = GroupNamed(timeout.group.empty() ? "0" : timeout.group);
    RankEvidence& shown = evidence_.ranks[rank];
    shown.is_current = true;
    shown.events.push_back({.kind = evidence_.AddKind(timeout.call),
                            .fate = Event::Fate::kUnfinished,
                            .number = timeout.number});
  }

  Evidence& evidence_;
  std::map<Rank, Timeout> timeouts_;  // Each rank's first.
  std::map<std::pair<Rank, std::string>, Counter> counters_;
  std::map<std::pair<std::string, uint64_t>, Rank> members_;
  bool is_mixed_ = false;
};

}  // namespace

bool HasTimeouts(std::string_view text) { return Holds(text, kTimeout); }

void ReadTimeouts(std::string_view text, bool has_calls, Evidence& evidence) {
  if (HasTimeouts(text)) evidence.trouble = Caveat{Caveat::Kind::kUnexplainedTimeout};
  TimeoutReader reader(evidence);
  ForEachLine(text, [&](const LogLine& line) {
    if (Holds(line.text, "Rank ")) reader.Read(line);
  });
  reader.Finish(has_calls);
}

}  // namespace ranktape
