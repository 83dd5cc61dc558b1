// Lays a job out as a text tape.

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "tape/text/keywords.h"
#include "tape/text/statements.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

using Lines = std::vector<std::string>;

std::string PrintDeclarations(const Job& job) {
  std::string text = absl::StrCat("ranks ", job.ranks, "\n");
  if (job.capacity != 0) text += "memory " + FormatBytes(job.capacity) + "\n";
  Transport rest = job.transport;
  rest.waits &= ~SetOf(Rule::kSends);
  if (Name(rest) != Name(kDefaultTransport)) text += "transport " + Name(rest) + "\n";
  if (rest.waits != job.transport.waits) text += "sends rendezvous\n";
  std::map<ProcessId, std::vector<Rank>> processes;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    if (job.programs[rank].process != 0) processes[job.programs[rank].process].push_back(rank);
  }
  for (const auto& [process, ranks] : processes) {
    if (ranks.size() > 1) text += "process " + FormatRanks(ranks) + "\n";
  }
  for (const Group& group : job.groups) {
    if (&group == job.groups.data() && !group.is_gloo) continue;
    text += "group " + Quote(group.name) + " " + FormatRanks(group.members) +
            (group.is_gloo ? " gloo\n" : "\n");
  }
  return text;
}

// A program's lines, cut after each step.
std::vector<Lines> PrintSteps(const Job& job, const Program& program) {
  std::vector<Lines> steps(1);
  bool in_batch = false;
  const auto add = [&](const std::string& line) {
    if (!line.empty()) steps.back().push_back(in_batch ? "  " + line : line);
  };
  // Where one thread does all, its name says nothing.
  std::set<TextId> threads;
  for (size_t i = 0; i < program.actions.size() && threads.size() < 2; ++i) {
    if (program.actions.Peek(i).act != Act::kSeen) threads.insert(program.actions.Peek(i).thread);
  }
  for (Action action : program.actions) {
    if (threads.size() < 2) action.thread = 0;
    if (action.act == Act::kBatchBegin) add("batch:");
    if (action.act == Act::kBatchBegin || action.act == Act::kBatchEnd) {
      in_batch = action.act == Act::kBatchBegin;
    }
    add(PrintAction(job, action));
    if (action.act == Act::kStep) steps.emplace_back();
  }
  const std::string end = PrintEnd(job, program.end);
  add(end.empty() && in_batch ? "exit 0" : end);
  return steps;
}

std::string PrintBody(const Job& job, const Program& program) {
  const std::vector<Lines> steps = PrintSteps(job, program);
  std::string text;
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    while (end < steps.size() && steps[end] == steps[first]) ++end;
    const bool repeats = end - first > 1;
    if (repeats) absl::StrAppend(&text, "  repeat ", end - first, ":\n");
    for (const std::string& line : steps[first]) {
      absl::StrAppend(&text, repeats ? "    " : "  ", line, "\n");
    }
  }
  return text;
}

std::string PrintBlock(const Job& job, size_t index) {
  const Program& program = job.programs[index];
  const std::string title =
      job.IsRank(index)
          ? absl::StrCat("rank ", index)
          : absl::StrCat("helper ", Quote(program.name), program.is_command ? " command" : "",
                         program.is_earlier ? " earlier" : "",
                         program.owner == kNoRank ? "" : absl::StrCat(" of=", program.owner));
  return title + ":\n" + PrintBody(job, program);
}

}  // namespace

std::string PrintText(const Job& job) {
  std::map<std::string, std::vector<Rank>> ranks_by_body;
  std::vector<decltype(ranks_by_body)::iterator> order;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const auto [entry, is_new] = ranks_by_body.try_emplace(PrintBody(job, job.programs[rank]));
    entry->second.push_back(rank);
    if (is_new) order.push_back(entry);
  }
  std::string text = PrintDeclarations(job);
  for (const auto& entry : order) {
    absl::StrAppend(&text, "rank ", FormatRanks(entry->second), ":\n", entry->first);
  }
  for (size_t i = job.ranks; i < job.programs.size(); ++i) text += PrintBlock(job, i);
  return text;
}

}  // namespace ranktape
