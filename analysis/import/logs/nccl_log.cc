// NCCL_DEBUG's messages, from 2.4 on. They are found by their prefix, wherever lines begin and end.
// `opCount` is no sequence number, and `[n]` no rank: calls are counted by communicator, and a
// communicator's pointer is traced to the line that set it up.

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "analysis/import/logs/log_text.h"
#include "analysis/import/logs/logs.h"
#include "base/limits.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr std::string_view kInfo = " NCCL INFO ";
constexpr std::string_view kWarning = " NCCL WARN ";
constexpr std::string_view kCall = ": opCount ";
constexpr size_t kLongestPrefix = 256;
constexpr size_t kLongestMessage = 512;
constexpr size_t kMaxWarnings = 3;

struct Message {
  std::string_view host;  // Perhaps with the end of another message before it.
  std::string_view pid;
  std::string_view body;
};

template <typename IsPart>
std::string_view TakeLast(std::string_view& text, IsPart is_part) {
  size_t start = text.size();
  while (start > 0 && is_part(text[start - 1])) --start;
  const std::string_view part = text.substr(start);
  text.remove_suffix(part.size());
  return part;
}

// Reads "host:pid:tid [dev]" backwards from its end.
bool ReadPrefix(std::string_view text, Message& message) {
  const auto take = [&](std::string_view end) {
    const bool has_it = text.ends_with(end);
    if (has_it) text.remove_suffix(end.size());
    return has_it;
  };
  const auto digits = [&] { return TakeLast(text, [](char c) { return c >= '0' && c <= '9'; }); };
  if (!take("]") || digits().empty() || !(take(" [") || take(" [-")) || digits().empty() ||
      !take(":"))
    return false;
  message.pid = digits();
  if (message.pid.empty() || !take(":")) return false;
  message.host = TakeLast(
      text, [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; });
  // Where line breaks were lost, this much of the message before it is sure.
  for (const std::string_view ending : {"COMPLETE", "START"}) {
    if (message.host.starts_with(ending)) message.host.remove_prefix(ending.size());
  }
  return !message.host.empty();
}

std::vector<Message> FindMessages(std::string_view text) {
  std::vector<Message> messages;
  for (size_t at = text.find(kInfo); at != text.npos;) {
    const size_t next = text.find(kInfo, at + 1);
    Message message;
    const size_t begin = at - std::min(at, kLongestPrefix);
    const std::string_view rest = text.substr(at, std::min(next - at, kLongestMessage));
    message.body = rest.substr(0, rest.find('\n')).substr(std::min(kInfo.size(), rest.size()));
    if (ReadPrefix(text.substr(begin, at - begin), message)) messages.push_back(message);
    at = next;
  }
  return messages;
}

// As people, Ray and the journal do.
bool MarksACut(std::string_view text) {
  bool is_cut = Holds(text, "x across cluster]");
  ForEachLine(text, [&](const LogLine& line) {
    if (Holds(line.text, " NCCL ")) return;
    const bool is_dots = (Holds(line.text, "...") || Holds(line.text, "\u2026")) &&
                         std::ranges::none_of(line.text, absl::ascii_isalnum);
    is_cut = is_cut || is_dots || HasWord(line.text, {"snip", "snipped"}) ||
             (HasWord(line.text, {"omitted", "truncated", "suppressed", "skipped", "dropped"}) &&
              HasWord(line.text, {"lines", "line", "messages", "output", "log"}));
  });
  return is_cut;
}

class LogReader {
 public:
  LogReader(std::string_view text, Evidence& evidence)
      : text_(text), evidence_(evidence), messages_(FindMessages(text)) {
    for (const Message& message : messages_) hosts_[message.pid].insert(message.host);
  }

  bool Run() {
    for (const Message& message : messages_) Read(message);
    uint64_t members = 0;
    for (const Communicator& communicator : communicators_) members += communicator.size;
    if (members > kMaxMembers) {
      evidence_.unlisted_members = members;
      return false;
    }
    NoteWarnings();
    size_t written = 0;
    for (size_t at = 0; (at = text_.find(kCall, at)) != text_.npos; ++at) ++written;
    const bool is_numbered = NumberRanks();
    if (written == 0) {
      evidence_.gaps.push_back({Caveat::Kind::kLogWithoutCalls});
    } else if (written > calls_.size() + strays_) {
      evidence_.Skip(Skipped::kDamagedCallLines, written - calls_.size() - strays_);
      Damaged(Caveat::Kind::kLogLinesDamaged);
    } else if (strays_ > 0) {
      Damaged(Caveat::Kind::kLogWithoutInits);
    } else if (!is_numbered) {
      Damaged(Caveat::Kind::kLogWithoutWorld);
    } else if (MarksACut(text_) || SkipsCounts() || FinishesUnevenly()) {
      Damaged(Caveat::Kind::kLogLinesLeftOut);
    }
    if (strays_ > 0) evidence_.Skip(Skipped::kCallsOnUnknownCommunicators, strays_);
    if (is_numbered) Deal(written > 0);
    return written > 0;
  }

 private:
  using Process = std::pair<std::string_view, std::string_view>;
  using Device = std::pair<Process, uint64_t>;  // What drives one rank.
  struct Communicator {
    int size = 0;
    std::map<int, Device> members;
    std::set<int> ready;
    std::set<int> destroyed;
    bool is_ambiguous = false;
    bool has_messages = false;
  };
  struct Membership {
    size_t communicator;
    int member;
  };
  struct Call {
    Membership by;
    Action action;
    uint64_t count;  // NCCL's opCount.
  };

  Process ProcessOf(const Message& message) {
    const auto [known, is_new] = true_hosts_.try_emplace({message.host, message.pid});
    const std::set<std::string_view>& others = hosts_[message.pid];
    for (std::string_view end = message.host; is_new && !end.empty(); end.remove_prefix(1)) {
      if (others.contains(end)) known->second = end;
    }
    return {known->second, message.pid};
  }

  void Read(const Message& message) {
    const std::string_view body = message.body;
    if (body.starts_with("NCCL version ")) {
      const std::string_view version = body.substr(0, body.find_first_not_of("0123456789.", 13));
      evidence_.Note({.kind = Caveat::Kind::kNcclVersion, .quote = std::string(version)});
    }
    const std::optional<uint64_t> pointer = NumberAfter(body, "comm 0x", 16);
    if (!pointer) return;
    const std::pair key(ProcessOf(message), *pointer);
    if (Holds(body, kCall)) return ReadCall(body, key);
    const bool starts = Holds(body, "- Init START");
    const bool is_ready = Holds(body, "- Init COMPLETE");
    if (starts || (is_ready && !starting_.contains(key))) Join(body, key);
    if (starts) starting_.insert(key);
    const auto own = memberships_.find(key);
    if (own == memberships_.end()) return;
    Communicator& communicator = communicators_[own->second.communicator];
    if (is_ready) {
      starting_.erase(key);
      communicator.ready.insert(own->second.member);
    }
    if (Holds(body, "- Destroy COMPLETE")) communicator.destroyed.insert(own->second.member);
  }

  // Splits and old releases have no id. Their members meet them in the same order.
  std::string IdentityOf(std::string_view body, const Device& device, uint64_t size) {
    const std::optional<uint64_t> parent = NumberAfter(body, " parent 0x", 16);
    if (const auto id = NumberAfter(body, "commId 0x", 16); id && !parent) return absl::StrCat(*id);
    std::string place = absl::StrCat("size ", size);
    const auto own = parent ? memberships_.find({device.first, *parent}) : memberships_.end();
    if (own != memberships_.end()) {
      const std::string_view color = After(body, " color ").value_or("");
      absl::StrAppend(&place, " of ", own->second.communicator, " color ",
                      std::string(color.substr(0, color.find(' '))));
    }
    return absl::StrCat(place, " #", ++ordinals_[{device, place}]);
  }

  void Join(std::string_view body, const std::pair<Process, uint64_t>& key) {
    const std::optional<uint64_t> member = NumberAfter(body, " rank ");
    const std::optional<uint64_t> size = NumberAfter(body, " nranks ");
    const std::optional<uint64_t> ordinal = NumberAfter(body, " cudaDev ");
    if (!member || !size || !ordinal || *member >= *size || *size > kMaxRanks) return;
    const Device device(key.first, *ordinal);
    const auto [entry, is_new] = identities_.try_emplace(
        absl::StrCat(IdentityOf(body, device, *size), "/", *size), communicators_.size());
    if (is_new) communicators_.push_back({.size = static_cast<int>(*size)});
    Communicator& communicator = communicators_[entry->second];
    if (communicator.members.emplace(*member, device).first->second != device)
      communicator.is_ambiguous = true;
    memberships_[key] = {entry->second, static_cast<int>(*member)};
  }

  void ReadCall(std::string_view body, const std::pair<Process, uint64_t>& key) {
    const auto count = NumberAfter(body, " count ");
    const auto dtype = NumberAfter(body, " datatype ");
    const auto reduction = NumberAfter(body, " op ");
    const auto peer = NumberAfter(body, " root ");
    const auto ordinal = NumberAfter(body, kCall, 16);
    const std::string function = "nccl" + Lower(body.substr(0, body.find(':')));
    const auto info = std::ranges::find(
        kOperations, function, [](const OperationInfo& one) { return Lower(one.function); });
    if (!count || !dtype || !reduction || !peer || !ordinal || info == kOperations.end() ||
        *dtype >= kDtypes.size() || *count > kMaxBytes / 8 || !Holds(body, " stream "))
      return;
    const auto own = memberships_.find(key);
    if (own == memberships_.end()) {
      ++strays_;
      return;
    }
    Communicator& communicator = communicators_[own->second.communicator];
    if (info->peer != Peer::kNone && *peer >= static_cast<uint64_t>(communicator.size)) return;
    communicator.has_messages = communicator.has_messages || info->peer == Peer::kOther;
    const uint64_t custom = static_cast<uint64_t>(Reduction::kCustom);
    calls_.push_back({own->second,
                      Action{.act = Act::kCall,
                             .operation = info->operation,
                             .dtype = static_cast<Dtype>(*dtype),
                             .reduction = static_cast<Reduction>(
                                 info->reduces ? std::min(*reduction, custom) : 0),
                             .peer = static_cast<Member>(info->peer == Peer::kNone ? 0 : *peer)}
                          .set_count(*count),
                      *ordinal});
  }

  void NoteWarnings() {
    std::set<std::string_view> seen;
    for (size_t at = 0; (at = text_.find(kWarning, at)) != text_.npos; ++at) {
      std::string_view rest = text_.substr(at + kWarning.size(), kLongestMessage / 2);
      rest = rest.substr(0, rest.find('\n'));
      if (!seen.insert(rest).second) continue;
      if (seen.size() > kMaxWarnings)
        evidence_.Skip(Skipped::kFurtherNcclWarnings);
      else
        evidence_.Note({.kind = Caveat::Kind::kNcclWarning, .quote = std::string(rest)});
    }
  }

  // The first of the largest communicators is taken for the world.
  bool NumberRanks() {
    const auto world = std::ranges::max_element(communicators_, {}, &Communicator::size);
    if (world == communicators_.end() || world->is_ambiguous) return false;
    world_ = world - communicators_.begin();
    for (const auto& [member, device] : world->members) ranks_[device] = member;
    for (const Communicator& communicator : communicators_) {
      const auto known = std::ranges::count_if(
          communicator.members, [&](const auto& member) { return ranks_.contains(member.second); });
      if (known > 0 && (communicator.is_ambiguous || known < std::ssize(communicator.members)))
        return false;
      if (known > 0) continue;
      evidence_.has_several_runs = true;
      evidence_.Note({Caveat::Kind::kOnlyFirstRunRead});
    }
    evidence_.world = world->size;
    return true;
  }

  // Where opCount rises, a lost line shows as another count at the same place.
  bool SkipsCounts() const {
    std::map<std::pair<size_t, int>, size_t> places;
    std::map<std::pair<size_t, size_t>, uint64_t> counts;
    return std::ranges::any_of(calls_, [&](const Call& call) {
      const size_t place = places[{call.by.communicator, call.by.member}]++;
      if (call.count == 0 || communicators_[call.by.communicator].has_messages) return false;
      return counts.try_emplace({call.by.communicator, place}, call.count).first->second !=
             call.count;
    });
  }

  // Members that made different numbers of calls could not all have finished.
  bool FinishesUnevenly() const {
    std::map<size_t, std::map<int, size_t>> counts;
    for (const Call& call : calls_)
      counts[call.by.communicator][call.by.member] += IsPointToPoint(call.action.operation) ? 0 : 1;
    return std::ranges::any_of(counts, [&](const auto& entry) {
      const Communicator& communicator = communicators_[entry.first];
      const auto differs = [&](const auto& own) {
        return own.second != entry.second.begin()->second;
      };
      return std::ssize(communicator.destroyed) == communicator.size &&
             (std::ssize(entry.second) < communicator.size ||
              std::ranges::any_of(entry.second, differs));
    });
  }

  void Damaged(Caveat::Kind why) {
    evidence_.is_damaged = true;
    evidence_.gaps.push_back({why});
  }

  std::optional<Rank> RankOf(size_t communicator, int member) const {
    const auto rank = ranks_.find(communicators_[communicator].members.at(member));
    return rank != ranks_.end() ? std::optional(rank->second) : std::nullopt;
  }

  void Deal(bool has_calls) {
    std::vector<int> groups(communicators_.size(), -1);
    std::set<Rank> holding;  // They have a communicator that is not destroyed.
    std::set<Rank> joining;
    for (size_t i = 0; i < communicators_.size(); ++i) {
      const Communicator& communicator = communicators_[i];
      if (!RankOf(i, communicator.members.begin()->first)) continue;
      SeenGroup group{.name = absl::StrCat("comm-", i), .is_default = i == world_};
      group.members.assign(communicator.size, kNoRank);
      for (const auto& [member, device] : communicator.members) {
        group.members[member] = ranks_[device];
        if (!communicator.destroyed.contains(member)) holding.insert(ranks_[device]);
        if (!communicator.ready.contains(member)) joining.insert(ranks_[device]);
      }
      if (has_calls) groups[i] = evidence_.AddGroup(group);
      if (communicator.has_messages) evidence_.batched_groups.insert(groups[i]);
    }
    for (const auto& [device, rank] : ranks_) {
      RankEvidence& shown = evidence_.ranks[rank];
      shown.is_current = shown.is_whole = has_calls;
      if (!holding.contains(rank) && !evidence_.is_damaged) shown.end = End{};
    }
    if (!joining.empty() && !evidence_.is_damaged) {
      evidence_.Note({.kind = Caveat::Kind::kUnfinishedInit,
                      .ranks = std::vector(joining.begin(), joining.end())});
    }
    std::map<std::pair<Rank, int>, uint64_t> numbers;
    for (Call& call : calls_) {
      const std::optional<Rank> rank = RankOf(call.by.communicator, call.by.member);
      if (!rank) continue;
      call.action.group = groups[call.by.communicator];
      std::vector<Event>& events = evidence_.ranks[*rank].events;
      const bool is_message = IsPointToPoint(call.action.operation);
      // A log has no group calls. Messages in a row are taken as one, which invents no deadlock.
      const bool joins = is_message && !events.empty() && events.back().number == 0 &&
                         evidence_.kinds[events.back().kind].group == call.action.group;
      events.push_back({.kind = evidence_.AddKind(call.action),
                        .joins_previous = joins,
                        .number = is_message ? 0 : ++numbers[{*rank, call.action.group}]});
    }
  }

  std::string_view text_;
  Evidence& evidence_;
  std::vector<Message> messages_;
  std::map<std::string_view, std::set<std::string_view>> hosts_;  // By pid.
  std::map<Process, std::string_view> true_hosts_;
  std::vector<Communicator> communicators_;
  std::map<std::string, size_t> identities_;
  std::map<std::pair<Device, std::string>, int> ordinals_;
  std::map<std::pair<Process, uint64_t>, Membership> memberships_;  // By pointer.
  std::set<std::pair<Process, uint64_t>> starting_;
  std::vector<Call> calls_;
  size_t strays_ = 0;
  size_t world_ = 0;
  std::map<Device, Rank> ranks_;
};

}  // namespace

bool IsNcclLog(std::string_view text) { return Holds(text, kInfo) || Holds(text, kWarning); }

bool ReadNcclLog(std::string_view text, Evidence& evidence) {
  return LogReader(text, evidence).Run();
}

}  // namespace ranktape
