#include "replayer/worker/runner.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <set>
#include <thread>

#include "base/words.h"
#include "faults/fault.h"
#include "replayer/worker/allocations.h"
#include "replayer/worker/annotations.h"
#include "replayer/worker/calls.h"
#include "replayer/worker/pacer.h"
#include "replayer/worker/scratch_files.h"
#include "replayer/worker/threads.h"

namespace ranktape {
namespace {

[[noreturn]] void DieOf(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  _exit(128 + signal);  // The first process of a namespace cannot signal itself.
}

// What the worker has for one of its ranks.
struct RankState {
  RankState(const WorkerContext& context, size_t slot)
      : device(context, context.setup.ranks[slot]),
        calls(context, slot, device),
        allocations(context, device) {}

  Device device;
  Calls calls;
  Allocations allocations;
};

class Runner {
 public:
  Runner(const WorkerContext& context, const std::string& path)
      : context_(context),
        setup_(context.setup),
        coordinator_(context.coordinator),
        files_(coordinator_) {
    for (size_t slot = 0; slot < setup_.ranks.size(); ++slot) ranks_.emplace_back(context, slot);
    const Quiet quiet;
    instructions_ = Descriptor(open(InstructionsPath(path).c_str(), O_RDONLY | O_CLOEXEC));
  }

  [[noreturn]] void Run(size_t index) {
    Prepare();
    if (std::ranges::any_of(ranks_, [](const RankState& state) { return state.calls.joins() > 0; }))
      AbortWhenEnding(index);
    ScriptReader script = Read();
    if (has_threads_) {
      RunOnThreads(script, instruction_counts_, streams_,
                   [&](const Instruction& instruction) { Enter(instruction); });
    } else {
      while (const Instruction* instruction = script.Next()) Enter(*instruction);
    }
    PassSkippedTurns();
    Finish(setup_.end);
  }

 private:
  ScriptReader Read() const {
    return {setup_, [this, offset = off_t{0}](char* into, size_t size) mutable {
              const Quiet quiet;
              const ssize_t count =
                  TEMP_FAILURE_RETRY(pread(instructions_.get(), into, size, offset));
              if (count < 0) coordinator_.GiveUp(WithErrno("cannot read a worker's script"));
              offset += count;
              return static_cast<size_t>(count);
            }};
  }

  // Makes all that would otherwise have to be made, and waited for, on the way.
  void Prepare() {
    ScriptReader script = Read();
    std::set<TextId> blocking;
    while (const Instruction* instruction = script.Next()) {
      const Action& action = instruction->action;
      RankState& state = ranks_[instruction->slot];
      state.device.Prepare(action);
      state.calls.Prepare(*instruction);
      files_.Prepare(action);
      if (setup_.settings.is_paced) pacer_.Prepare(*instruction, state.device);
      ++instruction_counts_[instruction->slot];
      has_threads_ = has_threads_ || action.thread != 0;
      if (action.act == Act::kStream && action.Has(kBlocking) &&
          blocking.insert(action.stream).second)
        streams_.push_back(action);
    }
    for (RankState& state : ranks_) {
      state.calls.AllocateBuffers();
      if (setup_.settings.holds_back_memory) state.allocations.HoldBack(state.calls.joins());
    }
  }

  // A collective that waits keeps its GPU busy. One abort may wait for another, so each has a
  // thread.
  void AbortWhenEnding(size_t index) {
    ControlBlock& control = coordinator_.control();
    control.GpuUser(index) = getpid();
    const Quiet quiet;
    std::thread([this, &control, index] {
      const Quiet own;
      coordinator_.AwaitEnding();
      ExpectAbortErrors();
      std::vector<std::jthread> aborts;
      for (RankState& state : ranks_) {
        for (ncclComm_t handle : state.calls.Abandon()) {
          aborts.emplace_back([&control, handle] {
            const Quiet unseen;
            if (ncclCommAbort(handle) == ncclSuccess) ++control.aborted;
          });
        }
      }
      aborts.clear();
      control.GpuUser(index) = 0;
    }).detach();
  }

  void Enter(const Instruction& instruction) {
    const Action& action = instruction.action;
    RankState& state = ranks_[instruction.slot];
    state.device.Select();
    if (setup_.settings.is_paced) pacer_.Before(instruction, state.device);
    coordinator_.ParkIfEnding();
    if (instruction.role != Instruction::kAct) return state.calls.Perform(instruction);
    if (skipping_ && !SurvivesSkip(action)) return Skip(action);
    PassSkippedTurns();
    if (action.turn != 0) coordinator_.AwaitTurn(action.turn);
    SetSite(context_.Text(action.site));
    Perform(instruction, state);
    if (instruction.ends_turn) coordinator_.FinishTurn(action.turn);
  }

  void Skip(const Action& action) {
    if (action.turn != 0) skipped_turns_.push_back(action.turn);
    if (action.act == Act::kStep) skipping_ = false;
  }

  // The program must not wait for turns that it dropped, and finishing them early would let later
  // ones overtake earlier ones. So a thread stands in line for it.
  void PassSkippedTurns() {
    if (skipped_turns_.empty()) return;
    const Quiet quiet;
    std::thread([&coordinator = coordinator_, turns = std::exchange(skipped_turns_, {})] {
      for (const uint32_t turn : turns) {
        coordinator.AwaitTurn(turn);
        coordinator.FinishTurn(turn);
      }
    }).detach();
  }

  void Perform(const Instruction& instruction, RankState& state) {
    const Action& action = instruction.action;
    if (action.Is(trait::kCommunicates)) return state.calls.Perform(instruction);
    if (action.IsFile()) return files_.Perform(action, setup_.texts);
    switch (action.act) {
      case Act::kStream:
        return state.device.DeclareStream(action);
      case Act::kEventRecord:
        return state.device.RecordEvent(action);
      case Act::kEventWait:
        return state.device.WaitForEvent(action);
      case Act::kSync:
        return state.device.Synchronize(action);
      case Act::kQuery:
        return state.device.Query(action);
      case Act::kCaptureBegin:
      case Act::kCaptureEnd:
        return state.device.Capture(action);
      case Act::kPost:
      case Act::kAwait:
        return Annotate(ranktape_order,
                        action.label() == 0 ? nullptr : context_.Text(action.label()),
                        action.act == Act::kAwait);
      case Act::kAlloc:
        return Allocate(action, state.allocations);
      case Act::kFree:
        return skipping_ && keeps_memory_ ? void() : state.allocations.Free(action);
      case Act::kStep:
        return Annotate(ranktape_step);
      case Act::kOmittedSteps:
        return Annotate(ranktape_omitted, action.omitted(), uint64_t{0});
      case Act::kOmittedCalls:
        return Annotate(ranktape_omitted, uint64_t{0}, action.omitted());
      case Act::kState:
        return Annotate(ranktape_state, context_.Text(action.state_name()),
                        context_.Text(action.state_type()), static_cast<int>(action.moment()));
      case Act::kThreadDied:
        return Annotate(ranktape_thread_exception, context_.Text(action.exception()), nullptr);
      case Act::kError:
        return Annotate(ranktape_call_failed, context_.Text(action.function()), action.result(),
                        context_.Text(action.reason()));
      case Act::kNewGroup:
        return Annotate(ranktape_new_group, context_.Text(action.label()),
                        context_.Text(action.members()));
      case Act::kSignal:
        return Annotate(ranktape_signal_handled, action.signal());
      case Act::kHandling:
        return Annotate(ranktape_handling, context_.Text(action.exception()), nullptr);
      case Act::kStoreWait:
        Annotate(ranktape_begin_store_wait, context_.Text(action.label()));
        if (instruction.ends_turn) coordinator_.FinishTurn(action.turn);
        return Finish({.how = End::How::kCut});
      default:  // What a history observed is not for a program to do.
        return;
    }
  }

  void Allocate(const Action& action, Allocations& allocations) {
    ranktape_outcome outcome = RANKTAPE_FAIL_AND_RETRY;
    for (int tries = 0; outcome == RANKTAPE_FAIL_AND_RETRY && tries <= kRetries; ++tries)
      outcome = allocations.Allocate(action);
    if (outcome == RANKTAPE_GO_ON) return;
    if (outcome == RANKTAPE_FAIL || outcome == RANKTAPE_FAIL_AND_RETRY) _exit(1);
    skipping_ = true;
    keeps_memory_ = outcome == RANKTAPE_FAIL_AND_HOLD;
  }

  [[noreturn]] void Finish(const End& end) const {
    coordinator_.ParkIfEnding();
    SetSite(context_.Text(end.site));
    if (end.Failed()) {
      if (end.message != 0 || end.site != 0) {
        Annotate(ranktape_exception, context_.Text(end.message), nullptr);
      }
      if (end.how == End::How::kExited) _exit(end.code);
      DieOf(EndsProcess(end.code) ? end.code : SIGKILL);
    }
    if (!end.IsGone()) {
      const bool is_rank = setup_.helper.empty();
      Annotate(ranktape_parked, is_rank && end.how == End::How::kBusy);
      // Its peers may still need what its streams have queued.
      if (is_rank) Park();
    }
    for (const RankState& state : ranks_) {
      state.device.Select();
      if (state.device.is_used()) state.device.Synchronize({.flags = kDevice});
    }
    coordinator_.ParkIfEnding();
    if (end.site != 0) Annotate(ranktape_exit_site, context_.Text(end.site));
    // Without unwinding, which would close files that the program left open.
    std::exit(0);
  }

  const WorkerContext& context_;
  const WorkerSetup& setup_;
  const Coordinator& coordinator_;
  Descriptor instructions_;
  std::deque<RankState> ranks_;  // By slot.
  ScratchFiles files_;
  Pacer pacer_;
  std::vector<size_t> instruction_counts_ = std::vector<size_t>(setup_.ranks.size());  // By slot.
  bool has_threads_ = false;
  Actions streams_{NewActionTable()};
  bool skipping_ = false;
  bool keeps_memory_ = false;  // While it skips.
  std::vector<uint32_t> skipped_turns_;
};

}  // namespace

void RunScript(const WorkerContext& context, const std::string& path, size_t index) {
  Runner(context, path).Run(index);
}

}  // namespace ranktape
