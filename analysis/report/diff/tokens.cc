#include "analysis/report/diff/tokens.h"

#include <tuple>

#include "absl/hash/hash.h"

namespace ranktape::comparison {
namespace {

enum Space : uint8_t { kStreamNames, kPathNames, kThreadNames, kGroupNames };

template <typename... Values>
uint64_t Mix(const Values&... values) {
  return absl::Hash<std::tuple<const Values&...>>()(std::tie(values...));
}

// kTopics for what a rank only noticed, and for what depends on the timing of one run.
Topic TopicOf(const Action& action) {
  switch (action.act) {
    case Act::kCall:
      return kCalls;
    case Act::kInit:
    case Act::kSplit:
    case Act::kDestroy:
    case Act::kAbort:
      return kGroups;
    case Act::kSync:
      return !action.Failed() ? kWaits : kTopics;
    case Act::kEventRecord:
    case Act::kEventWait:
      return kWaits;
    case Act::kAlloc:
      return kMemory;
    case Act::kFree:
      return action.Has(kTensor) ? kTopics : kMemory;
    case Act::kStep:
      return kSteps;
    case Act::kWrite:
    case Act::kRead:
      return action.Failed() ? kFiles : kTopics;
    default:
      return action.IsFile() ? kFiles : kTopics;
  }
}

// A program that exits waits for its device, whether or not it says so.
size_t BeforeLastWait(const Program& program) {
  size_t end = program.actions.size();
  for (; end > 0 && !program.end.Failed(); --end) {
    const Action& action = program.actions.Peek(end - 1);
    const bool is_wait = action.act == Act::kSync && action.Has(kDevice);
    if (!is_wait && TopicOf(action) == kWaits) break;
    if (action.HasGroup()) break;
  }
  return end;
}

}  // namespace

Tokenizer::Tokenizer(const Job& job, bool minds_graphs)
    : job_(job), call_flags_(kContinues | (minds_graphs ? kInGraph : 0)) {
  for (const Group& group : job.groups) groups_.push_back(Mix(group.members));
}

uint64_t Tokenizer::Text(TextId id) {
  const auto [entry, is_new] = texts_.try_emplace(id);
  if (is_new) entry->second = Mix(job_.texts[id]);
  return entry->second;
}

uint32_t Tokenizer::Ordinal(int space, uint32_t id) {
  auto& known = ordinals_[space];
  return id == 0 ? 0 : known.try_emplace(id, known.size() + 1).first->second;
}

uint64_t Tokenizer::Value(const Action& action) {
  const Act act = action.act;
  if (action.IsFile()) {
    return Mix(act, Ordinal(kPathNames, action.path()), Ordinal(kPathNames, action.new_path()),
               action.os_error(), act == Act::kOpen ? action.mode : OpenMode::kRead);
  }
  if (act == Act::kAlloc || act == Act::kFree) {
    return Mix(act, action.bytes(), action.Failed(), action.flags & (kTensor | kPooled));
  }
  if (act == Act::kStep) return 0;
  const uint32_t stream = Ordinal(kStreamNames, action.stream);
  if (!action.HasGroup()) {
    return Mix(act, stream, action.flags & (kDevice | kEvent));
  }
  const uint64_t group = Mix(groups_[action.group], Ordinal(kGroupNames, action.group + 1));
  if (act != Act::kCall) return Mix(act, group, act == Act::kInit && action.Has(kWaited));
  const bool reduces = Info(action.operation).reduces;
  return Mix(group, stream, Ordinal(kThreadNames, action.thread), action.operation, action.Shown(),
             action.dtype, reduces ? action.reduction : Reduction::kSum, action.count(),
             action.peer, action.flags & call_flags_);
}

Tokens Tokenizer::Of(const Program& program) {
  for (auto& known : ordinals_) known.clear();
  Tokens tokens;
  absl::flat_hash_map<const Action*, Token> seen;
  absl::flat_hash_map<uint32_t, std::pair<size_t, uint64_t>> opens;  // By handle: token and bytes.
  // By event: the stream of its latest record, and how many calls came before that.
  absl::flat_hash_map<TextId, std::pair<uint64_t, size_t>> records;
  const size_t last_wait = BeforeLastWait(program);
  for (size_t i = 0; i < program.actions.size(); ++i) {
    const Action& action = program.actions.Peek(i);
    const Topic topic = TopicOf(action);
    if (topic == kTopics && action.UsesOpenFile()) {
      if (const auto open = opens.find(action.handle()); open != opens.end())
        open->second.second += action.bytes();
    }
    if (topic == kTopics || (topic == kWaits && i >= last_wait)) continue;
    if (action.act == Act::kOpen) opens[action.handle()] = {tokens[kFiles].size(), 0};
    const auto [known, is_new] = seen.try_emplace(&action);
    if (is_new) {
      const bool has_site = action.act != Act::kFree && action.act != Act::kClose;
      const uint64_t place =
          Mix(Text(has_site ? action.site : 0), Text(action.path()), Text(action.new_path()));
      known->second = {Value(action), static_cast<uint32_t>(place >> 33), action.Failed()};
    }
    Token& token = tokens[topic].emplace_back(known->second);
    token.action = static_cast<uint32_t>(i);
    if (topic != kWaits || action.event() == 0) continue;
    if (action.act == Act::kEventRecord) {
      records[action.event()] = {token.value, tokens[kCalls].size()};
    } else if (const auto record = records.find(action.event()); record != records.end()) {
      token.value =
          Mix(token.value, record->second.first, tokens[kCalls].size() - record->second.second);
    }
  }
  // A replay gives an empty file one byte.
  for (const auto& [handle, open] : opens)
    tokens[kFiles][open.first].value += std::max<uint64_t>(open.second, 1);
  return tokens;
}

uint64_t BytesMoved(const Actions& actions, size_t open) {
  uint64_t bytes = 0;
  for (size_t i = open + 1; i < actions.size(); ++i) {
    const Action& action = actions.Peek(i);
    if (!action.UsesOpenFile() || action.handle() != actions.Peek(open).handle()) continue;
    if (action.act == Act::kClose) break;
    if (!action.Failed()) bytes += action.bytes();
  }
  return bytes;
}

}  // namespace ranktape::comparison
