#include "tape/text/programs.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace ranktape {

absl::Status ProgramBuilder::Add(Job& job, size_t index, const Statement& statement) {
  if (ended_) return BadInput(job.NameOf(index) + " has already ended");
  Program& program = job.programs[index];
  if (statement.end) {
    program.end = *statement.end;
    ended_ = true;
    return absl::OkStatus();
  }
  const Action& action = statement.action;
  const auto rank = static_cast<Rank>(index);
  if (action.IsFile()) return AddFile(job, program, action);
  if (!job.IsRank(index) && !action.Is(trait::kForHelpers))
    return BadInput("a helper has no device: it can only use files");
  if (action.act == Act::kAlloc || action.act == Act::kFree)
    return AddMemory(job, rank, action, program.actions);
  RETURN_IF_ERROR(CheckCapture(action));
  if (action.HasGroup()) RETURN_IF_ERROR(CheckGroup(job.groups[action.group], rank, action));
  if (action.device == rank) {
    Action own = action;
    own.device = kNoRank;
    program.actions.push_back(own);
    return absl::OkStatus();
  }
  statement.stored.empty() ? program.actions.push_back(action)
                           : program.actions.Append(statement.stored, 0);
  if (statement.waits) {
    program.actions.push_back(
        {.act = Act::kSync, .stream = action.stream, .site = action.site, .thread = action.thread});
  }
  return absl::OkStatus();
}

absl::Status ProgramBuilder::AddMemory(const Job& job, Rank rank, Action action, Actions& actions) {
  std::vector<std::pair<Flags, Rank>>& live = live_[action.allocation()];
  if (action.act == Act::kAlloc) {
    if (action.device == rank) action.device = kNoRank;
    if (!action.Failed()) live.emplace_back(action.flags, action.device);
  } else if (live.empty()) {
    return BadInput(absl::StrCat("rank ", rank, " has no allocation named '",
                                 Printable(job.texts[action.allocation()]), "'"));
  } else {
    std::tie(action.flags, action.device) = live.back();
    live.pop_back();
  }
  actions.push_back(action);
  return absl::OkStatus();
}

absl::Status ProgramBuilder::CheckCapture(const Action& action) {
  const bool is_strict = capture_ && !capture_->Has(kMay);
  if (is_strict && (action.HasGroup() || action.act == Act::kCaptureBegin)) {
    return BadInput(
        "a capture is under way; write its calls where the graph is launched, marked `graph`");
  }
  if (action.act == Act::kCaptureBegin) capture_ = action;
  if (action.act != Act::kCaptureEnd) return absl::OkStatus();
  if (is_strict && capture_->thread != action.thread)
    return BadInput("a capture must end on the thread that began it");
  capture_.reset();
  return absl::OkStatus();
}

absl::Status ProgramBuilder::CheckGroup(const Group& group, Rank rank, const Action& action) {
  const auto error = [&](const char* what) {
    return BadInput(absl::StrCat("rank ", rank, what, " the group ", Printable(group.name)));
  };
  const auto [state, is_new] = usable_.try_emplace(action.group, true);
  if (is_new && Index(group.MemberOf(rank)) < 0) return error(" is not in");
  if (action.act == Act::kInit && !is_new) return error(" already uses");
  if (!state->second) return error(" has already left");
  if (is_new && action.act != Act::kInit) implicit_.insert(action.group);
  state->second = action.act != Act::kDestroy && action.act != Act::kAbort;
  return absl::OkStatus();
}

// A file is known by its path. Reading or writing one that is not open opens and closes it.
absl::Status ProgramBuilder::AddFile(const Job& job, Program& program, Action action) {
  const auto add = [&](Act act, OpenMode mode) {
    program.actions.push_back(Action{
        .act = act, .mode = mode, .site = action.site, .turn = action.turn, .thread = action.thread}
                                  .set_path(action.path())
                                  .set_handle(action.handle()));
  };
  if (action.act == Act::kOpen && !action.Failed()) {
    action.set_handle(++handles_);
    open_[{action.path(), action.mode != OpenMode::kRead}].push_back(action.handle());
  } else if (action.UsesOpenFile()) {
    std::vector<uint32_t>& readers = open_[{action.path(), false}];
    std::vector<uint32_t>& writers = open_[{action.path(), true}];
    const bool newest_writes =
        readers.empty() || (!writers.empty() && writers.back() > readers.back());
    const bool writes = action.act == Act::kWrite || (action.act != Act::kRead && newest_writes);
    if (std::vector<uint32_t>& handles = writes ? writers : readers; !handles.empty()) {
      action.set_handle(handles.back());
      if (action.act == Act::kClose) handles.pop_back();
    } else if (action.act == Act::kWrite || action.act == Act::kRead) {
      action.set_handle(++handles_);
      add(Act::kOpen, action.act == Act::kWrite ? OpenMode::kWrite : OpenMode::kRead);
      program.actions.push_back(action);
      add(Act::kClose, OpenMode::kRead);
      return absl::OkStatus();
    } else {
      return BadInput("'" + Printable(job.texts[action.path()]) + "' is not open");
    }
  }
  program.actions.push_back(action);
  return absl::OkStatus();
}

}  // namespace ranktape
