#include "tape/format/parts.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "tape/format/reader.h"

namespace ranktape {
namespace {

void CollectFolders(const std::string& folder, int depth, std::vector<std::string>& folders) {
  if (HasEvents(folder)) return folders.push_back(folder);
  if (depth == 0) return;
  for (const std::string& name : ListFolder(folder)) {
    const std::string path = absl::StrCat(folder, folder.ends_with('/') ? "" : "/", name);
    if (IsFolder(path)) CollectFolders(path, depth - 1, folders);
  }
}

// Empty if nothing speaks against it.
std::string WhyNotTogether(const Header& one, const Header& other) {
  const auto name = [](const Header& header) {
    return header.part.count == 0 ? "a job on one host" : header.part.job;
  };
  if (one.part.job != other.part.job || one.part.count != other.part.count)
    return absl::StrCat("they recorded ", name(one), " and ", name(other));
  if (one.simulated != other.simulated || one.replay != other.replay)
    return "only one of them is simulated or a replay";
  if (one.part.count > 0 && one.part.index == other.part.index && !one.part.took_any_index &&
      !other.part.took_any_index)
    return absl::StrCat("both are part ", one.part.index);
  return "";
}

}  // namespace

std::vector<std::string> FoldersWithEvents(const std::string& folder) {
  std::vector<std::string> folders;
  CollectFolders(folder, 2, folders);
  return folders;
}

absl::Status DifferentRuns(const std::string& one, const std::string& other,
                           const std::string& why) {
  return BadInput(absl::StrCat(one, " and ", other, " belong to different runs: ", why,
                               ". Keep the parts of each run in a folder of their own"));
}

absl::StatusOr<TapeParts> FindParts(const std::string& folder) {
  TapeParts parts;
  std::vector<TapeParts::Entry>& found = parts.found;
  std::set<uint64_t> sessions;
  absl::Status failure;
  for (const std::string& path : FoldersWithEvents(folder)) {
    absl::StatusOr<Header> header = ReadHeader(path);
    if (!header.ok()) {
      parts.unreadable.push_back(MessageOf(header.status()));
      failure.Update(header.status());
    } else if (sessions.insert(header->session).second) {  // Or else it is a second copy.
      found.push_back({path, *std::move(header)});
    }
  }
  if (found.empty()) {
    RETURN_IF_ERROR(failure);
    return BadInput(folder + ": not a tape: the folder has no file named like events-000001");
  }
  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) {
    return std::tie(a.header.part.index, a.header.host) <
           std::tie(b.header.part.index, b.header.host);
  });
  for (size_t i = 1; i < found.size(); ++i) {
    const PartName& part = found[i].header.part;
    std::string why = WhyNotTogether(found[i - 1].header, found[i].header);
    if (why.empty() && part.count > 0 && i >= part.count && !part.is_elastic)
      why = absl::StrCat("there are ", found.size(), " parts, and the job had ", part.count);
    if (!why.empty()) return DifferentRuns(found[i - 1].folder, found[i].folder, why);
  }
  return parts;
}

}  // namespace ranktape
