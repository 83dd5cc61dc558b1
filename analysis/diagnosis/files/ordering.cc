#include "analysis/diagnosis/files/ordering.h"

#include <algorithm>
#include <deque>

#include "model/wait_graph.h"

namespace ranktape {
namespace {

constexpr size_t kMaxSearchesKept = 64;

}  // namespace

void Ordering::Build() {
  Devices& devices = devices_.emplace(job_, job_.transport);
  for (Rank rank = 0; rank < job_.ranks; ++rank) {
    const Actions& actions = job_.programs[rank].actions;
    size_t index = 0;
    const std::function<void(Mark)> note = [&](Mark mark) {
      sightings_[mark.port].push_back({mark.count, static_cast<uint32_t>(index)});
    };
    for (; index < actions.size(); ++index) {
      const Action& action = actions.Peek(index);
      const Frontier wait = devices.Issue(rank, index);
      // A poll that happened to succeed orders nothing, and first uses block only in some NCCLs.
      const bool is_luck = (action.act == Act::kSeen && !action.Has(kWaited)) ||
                           action.act == Act::kCall || action.act == Act::kBatchEnd;
      if (!wait.empty() && !is_luck && ProvesCompletion(action)) devices.Confirm(wait, note);
    }
  }
  signals_.resize(job_.programs.size());
  AddPostsAndAwaits();
  AddPublications();
  for (std::vector<Signal>& signals : signals_) std::ranges::sort(signals, {}, &Signal::action);
}

void Ordering::AddPostsAndAwaits() {
  std::map<std::pair<TextId, size_t>, size_t> ids;  // By name and occurrence.
  for (const Act act : {Act::kPost, Act::kAwait}) {
    for (size_t p = 0; p < job_.programs.size(); ++p) {
      std::map<TextId, size_t> counts;
      for (const size_t index : job_.programs[p].actions.Find(AnyOf(act))) {
        const TextId name = job_.programs[p].actions.Peek(index).label();
        if (name == 0) continue;
        const auto [id, is_new] = ids.try_emplace({name, counts[name]++}, followers_.size());
        if (is_new) followers_.emplace_back();
        if (act == Act::kPost) signals_[p].push_back({index, id->second});
        if (act == Act::kAwait) followers_[id->second].push_back({p, index});
      }
    }
  }
}

// An open that worked came after what put the path there. That orders only what follows the open:
// whether the open itself was bound to work is the question that hazards ask.
void Ordering::AddPublications() {
  std::map<std::string_view, std::map<uint64_t, size_t>> published;  // By path and time.
  const auto publish = [&](TextId path, uint64_t time, Position where) {
    published[job_.texts[path]][time] = followers_.size();
    signals_[where.program].push_back({where.action, followers_.size()});
    followers_.emplace_back();
  };
  for (const PathChange& change : files_.changes()) {
    if (change.action.new_path() != 0)
      publish(change.action.new_path(), change.action.start, change.where);
  }
  for (const FileUse& use : files_.uses()) {
    const std::string& path = job_.texts[use.open.path()];
    if (!use.Reads() && !use.open.Failed() && (LooksLikeMarker(path) || LooksLikePointer(path)))
      publish(use.open.path(), use.open.start, use.where);
  }
  for (const FileUse& use : files_.uses()) {
    if (!use.Reads() || use.open.Failed()) continue;
    for (std::string_view path = job_.texts[use.open.path()]; !path.empty();
         path = FolderOf(path)) {
      const auto times = published.find(path);
      if (times == published.end()) continue;
      auto seen = times->second.upper_bound(use.open.end);
      if (seen != times->second.begin()) --seen;
      followers_[seen->second].push_back({use.where.program, use.where.action + 1});
    }
  }
}

size_t Ordering::SeenBy(const Devices::Channel& channel, size_t member, size_t slot) const {
  const auto own = sightings_.find(channel.ports[member]);
  if (own == sightings_.end()) return SIZE_MAX;
  const auto first = std::ranges::upper_bound(own->second, slot, {}, &Sighting::count);
  return first == own->second.end() ? SIZE_MAX : first->action;
}

template <typename Visit>
void Ordering::FollowData(const Devices::Channel& channel, size_t member, size_t action,
                          Visit reach) {
  if (channel.purpose == Devices::Purpose::kConnect || channel.purpose == Devices::Purpose::kLeave)
    return;
  const size_t length = devices_->Length(channel, member);
  size_t slot = 0;
  for (size_t last = length; slot < last;) {
    const size_t middle = (slot + last) / 2;
    devices_->CallAt(channel, member, middle)->action < action ? slot = middle + 1 : last = middle;
  }
  for (; slot < length; ++slot, ++work_) {
    const Action& call = devices_->ActionOf(*devices_->CallAt(channel, member, slot));
    const OperationInfo& info = Info(call.operation);
    if (info.peer == Peer::kOther) {
      if (member == 0) reach(slot, 1);
      return;
    }
    const auto root = static_cast<size_t>(Index(call.peer));
    if (info.output == Blocks::kOneAtRoot || info.output == Blocks::kAllAtRoot) {
      reach(slot, root);
    } else if ((info.input != Blocks::kOneAtRoot && info.input != Blocks::kAllAtRoot) ||
               root == member) {
      return reach(slot, std::nullopt);
    }
  }
}

bool Ordering::IsDirectlyBefore(Position a, Position b) {
  if (!job_.IsRank(a.program) || !job_.IsRank(b.program)) return false;
  const auto theirs = devices_->ChannelsOf(static_cast<Rank>(b.program));
  bool found = false;
  for (const auto& [id, member] : devices_->ChannelsOf(static_cast<Rank>(a.program))) {
    const auto other = std::ranges::find(theirs, id, &std::pair<int, size_t>::first);
    if (found || other == theirs.end()) continue;
    const Devices::Channel& channel = devices_->channels()[id];
    FollowData(channel, member, a.action, [&](size_t slot, std::optional<size_t> sink) {
      found = found || (sink.value_or(other->second) == other->second &&
                        SeenBy(channel, other->second, slot) <= b.action);
    });
  }
  return found;
}

Ordering::Reach Ordering::Search(Position from) {
  Reach reach(job_.programs.size(), SIZE_MAX);
  Reach followed = reach;
  std::map<int, size_t> spread;  // By channel: the first slot that has reached all members.
  std::vector<bool> fired(followers_.size());
  std::deque<size_t> pending;
  const auto relax = [&](size_t program, size_t action) {
    ++work_;
    if (action >= reach[program]) return;
    reach[program] = action;
    pending.push_back(program);
  };
  work_ += reach.size();
  for (relax(from.program, from.action); !pending.empty(); pending.pop_front()) {
    const size_t p = pending.front();
    const size_t before = std::exchange(followed[p], reach[p]);
    if (before == reach[p]) continue;
    for (auto signal = std::ranges::lower_bound(signals_[p], followed[p], {}, &Signal::action);
         signal != signals_[p].end() && signal->action < before; ++signal) {
      if (fired[signal->id]) continue;
      fired[signal->id] = true;
      ++work_;
      for (const Position follower : followers_[signal->id])
        relax(follower.program, follower.action);
    }
    if (!job_.IsRank(p)) continue;
    for (const std::pair<int, size_t>& port : devices_->ChannelsOf(static_cast<Rank>(p))) {
      const Devices::Channel& channel = devices_->channels()[port.first];
      FollowData(channel, port.second, followed[p], [&](size_t slot, std::optional<size_t> sink) {
        size_t& first = spread.try_emplace(port.first, SIZE_MAX).first->second;
        if (slot >= first) return;
        if (!sink) first = slot;
        for (size_t m = sink.value_or(0); m < (sink ? *sink + 1 : channel.members.size()); ++m) {
          if (channel.members[m] != kNoRank) relax(channel.members[m], SeenBy(channel, m, slot));
        }
      });
    }
  }
  return reach;
}

size_t Ordering::HandOver(Position from) {
  const Actions& actions = job_.programs[from.program].actions;
  const TextId thread = actions.Peek(from.action).thread;
  for (size_t i = from.action; i < actions.size() && !gave_up(); ++i, ++work_) {
    const Action& action = actions.Peek(i);
    const bool tells = action.HasGroup() || action.act == Act::kPost || action.new_path() != 0 ||
                       (action.act == Act::kOpen && action.mode != OpenMode::kRead);
    if (action.thread == thread
            ? tells
            : action.act == Act::kAwait || (action.act == Act::kPost && action.label() != 0))
      return i;
  }
  return gave_up() ? from.action : SIZE_MAX;
}

bool Ordering::Before(Position a, Position b) {
  const bool is_earlier = job_.programs[a.program].is_earlier;
  if (is_earlier != job_.programs[b.program].is_earlier) return is_earlier;
  const auto thread_of = [&](Position where) {
    const Actions& actions = job_.programs[where.program].actions;
    return where.action < actions.size() ? actions.Peek(where.action).thread : 0;
  };
  // Only of a rank are the waits for its threads known.
  if (job_.IsRank(a.program) && thread_of(a) != 0 &&
      (a.program != b.program || thread_of(a) != thread_of(b))) {
    a.action = HandOver(a);
    if (a.action == SIZE_MAX) return false;
  }
  if (a.program == b.program) return a.action <= b.action;
  if (!devices_) Build();
  auto known = searched_.find({a.program, a.action});
  if (known == searched_.end()) {
    if (gave_up() || IsDirectlyBefore(a, b)) return true;
    if (searched_.size() == kMaxSearchesKept) searched_.clear();
    known = searched_.emplace(std::pair(a.program, a.action), Search(a)).first;
  }
  return known->second[b.program] <= b.action;
}

}  // namespace ranktape
