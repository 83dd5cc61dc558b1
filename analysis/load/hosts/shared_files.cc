#include "analysis/load/hosts/shared_files.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"

namespace ranktape {
namespace {

class FileMatcher {
 public:
  FileMatcher(std::vector<PartLog>& parts, Texts& texts) : parts_(parts), texts_(texts) {
    // A file server sees as local what the others have mounted.
    for (const PartLog& part : parts) {
      const Header& header = part.info.header;
      shared_.insert(header.shared_folders.begin(), header.shared_folders.end());
      hosts_.try_emplace(header.machine, header.host);
    }
  }

  void Run() && {
    if (hosts_.size() < 2) return;
    std::vector<Use> uses = ListUses();
    std::stable_sort(uses.begin(), uses.end(),
                     [](const Use& a, const Use& b) { return a.action.end < b.action.end; });
    for (const Use& use : uses) Follow(use.machine, use.action);
    for (PartLog& part : parts_) {
      for (ProcessLog& log : part.logs) Rewrite(part.info.header.machine, log.entries);
    }
  }

 private:
  struct Use {
    uint64_t machine;
    Action action;
  };

  bool IsShared(TextId path) const {
    std::string_view folder = texts_[path];
    for (; !folder.empty() && folder[0] == '/'; folder = folder.substr(0, folder.rfind('/'))) {
      if (shared_.contains(folder)) return true;
    }
    return shared_.contains("/");
  }

  std::vector<Use> ListUses() {
    std::vector<Use> uses;
    std::map<TextId, uint64_t> first_user;
    for (const PartLog& part : parts_) {
      const uint64_t machine = part.info.header.machine;
      for (const ProcessLog& log : part.logs) {
        for (const size_t index :
             log.entries.Find(AnyOf(Act::kOpen, Act::kRename, Act::kRemove, Act::kLink))) {
          const Action action = log.entries[index];
          if (!action.Failed()) uses.push_back({machine, action});
          for (const TextId path : {action.path(), action.new_path()}) {
            if (path != 0 && first_user.try_emplace(path, machine).first->second != machine &&
                !IsShared(path))
              namesakes_.insert(path);
          }
        }
      }
    }
    return uses;
  }

  void Follow(uint64_t machine, const Action& action) {
    if (action.act != Act::kOpen) {
      const auto moved = at_path_.find(action.path());
      const uint64_t file = moved != at_path_.end() ? moved->second : 0;
      if (action.act != Act::kLink) at_path_.erase(action.path());
      if (action.act != Act::kRemove) at_path_[action.new_path()] = file;
      return;
    }
    const bool is_shared = IsShared(action.path());
    const auto [entry, is_new] = files_.try_emplace({machine, action.file});
    if (is_new) {
      const uint64_t there = is_shared ? at_path_[action.path()] : 0;
      // A machine that knows that file by another identity has found a new one in its place.
      entry->second = there != 0 && !known_.contains({machine, there}) ? there : files_.size();
      known_.emplace(machine, entry->second);
    }
    if (is_shared) at_path_[action.path()] = entry->second;
  }

  void Rewrite(uint64_t machine, Actions& entries) {
    if (!entries.Any(kFileActs)) return;
    entries.Filter(0, [&](Action& action) {
      if (!action.IsFile()) return true;
      if (action.act == Act::kOpen && !action.Failed())
        action.file = files_[{machine, action.file}];
      action.ForEachText([&](TextId& text, TextRole role) {
        if (role == TextRole::kPath && namesakes_.contains(text))
          text = texts_.Add(absl::StrCat("/@", hosts_[machine], texts_[text]));
      });
      return true;
    });
  }

  std::vector<PartLog>& parts_;
  Texts& texts_;
  std::set<std::string, std::less<>> shared_;
  std::map<uint64_t, std::string> hosts_;  // By machine.
  std::set<TextId> namesakes_;
  // Files are numbered from 1.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> files_;  // By machine and identity.
  std::set<std::pair<uint64_t, uint64_t>> known_;            // Machine and file.
  std::map<TextId, uint64_t> at_path_;
};

}  // namespace

void MatchFiles(std::vector<PartLog>& parts, Texts& texts) { FileMatcher(parts, texts).Run(); }

}  // namespace ranktape
