#include "analysis/diagnosis/files/process_order.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/diagnosis/files/file_uses.h"

namespace ranktape {
namespace {

class ProcessOrderer {
 public:
  ProcessOrderer(const std::vector<ProcessLifetime>& processes, Job& job)
      : processes_(processes), job_(job), sharers_(FileUses(job).Sharers()) {}

  void Run() {
    if (sharers_.empty()) return;
    std::vector<std::pair<uint64_t, size_t>> ends;
    for (size_t process = 0; process < processes_.size(); ++process) {
      if (!Matters(process)) continue;
      OrderWithAncestor(process);
      if (EndOf(process) != kNever) ends.emplace_back(EndOf(process), process);
    }
    // A process comes after those that had ended when it started, as the commands of a script do.
    std::sort(ends.begin(), ends.end());
    auto end = ends.begin();
    TextId latest = 0;
    for (size_t process = 0; process < processes_.size(); ++process) {
      if (!Matters(process)) continue;
      const uint64_t start = processes_[process].start;
      if (end != ends.end() && end->first < start) {
        const TextId before = std::exchange(latest, NewName());
        for (; end != ends.end() && end->first < start; ++end) {
          if (before != 0) Add(end->second, Act::kAwait, before, end->first);
          Add(end->second, Act::kPost, latest, end->first);
        }
      }
      if (latest != 0) Add(process, Act::kAwait, latest, start - 1);
    }
    for (auto& [program, marks] : marks_) Insert(job_.programs[program].actions, marks);
  }

 private:
  bool Matters(size_t process) const {
    const int program = processes_[process].program;
    return program >= 0 && !job_.programs[program].is_earlier &&
           (job_.IsRank(program) || sharers_.contains(program));
  }
  uint64_t EndOf(size_t process) const { return processes_[process].reaped; }
  TextId NewName() { return job_.texts.Add(absl::StrCat("p", ++names_)); }

  void Add(size_t process, Act act, TextId name, uint64_t time) {
    marks_[processes_[process].program].push_back(
        Action{.act = act, .start = time, .end = time}.set_label(name));
  }

  void OrderWithAncestor(size_t process) {
    size_t child = process;
    int parent = processes_[child].parent;
    for (; parent >= 0 && !Matters(parent); parent = processes_[child].parent) child = parent;
    if (parent < 0) return;
    // Children that start at one place in their parent share a name, and so stay alike.
    const uint64_t forked = processes_[child].start;
    const Actions& actions = job_.programs[processes_[parent].program].actions;
    TextId& name = forks_[{parent, actions.SettledBefore(forked)}];
    if (name == 0) Add(parent, Act::kPost, name = NewName(), forked);
    Add(process, Act::kAwait, name, processes_[process].start - 1);

    const uint64_t reaped = EndOf(child);
    if (reaped == kNever || EndOf(process) > reaped || reaped >= processes_[parent].end) return;
    TextId& end = waits_[{parent, actions.SettledBefore(reaped)}];
    if (end == 0) Add(parent, Act::kAwait, end = NewName(), reaped);
    Add(process, Act::kPost, end, EndOf(process));
  }

  static void Insert(Actions& actions, std::vector<Action>& marks) {
    std::stable_sort(marks.begin(), marks.end(), [](const Action& a, const Action& b) {
      return std::pair(a.start, a.act != Act::kAwait) < std::pair(b.start, b.act != Act::kAwait);
    });
    const Actions old = std::exchange(actions, actions.Empty());
    auto mark = marks.begin();
    bool in_batch = false;
    for (size_t i = 0; i < old.size(); ++i) {
      for (; mark != marks.end() && !in_batch && mark->start < old[i].start; ++mark)
        actions.push_back(*mark);
      actions.Append(old, i);
      if (old.Peek(i).act == Act::kBatchBegin) in_batch = true;
      if (old.Peek(i).act == Act::kBatchEnd) in_batch = false;
    }
    // A program that was stopped inside an action got no further.
    if (in_batch || (!old.empty() && old.back().IsOpen())) return;
    for (; mark != marks.end(); ++mark) actions.push_back(*mark);
  }

  const std::vector<ProcessLifetime>& processes_;
  Job& job_;
  std::set<size_t> sharers_;
  std::map<size_t, std::vector<Action>> marks_;     // By program.
  std::map<std::pair<int, size_t>, TextId> forks_;  // By parent and place.
  std::map<std::pair<int, size_t>, TextId> waits_;
  int names_ = 0;
};

}  // namespace

void OrderProcesses(const std::vector<ProcessLifetime>& processes, Job& job) {
  ProcessOrderer(processes, job).Run();
}

}  // namespace ranktape
