// Defines what annotate.h declares.

#include "recorder/preload/annotations.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <utility>

#include "recorder/preload/files/file_choice.h"
#include "recorder/preload/files/open_files.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/interpreter.h"
#include "recorder/preload/stacks/stacks.h"

namespace ranktape::preload {

constinit thread_local Annotations annotations{};
std::atomic<bool> allocations_are_segments{false};

static ranktape_outcome OutcomeOf(Reaction reaction) {
  switch (reaction) {
    case Reaction::kCrash:
      return RANKTAPE_FAIL;
    case Reaction::kSkipStep:
      return RANKTAPE_FAIL_AND_SKIP_STEP;
    case Reaction::kRetry:
      return RANKTAPE_FAIL_AND_RETRY;
    case Reaction::kSkipAndHold:
      return RANKTAPE_FAIL_AND_HOLD;
  }
  return RANKTAPE_FAIL;
}

ranktape_outcome OfferAllocation(int device, uint64_t bytes) {
  const Firing firing = BeforeAllocation(device, bytes);
  if (!firing) return annotations.outcome = RANKTAPE_GO_ON;
  const Reaction then = session->replay ? FaultAt(firing.fault).then : Reaction::kCrash;
  return annotations.outcome = OutcomeOf(then);
}

namespace {

enum class StepsFrom : uint8_t { kNothing, kOptimizer, kMarks };
std::atomic<StepsFrom> steps_from{StepsFrom::kNothing};

std::atomic<uint32_t> exit_stack{0};
std::atomic<int> exiting_pid{0};

void Step(void* caller) {
  const uint32_t stack = QuickStack(caller);
  Emit({.stack = stack, .kind = Kind::kStep});
  AfterStep(stack);
}

void EmitException(Kind kind, const char* message, const char* frames, Flags flags = 0) {
  if (session == nullptr) return;
  Emit({.stack = frames != nullptr ? StackOfText(frames) : WholeStack(),
        .text = TextId(message),
        .kind = kind,
        .flags = flags});
}

void EmitText(Kind kind, const char* text, void* caller) {
  if (session != nullptr) Emit({.stack = QuickStack(caller), .text = TextId(text), .kind = kind});
}

}  // namespace

// Without the adapter, a child of multiprocessing would seem to exit at the line that started it.
uint32_t ExitStack() {
  if (exiting_pid == getpid()) return exit_stack;
  return HasPythonAdapter() && CanRecordPaths() ? WholeStack() : 0;
}

#pragma GCC visibility push(default)
extern "C" {

void ranktape_step() {
  if (!Recording()) return;
  // The first mark ends the step that the optimizer has just counted.
  if (steps_from != StepsFrom::kMarks &&
      steps_from.exchange(StepsFrom::kMarks) == StepsFrom::kOptimizer)
    return;
  Step(CALLER);
}

void ranktape_optimizer_step() {
  if (!Recording() || steps_from == StepsFrom::kMarks) return;
  steps_from = StepsFrom::kOptimizer;
  Step(CALLER);
}

void ranktape_state(const char* name, const char* shape, int at_first_step) {
  if (!Recording()) return;
  Emit({.stack = QuickStack(CALLER),
        .text = TextId(name),
        .peer =
            static_cast<int>(at_first_step != 0 ? StateMoment::kFirstStep : StateMoment::kLoaded),
        .number = TextId(shape),
        .kind = Kind::kState});
}

void ranktape_declare_rank(int rank, int world_size) {
  if (session == nullptr || rank < 0 || world_size <= rank) return;
  DeclareRank(rank, world_size);
  Emit({.amount = static_cast<uint64_t>(world_size),
        .stack = GivenStack(),
        .peer = rank,
        .kind = Kind::kRank});
}

void ranktape_declare_device(int device, int rank) {
  if (session != nullptr && device >= 0 && rank >= 0) DeclareDevice(device, rank);
}

void ranktape_declare_helper(const char* name, int owner, int role) {
  if (session == nullptr) return;
  DeclareHelper(name, owner);
  Emit({.text = TextId(name),
        .peer = owner,
        .kind = Kind::kRank,
        .flags = static_cast<Flags>(kHelper | (role == RANKTAPE_EARLIER_RUN ? kEarlier
                                               : role != RANKTAPE_HELPER    ? kCommand
                                                                            : 0))});
}

void ranktape_order(const char* name, int awaits) {
  // Only calls are judged by the order of threads, and only a thread's own can come before a start.
  if (!Recording() || (name == nullptr && awaits == 0 && !thread.makes_calls)) return;
  const KeepErrno keep;
  Emit({.text = TextId(name), .kind = Kind::kOrder, .flags = awaits != 0 ? kWaited : 0});
}

void ranktape_set_stack_source(const ranktape_stack_source* source) { SetStackSource(source); }

void ranktape_set_site(const char* site) {
  thread.has_site = site != nullptr;
  thread.site = site != nullptr && session != nullptr ? StackOfText(site) : 0;
}

void ranktape_begin_call(const char* name, const char* shape, const char* group) {
  if (annotations.call_depth++ > 0 || session == nullptr) return;
  annotations.outer = OperationNamed(name != nullptr ? name : "");
  annotations.shape = TextId(shape);
  annotations.group = TextId(group);
}

void ranktape_end_call() {
  if (annotations.call_depth == 0 || --annotations.call_depth > 0) return;
  annotations.outer = Operation::kNone;
  annotations.shape = annotations.group = 0;
  annotations.continues = false;
}

void ranktape_name_next_group(const char* group) {
  if (session != nullptr) annotations.next_group = TextId(group);
}

void ranktape_continue_call() { annotations.continues = true; }

void ranktape_flag_call(uint32_t flags) { annotations.call_flags = flags & kGuardFlags; }

void ranktape_new_group(const char* name, const char* members) {
  if (!Recording()) return;
  Emit({.stack = QuickStack(CALLER),
        .text = TextId(name),
        .number = TextId(members),
        .kind = Kind::kNewGroup});
}

uint64_t ranktape_begin_store_wait(const char* key) {
  if (!Recording()) return 0;
  return Emit({.stack = QuickStack(CALLER), .text = TextId(key), .kind = Kind::kStoreWait});
}

void ranktape_end_store_wait(uint64_t wait, int failure) {
  if (session != nullptr) EmitReturned(wait, failure);
}

void ranktape_set_segments(int on) { allocations_are_segments = on != 0; }

ranktape_outcome ranktape_before_tensor(uint64_t bytes, int device) {
  return Recording() ? OfferAllocation(device, bytes) : RANKTAPE_GO_ON;
}

ranktape_outcome ranktape_last_outcome() { return annotations.outcome; }

void ranktape_tensor_allocated(const void* pointer, uint64_t bytes, int device) {
  if (!Recording()) return;
  if (HasFaults()) NoteHeld(device, reinterpret_cast<uint64_t>(pointer), bytes);
  Emit({.object = reinterpret_cast<uint64_t>(pointer),
        .amount = bytes,
        .stack = QuickStack(CALLER),
        .result = pointer == nullptr ? kOutOfMemory : 0,
        .kind = Kind::kAlloc,
        .flags = kTensor,
        .device = static_cast<int16_t>(device)});
}

void ranktape_tensor_freed(const void* pointer, int device) {
  if (!Recording()) return;
  if (HasFaults()) NoteReleased(reinterpret_cast<uint64_t>(pointer));
  Emit({.object = reinterpret_cast<uint64_t>(pointer),
        .kind = Kind::kFree,
        .flags = kTensor,
        .device = static_cast<int16_t>(device)});
}

void ranktape_refuse_allocations(int on) { annotations.refuses_allocations = on != 0; }

void ranktape_set_quiet(int on) {
  if (thread.is_quiet == (on != 0)) return;
  thread.is_quiet = on != 0;
  thread.muted += thread.is_quiet ? 1 : -1;
}

void ranktape_alias_paths(const char* first, const char* second) {
  const char* paths[] = {first, second};
  for (int i = 0; i < 2; ++i) {
    std::free(const_cast<char*>(thread.aliases[i]));
    thread.aliases[i] = paths[i] != nullptr ? strdup(paths[i]) : nullptr;
  }
}

void ranktape_file_failed(const char* call, int fd, int flags, int error) {
  if (Recording()) FileFailed(call, fd, flags, error);
}

void ranktape_call_failed(const char* function, int result, const char* reason) {
  if (!Recording() || function == nullptr) return;
  Emit({.stack = QuickStack(CALLER),
        .text = TextId(function),
        .result = result,
        .number = TextId(reason),
        .kind = Kind::kError,
        .flags = static_cast<Flags>(std::strncmp(function, "nccl", 4) == 0 ? kNccl : 0)});
}

void ranktape_exception(const char* message, const char* frames) {
  EmitException(Kind::kException, message, frames);
}

void ranktape_thread_exception(const char* message, const char* frames) {
  EmitException(Kind::kException, message, frames, kThread);
}

void ranktape_handling(const char* message, const char* frames) {
  EmitException(Kind::kHandling, message, frames);
}

// It runs inside signal handlers, where no stack can be read.
void ranktape_signal_handled(int signal) {
  if (session == nullptr || !IsOwnProcess()) return;
  const KeepErrno keep;
  const bool was_in_handler = std::exchange(thread.is_in_handler, true);
  Emit({.result = signal, .kind = Kind::kSignalHandled});
  thread.is_in_handler = was_in_handler;
}

void ranktape_exit_site(const char* frames) {
  if (session == nullptr || frames == nullptr || exiting_pid == getpid()) return;
  exit_stack = StackOfText(frames);
  exiting_pid = getpid();
}

void ranktape_bad_data(const char* where) { EmitText(Kind::kBadData, where, CALLER); }

void ranktape_notice(const char* text) { EmitText(Kind::kNotice, text, CALLER); }

void ranktape_omitted(uint64_t steps, uint64_t calls) {
  if (session == nullptr) return;
  Emit({.stream = calls, .amount = steps, .kind = Kind::kOmitted});
  CountOmitted(steps, calls);
}

void ranktape_parked(int busy) {
  if (session == nullptr) return;
  FlushFiles();
  Emit({.stack = QuickStack(CALLER),
        .kind = Kind::kParked,
        .flags = static_cast<Flags>(busy != 0 ? kWasBusy : 0)});
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace ranktape::preload
