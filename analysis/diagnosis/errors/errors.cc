#include "analysis/diagnosis/errors/errors.h"

#include <algorithm>
#include <csignal>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

bool IsDeviceError(const Action& action) {
  // A cache that is refused a segment frees what it can and tries again.
  return action.act == Act::kError ||
         (action.act == Act::kAlloc && action.Failed() && !action.Has(kSegment));
}

// Programs try paths that may not exist all the time. Such a failure counts only if the exception
// that ended the program speaks of it. With no exception, another error than that counts if
// nothing came after it.
bool IsFatalFileError(const Job& job, const Program& program, size_t index) {
  const Action& action = program.actions.Peek(index);
  if (!action.IsFile() || !action.Failed() || !program.end.Failed()) return false;
  if (action.act == Act::kWrite || action.act == Act::kFsync || WasInjected(program, index))
    return true;
  if (program.end.message == 0) {
    size_t end = program.actions.size();
    while (program.actions.Peek(end - 1).OnlyOrders()) --end;
    return action.os_error() != ENOENT && index + 1 == end;
  }
  return job.texts[program.end.message].find(BaseName(job.texts[action.path()])) !=
         std::string::npos;
}

// Distributed checkpoints catch a failed write, tell the other ranks, and only then raise.
bool WasReportedLater(const Job& job, const Program& program, size_t index) {
  const Action& action = program.actions.Peek(index);
  const std::string& message = job.texts[program.end.message];
  return (action.act == Act::kWrite || action.act == Act::kFsync) && action.Failed() &&
         (HasWord(message, {"checkpointexception"}) ||
          message.find(std::strerror(action.os_error())) != std::string::npos);
}

// The messages with which Gloo and PyTorch's store report somebody else's failure.
bool BlamesPeer(const std::string& message) {
  constexpr const char* kSymptoms[] = {"Connection closed by peer",
                                       "Connection reset by peer",
                                       "Timed out waiting",
                                       "Application timeout caused pair closure",
                                       "DistStoreError",
                                       "DistNetworkError",
                                       "gloo/transport"};
  return std::any_of(std::begin(kSymptoms), std::end(kSymptoms),
                     [&](const char* text) { return message.find(text) != std::string::npos; });
}

// The rank's helper that a signal ended, if the rank's exception is what that leads to.
std::optional<size_t> KilledWorker(const History& history, size_t rank) {
  const Job& job = history.job;
  const End& end = job.programs[rank].end;
  const Actions& actions = job.programs[rank].actions;
  const auto struck_helpers = [&](size_t index) {
    return actions.Peek(index).IsFault(FaultKind::kKill) && !actions.Peek(index).Has(kKills);
  };
  const bool is_related =
      HasWord(job.texts[end.message], {"worker", "eoferror", "brokenpipeerror",
                                       "connectionreseterror", "brokenprocesspool"}) ||
      (end.how == End::How::kExited &&
       std::ranges::any_of(actions.Find(AnyOf(Act::kFault)), struck_helpers));
  if (!job.IsRank(rank) || !is_related) return std::nullopt;
  for (size_t p = job.ranks; p < job.programs.size(); ++p) {
    const Program& helper = job.programs[p];
    if (helper.owner == static_cast<Rank>(rank) && !helper.is_earlier &&
        helper.end.how == End::How::kKilled && helper.end.code != SIGTERM &&
        (history.reenacted || helper.end.time < end.time + kSecond))
      return p;
  }
  return std::nullopt;
}

bool MayFollowFromOom(const std::string& message) {
  return message.empty() || message.find("emory") != std::string::npos ||
         message.find("reduction") != std::string::npos;
}

// The fault that fired at the action before this position.
const Action* FaultBefore(const Program& program, size_t index) {
  for (size_t i = index; i-- > 0;) {
    const Action& action = program.actions.Peek(i);
    if (action.act == Act::kFault) return action.IsFault(FaultKind::kStraggler) ? nullptr : &action;
    if (!action.Has(kSegment) && action.act != Act::kSync && action.act != Act::kSeen &&
        action.act != Act::kFree && action.act != Act::kEventRecord) {
      break;
    }
  }
  return nullptr;
}

// A graph capture forbids many calls, in other threads too.
void AddCapture(const Job& job, const Program& program, size_t index, Finding& finding) {
  const Action& error = program.actions.Peek(index);
  if (error.result() / 10 != kForbiddenInCapture / 10) return;
  const Action* capture = nullptr;
  for (const size_t i : program.actions.Find(AnyOf(Act::kCaptureBegin, Act::kCaptureEnd))) {
    if (i < index)
      capture =
          program.actions.Peek(i).act == Act::kCaptureBegin ? &program.actions.Peek(i) : nullptr;
  }
  if (capture == nullptr) return;
  const std::string who = error.thread == capture->thread ? "it"
                          : error.thread == 0             ? "its main thread"
                                                          : "its thread " + job.texts[error.thread];
  finding.chain.push_back(who + " made that call during a graph capture" +
                          (capture->site != 0 ? " that began" : "") + At(job, capture->site) +
                          ", which forbids it");
  finding.fix =
      "Let other threads finish polling before a capture begins, or capture in thread-local mode.";
}

// " (ncclInvalidArgument)". Empty for the many CUDA errors that jobs rarely meet.
std::string ResultName(const Action& error) {
  static const auto* const names = new std::map<std::pair<bool, int>, const char*>{
      {{true, 1}, "ncclUnhandledCudaError"},   {{true, 2}, "ncclSystemError"},
      {{true, 3}, "ncclInternalError"},        {{true, 4}, "ncclInvalidArgument"},
      {{true, 5}, "ncclInvalidUsage"},         {{true, 6}, "ncclRemoteError"},
      {{false, 2}, "out of memory"},           {{false, 214}, "uncorrectable ECC error"},
      {{false, 700}, "illegal memory access"}, {{false, 702}, "launch timeout"},
      {{false, 710}, "device-side assert"},    {{false, 719}, "launch failure"}};
  const auto found = names->find({error.Has(kNccl), error.result()});
  return found != names->end() ? absl::StrCat(" (", found->second, ")") : "";
}

// NCCL's own allocations look like a cache's segments, but nothing tries them again.
bool FailedInSetUp(const Program& program, size_t index) {
  const Action& action = program.actions.Peek(index);
  if (action.act != Act::kAlloc || !action.Failed()) return false;
  const std::vector<size_t> inits = program.actions.Find(AnyOf(Act::kInit));
  return !inits.empty() && inits.back() < index && program.actions.Peek(inits.back()).IsOpen();
}

}  // namespace

std::vector<size_t> DeviceErrors(const Program& program) {
  std::vector<size_t> errors = program.actions.Find(kFailedActs | AnyOf(Act::kError));
  std::erase_if(errors, [&](size_t index) { return !IsDeviceError(program.actions.Peek(index)); });
  return errors;
}

bool WasInjected(const Program& program, size_t error) {
  return FaultBefore(program, error) != nullptr;
}

bool WasSkippedOn(const Program& program, size_t error) {
  const Action* fault = FaultBefore(program, error);
  return fault != nullptr && fault->Has(kSkips);
}

bool IsFresh(const Job& job, size_t error, Position now) {
  const Counts then = CountsBefore(job, {now.program, error});
  const Counts later = CountsBefore(job, now);
  // A program that marks no steps has only its calls to go by.
  const bool has_steps = CountsBefore(job, {now.program, SIZE_MAX}).steps > 0;
  return WasSkippedOn(job.programs[now.program], error) ||
         (has_steps ? later.steps <= then.steps + 1 : later.calls <= then.calls + 1);
}

Finding BlameError(const Job& job, Position where, bool went_on) {
  const Program& program = job.programs[where.program];
  const Action& action = program.actions.Peek(where.action);
  Finding finding = FindingAt(job, where, Cause::kOom);
  std::string text = job.NameOf(where.program);
  if (action.act == Act::kAlloc) {
    text += " failed to allocate " + RoundBytes(action.bytes());
  } else if (action.IsFile()) {
    finding.cause = Cause::kIoError;
    const Action* fault = FaultBefore(program, where.action);
    // The fault stands for whoever removed the file.
    if (fault != nullptr && fault->IsFault(FaultKind::kRemoveBeforeOpen)) {
      finding.cause = Cause::kFileRace;
      finding.culprits.clear();
    }
    absl::StrAppend(&text, " got \"", std::strerror(action.os_error()), "\" for ",
                    job.texts[action.path()]);
  } else if (action.act == Act::kThreadDied) {
    finding.cause = Cause::kException;
    finding.chain = {"a thread of " + text + At(job, action.site) + " ended with " +
                     job.texts[action.exception()]};
    return finding;
  } else {
    finding.cause = action.Has(kNccl)                 ? Cause::kNcclError
                    : action.result() == kOutOfMemory ? Cause::kOom
                                                      : Cause::kDeviceError;
    finding.is_symptom = action.Has(kNccl) && action.result() == kNcclRemoteError;
    absl::StrAppend(&text, " got error ", action.result(), ResultName(action), " from ",
                    job.texts[action.function()]);
  }
  const bool skips = WasSkippedOn(program, where.action);
  finding.chain = {text + At(job, action.site) +
                   (skips     ? " and skipped the rest of that step"
                    : went_on ? " and went on"
                              : "")};
  if (action.act == Act::kError && !action.Has(kNccl))
    AddCapture(job, program, where.action, finding);
  return finding;
}

std::optional<Finding> UnrecoveredError(const Job& job, size_t index) {
  const Program& program = job.programs[index];
  if (!program.actions.Any(kFailedActs | AnyOf(Act::kError, Act::kThreadDied))) return std::nullopt;
  const bool has_steps = CountsBefore(job, {index, program.actions.size()}).steps > 0;
  std::optional<size_t> first;
  bool called_since = false;
  // A batch stands where it is launched, so one that never was comes after an error inside it.
  const std::vector<size_t> bounds = program.actions.Find(AnyOf(Act::kBatchBegin, Act::kBatchEnd));
  const size_t unlaunched = bounds.size() % 2 == 1 ? bounds.back() : SIZE_MAX;
  for (size_t i = program.actions.size(); i-- > 0;) {
    const Action& action = program.actions.Peek(i);
    if (i > unlaunched && action.act == Act::kCall) continue;
    // Without steps, a later call is the only sign of recovery.
    if (action.act == Act::kStep || action.act == Act::kOmittedSteps) break;
    if ((action.act == Act::kCall || action.act == Act::kOmittedCalls) && !has_steps) break;
    called_since = called_since || action.act == Act::kCall;
    // It called on, and then failed of something that names neither memory nor DDP's reducer.
    if (called_since && action.act == Act::kAlloc &&
        !MayFollowFromOom(job.texts[program.end.message]))
      continue;
    if (IsDeviceError(action) || FailedInSetUp(program, i) ||
        (called_since ? WasReportedLater : IsFatalFileError)(job, program, i))
      first = i;
    // A process that failed by itself has its own exception to show.
    if (action.act == Act::kThreadDied && !called_since && program.end.message == 0) first = i;
  }
  if (!first) return std::nullopt;
  return BlameError(job, {index, *first}, !program.end.Failed());
}

std::string DescribeEnd(const Job& job, const End& end) {
  if (end.how == End::How::kKilled) {
    return end.code == 0 ? "died" : "was killed by SIG" + SignalName(end.code);
  }
  if (end.message != 0) return "failed with " + job.texts[end.message];
  return absl::StrCat("exited with code ", end.code);
}

Finding FindingAtEnd(const Job& job, size_t index, Cause cause) {
  const Program& program = job.programs[index];
  Finding finding{.cause = cause,
                  .where = {index, program.actions.size()},
                  .site = program.end.site,
                  .stack = program.end.stack,
                  .time = program.end.time};
  if (job.RankOf(index) != kNoRank) finding.culprits = {job.RankOf(index)};
  for (size_t i = program.actions.size(); i-- > 0 && finding.site == 0;) {
    // That is noticed by a stream, at any time.
    if (program.actions.Peek(i).act == Act::kBadData) continue;
    finding.site = program.actions.Peek(i).site;
    finding.stack = program.actions.Peek(i).stack;
  }
  return finding;
}

Finding ExplainFailure(const History& history, size_t index) {
  const Job& job = history.job;
  const Program& program = job.programs[index];
  const End& end = program.end;
  const bool was_killed = end.how == End::How::kKilled;
  Finding finding = FindingAtEnd(job, index, was_killed ? Cause::kRankDeath : Cause::kException);
  const std::string place = finding.site == 0 ? ""
                            : end.site != 0   ? At(job, finding.site)
                                              : ", last seen" + At(job, finding.site);
  finding.chain = {job.NameOf(index) + " " + DescribeEnd(job, end) + place};
  if (end.message != 0) {
    finding.chain = {job.NameOf(index) + place + (place.starts_with(',') ? ", " : " ") +
                     DescribeEnd(job, end)};
  }

  const bool is_own_doing = !was_killed || end.code == SIGABRT || end.code == SIGSEGV;
  if (auto error = is_own_doing ? UnrecoveredError(job, index) : std::nullopt) {
    error->chain.push_back("it then " + DescribeEnd(job, end));
    return *error;
  }
  if (const std::optional<size_t> helper = KilledWorker(history, index)) {
    const End& death = job.programs[*helper].end;
    finding.cause = Cause::kRankDeath;
    finding.time = std::min(finding.time, death.time);
    finding.chain.insert(finding.chain.begin(),
                         job.NameOf(*helper) + " " + DescribeEnd(job, death));
    return finding;
  }
  // Another thread ended the process, and it may have been driving a rank that never joined.
  const bool was_joining = !was_killed && end.message == 0 && !program.actions.empty() &&
                           program.actions.back().act == Act::kInit &&
                           program.actions.back().IsOpen();
  if (was_joining)
    return {.where = finding.where,
            .time = finding.time,
            .chain = {"the process of " + finding.chain[0]}};
  if (BlamesPeer(job.texts[end.message])) {
    return {.where = finding.where,
            .time = finding.time,
            .chain = {finding.chain[0],
                      "that error points to another rank, and the tape does not show which"}};
  }
  return finding;
}

}  // namespace ranktape
