#include "analysis/load/hosts/same_run.h"

#include <algorithm>
#include <numeric>

#include "tape/format/parts.h"

namespace ranktape {
namespace {

// Whether it saw NCCL set up a communicator, some of whose members are not on the tape.
bool HasMembersOffTape(const PartLog& part, const TapeContext& context) {
  for (const ProcessLog& log : part.logs) {
    for (const size_t index : log.entries.Find(AnyOf(Act::kInit))) {
      const Action& init = log.entries.Peek(index);
      const Communicator& communicator = context.communicators[init.group];
      if (!init.IsOpen() && !init.Has(kMay) && !communicator.is_gloo &&
          std::ssize(communicator.joined) < communicator.size)
        return true;
    }
  }
  return false;
}

bool HasCommunicator(const PartLog& part) {
  return std::ranges::any_of(part.logs,
                             [](const ProcessLog& log) { return !log.memberships.empty(); });
}

// For each part, a number that it has in common with those that communicators connect it to.
std::vector<size_t> ComponentsOf(const std::vector<PartLog>& parts) {
  std::vector<size_t> components(parts.size());
  std::iota(components.begin(), components.end(), 0);
  const auto root = [&](size_t part) {
    while (components[part] != part) part = components[part] = components[components[part]];
    return part;
  };
  std::map<int, size_t> first_users;
  for (size_t p = 0; p < parts.size(); ++p) {
    for (const ProcessLog& log : parts[p].logs) {
      for (const ProcessLog::Membership& membership : log.memberships) {
        const size_t first =
            root(first_users.try_emplace(membership.communicator, p).first->second);
        components[root(p)] = first;
      }
    }
  }
  for (size_t p = 0; p < parts.size(); ++p) components[p] = root(p);
  return components;
}

}  // namespace

absl::Status CheckSameRun(const std::vector<PartLog>& parts, const TapeContext& context,
                          bool is_live) {
  const PartName& name = parts[0].info.header.part;
  if (name.is_unique) return absl::OkStatus();
  const std::vector<size_t> components = ComponentsOf(parts);
  // Tapes that were recorded each for itself have nothing else to show.
  const bool were_apart = name.count == 0;
  const bool could_all_be_here = parts.size() >= name.count && !name.is_elastic &&
                                 (is_live || std::ranges::all_of(parts, [](const PartLog& part) {
                                    return part.info.finished;
                                  }));
  for (size_t p = 0; p < parts.size(); ++p) {
    if (!were_apart && !(could_all_be_here && HasMembersOffTape(parts[p], context))) continue;
    for (size_t other = 0; other < parts.size(); ++other) {
      if (components[other] == components[p] || !(were_apart || HasCommunicator(parts[other])))
        continue;
      return DifferentRuns(parts[p].folder, parts[other].folder,
                           "their ranks share no communicator");
    }
    break;
  }
  return absl::OkStatus();
}

}  // namespace ranktape
