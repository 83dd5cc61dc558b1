// One sentence for each fact of diagnosis/errors/facts.h.

#include <cstring>

#include "absl/strings/str_cat.h"
#include "analysis/report/sentences/sentences.h"
#include "base/words.h"

namespace ranktape {
namespace {

const char* AndReacted(fact::Reaction reaction) {
  switch (reaction) {
    case fact::Reaction::kWentOn:
      return " and went on";
    case fact::Reaction::kSkippedStep:
      return " and skipped the rest of that step";
    case fact::Reaction::kNone:
      break;
  }
  return "";
}

// " (ncclInvalidArgument)". Empty for the many CUDA errors that jobs rarely meet.
std::string ResultName(const fact::LibraryCallFailed& error) {
  struct Known {
    bool is_nccl;
    int result;
    const char* name;
  };
  constexpr Known kKnown[] = {
      {true, 1, "ncclUnhandledCudaError"},   {true, 2, "ncclSystemError"},
      {true, 3, "ncclInternalError"},        {true, 4, "ncclInvalidArgument"},
      {true, 5, "ncclInvalidUsage"},         {true, 6, "ncclRemoteError"},
      {false, 2, "out of memory"},           {false, 214, "uncorrectable ECC error"},
      {false, 700, "illegal memory access"}, {false, 702, "launch timeout"},
      {false, 710, "device-side assert"},    {false, 719, "launch failure"}};
  for (const Known& known : kKnown) {
    if (known.is_nccl == error.is_nccl && known.result == error.result)
      return absl::StrCat(" (", known.name, ")");
  }
  return "";
}

std::string Word(const Phrases& say, const fact::AllocationFailed& error) {
  return say.Who(error.program) + " failed to allocate " + RoundBytes(error.bytes) +
         say.At(error.site) + AndReacted(error.reaction);
}

std::string Word(const Phrases& say, const fact::FileCallFailed& error) {
  return absl::StrCat(say.Who(error.program), " got \"", std::strerror(error.os_error), "\" for ",
                      error.path, say.At(error.site), AndReacted(error.reaction));
}

std::string Word(const Phrases& say, const fact::LibraryCallFailed& error) {
  return absl::StrCat(say.Who(error.program), " got error ", error.result, ResultName(error),
                      " from ", say.Text(error.function), say.At(error.site),
                      AndReacted(error.reaction), error.reason == 0 ? "" : ": ",
                      say.Text(error.reason));
}

std::string Word(const Phrases&, const fact::RanksShareGpu& shared) {
  return NameRanks(shared.ranks) + " all use GPU " + shared.gpu;
}

std::string Word(const Phrases& say, const fact::ForbiddenInCapture& call) {
  const std::string who = call.thread == call.capturing_thread ? "it"
                          : call.thread == 0                   ? "its main thread"
                                             : "its thread " + say.Text(call.thread);
  return who + " made that call during a graph capture" +
         (call.capture_site != 0 ? " that began" : "") + say.At(call.capture_site) +
         ", which forbids it";
}

std::string Word(const Phrases& say, const fact::ThreadDied& thread) {
  return "a thread of " + say.Who(thread.program) + say.At(thread.site) + " ended with " +
         say.Text(thread.exception);
}

std::string Word(const Phrases& say, const fact::ProgramFailed& failure) {
  const std::string who = say.Who(failure.program);
  const std::string how = say.HowItEnded(failure.program);
  const std::string place =
      failure.is_last_seen ? say.LastSeenAt(failure.site) : say.At(failure.site);
  if (say.job().programs[failure.program].end.message == 0) return who + " " + how + place;
  // An exception's message can be long, so it comes last.
  return who + place + (failure.is_last_seen ? ", " : " ") + how;
}

std::string Word(const Phrases& say, const fact::Preempted& preempted) {
  return "this is a preemption: " + say.Who(preempted.program) + " got SIGTERM, " +
         (preempted.saved != 0 ? "the job saved " + say.Text(preempted.saved) + ", and the rank "
                               : "and ") +
         say.HowItEnded(preempted.program);
}

std::string Word(const Phrases& say, const fact::ExitedWhileJoining& joining) {
  return "the process of " + Word(say, joining.failure);
}

std::string Word(const Phrases& say, const fact::ThenFailed& failure) {
  return "it then " + say.HowItEnded(failure.program);
}

std::string Word(const Phrases&, const fact::ErrorBlamesPeer&) {
  return "that error points to another rank, and the tape does not show which";
}

std::string Word(const Phrases&, const fact::DeviceUnusable&) {
  return "no later work on that device could succeed, and it never finished another step";
}

std::string Word(const Phrases&, const fact::AllocationsKeptFailing& retries) {
  return absl::StrCat(retries.count,
                      " more allocations failed, and it never finished another step");
}

std::string Word(const Phrases& say, const fact::LoadedBeforeFailure& load) {
  return "it had finished no step since it loaded " + say.Text(load.path) + say.At(load.site);
}

std::string Word(const Phrases& say, const fact::LoadedWrongShape& load) {
  return NameRanks(load.ranks) + " loaded state that does not fit" + say.At(load.site) +
         (load.path == 0 ? "" : ", from " + say.Text(load.path));
}

std::string Word(const Phrases& say, const fact::StateShapes& state) {
  return say.Text(state.name) + " is " + say.Text(state.type) + ", and its parameter is " +
         say.Text(state.parameter_type);
}

std::string Word(const Phrases&, const fact::MemoryFragmented& memory) {
  return "it was fragmentation: only " + RoundBytes(memory.live) +
         " was live, and the cache held " + RoundBytes(memory.cached) +
         " in segments that it could neither use nor release";
}

std::string Word(const Phrases&, const fact::MemoryGrew& growth) {
  return absl::StrCat("live memory had grown by ", RoundBytes(growth.bytes_per_step),
                      " a step for ", growth.steps, " steps",
                      growth.site.empty() ? "" : ", most of it from " + growth.site);
}

std::string Word(const Phrases&, const fact::DeviceFull& memory) {
  if (memory.request > memory.capacity)
    return "that is more than the whole device, which has " + RoundBytes(memory.capacity);
  return "the device was full: " + RoundBytes(memory.live) + " of its " +
         RoundBytes(memory.capacity) + " was live";
}

std::string Word(const Phrases& say, const fact::OthersFilledDevice& others) {
  return NameRanks(others.ranks) + " put " + RoundBytes(others.bytes) + " on the GPU of " +
         say.Who(others.device) + say.At(others.site);
}

}  // namespace

std::string Sentence(const Phrases& say, const fact::AboutErrors& any) {
  return std::visit([&](const auto& one) { return Word(say, one); }, any);
}

}  // namespace ranktape
