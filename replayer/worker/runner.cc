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
struct Actor {
  Actor(const Stage& stage, size_t slot)
      : device(stage, stage.part.ranks[slot]),
        calls(stage, slot, device),
        allocations(stage, device) {}

  Device device;
  Calls calls;
  Allocations allocations;
};

class Runner {
 public:
  Runner(const Stage& stage, const std::string& path)
      : stage_(stage), part_(stage.part), coordinator_(stage.coordinator), files_(coordinator_) {
    for (size_t slot = 0; slot < part_.ranks.size(); ++slot) actors_.emplace_back(stage, slot);
    const Quiet quiet;
    cues_ = Descriptor(open(CuesPath(path).c_str(), O_RDONLY | O_CLOEXEC));
  }

  [[noreturn]] void Run(size_t index) {
    Prepare();
    if (std::ranges::any_of(actors_, [](const Actor& actor) { return actor.calls.joins() > 0; }))
      AbortWhenEnding(index);
    ScriptReader script = Read();
    if (has_threads_) {
      RunOnThreads(script, steps_, streams_, [&](const Step& step) { Enter(step); });
    } else {
      while (const Step* step = script.Next()) Enter(*step);
    }
    PassSkippedTurns();
    Finish(part_.end);
  }

 private:
  ScriptReader Read() const {
    return {part_, [this, offset = off_t{0}](char* into, size_t size) mutable {
              const Quiet quiet;
              const ssize_t count = TEMP_FAILURE_RETRY(pread(cues_.get(), into, size, offset));
              if (count < 0) coordinator_.GiveUp(WithErrno("cannot read a worker's script"));
              offset += count;
              return static_cast<size_t>(count);
            }};
  }

  // Makes all that would otherwise have to be made, and waited for, on the way.
  void Prepare() {
    ScriptReader script = Read();
    std::set<TextId> blocking;
    while (const Step* step = script.Next()) {
      const Action& action = step->action;
      Actor& actor = actors_[step->slot];
      actor.device.Prepare(action);
      actor.calls.Prepare(*step);
      files_.Prepare(action);
      if (part_.settings.is_paced) pacer_.Prepare(*step, actor.device);
      ++steps_[step->slot];
      has_threads_ = has_threads_ || action.thread != 0;
      if (action.act == Act::kStream && action.Has(kBlocking) &&
          blocking.insert(action.stream).second)
        streams_.push_back(action);
    }
    for (Actor& actor : actors_) {
      actor.calls.AllocateBuffers();
      if (part_.settings.holds_back_memory) actor.allocations.HoldBack(actor.calls.joins());
    }
  }

  // A collective that waits keeps its GPU busy. One abort may wait for another, so each has a
  // thread.
  void AbortWhenEnding(size_t index) {
    Board& board = coordinator_.board();
    board.GpuUser(index) = getpid();
    const Quiet quiet;
    std::thread([this, &board, index] {
      const Quiet own;
      coordinator_.AwaitEnding();
      ExpectAbortErrors();
      std::vector<std::jthread> aborts;
      for (Actor& actor : actors_) {
        for (ncclComm_t handle : actor.calls.Abandon()) {
          aborts.emplace_back([&board, handle] {
            const Quiet unseen;
            if (ncclCommAbort(handle) == ncclSuccess) ++board.aborted;
          });
        }
      }
      aborts.clear();
      board.GpuUser(index) = 0;
    }).detach();
  }

  void Enter(const Step& step) {
    const Action& action = step.action;
    Actor& actor = actors_[step.slot];
    actor.device.Select();
    if (part_.settings.is_paced) pacer_.Before(step, actor.device);
    coordinator_.ParkIfEnding();
    if (step.role != Cue::kAct) return actor.calls.Perform(step);
    if (skipping_ && !SurvivesSkip(action)) return Skip(action);
    PassSkippedTurns();
    if (action.turn != 0) coordinator_.AwaitTurn(action.turn);
    SetSite(stage_.Text(action.site));
    Perform(step, actor);
    if (step.ends_turn) coordinator_.FinishTurn(action.turn);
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

  void Perform(const Step& step, Actor& actor) {
    const Action& action = step.action;
    if (action.Is(trait::kCommunicates)) return actor.calls.Perform(step);
    if (action.IsFile()) return files_.Perform(action, part_.texts);
    switch (action.act) {
      case Act::kStream:
        return actor.device.DeclareStream(action);
      case Act::kEventRecord:
        return actor.device.RecordEvent(action);
      case Act::kEventWait:
        return actor.device.WaitForEvent(action);
      case Act::kSync:
        return actor.device.Synchronize(action);
      case Act::kQuery:
        return actor.device.Query(action);
      case Act::kCaptureBegin:
      case Act::kCaptureEnd:
        return actor.device.Capture(action);
      case Act::kPost:
      case Act::kAwait:
        return Annotate(ranktape_order, action.label() == 0 ? nullptr : stage_.Text(action.label()),
                        action.act == Act::kAwait);
      case Act::kAlloc:
        return Allocate(action, actor.allocations);
      case Act::kFree:
        return skipping_ && keeps_memory_ ? void() : actor.allocations.Free(action);
      case Act::kStep:
        return Annotate(ranktape_step);
      case Act::kOmittedSteps:
        return Annotate(ranktape_omitted, action.omitted(), uint64_t{0});
      case Act::kOmittedCalls:
        return Annotate(ranktape_omitted, uint64_t{0}, action.omitted());
      case Act::kState:
        return Annotate(ranktape_state, stage_.Text(action.state_name()),
                        stage_.Text(action.state_type()), static_cast<int>(action.moment()));
      case Act::kThreadDied:
        return Annotate(ranktape_thread_exception, stage_.Text(action.exception()), nullptr);
      case Act::kError:
        return Annotate(ranktape_call_failed, stage_.Text(action.function()), action.result());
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
    SetSite(stage_.Text(end.site));
    if (end.Failed()) {
      if (end.message != 0 || end.site != 0) {
        Annotate(ranktape_exception, stage_.Text(end.message), nullptr);
      }
      if (end.how == End::How::kExited) _exit(end.code);
      DieOf(EndsProcess(end.code) ? end.code : SIGKILL);
    }
    if (!end.IsGone()) {
      const bool is_rank = part_.helper.empty();
      Annotate(ranktape_parked, is_rank && end.how == End::How::kBusy);
      // Its peers may still need what its streams have queued.
      if (is_rank) Park();
    }
    for (const Actor& actor : actors_) {
      actor.device.Select();
      if (actor.device.is_used()) actor.device.Synchronize({.flags = kDevice});
    }
    coordinator_.ParkIfEnding();
    // Without unwinding, which would close files that the program left open.
    std::exit(0);
  }

  const Stage& stage_;
  const Part& part_;
  const Coordinator& coordinator_;
  Descriptor cues_;
  std::deque<Actor> actors_;  // By slot.
  ScratchFiles files_;
  Pacer pacer_;
  std::vector<size_t> steps_ = std::vector<size_t>(part_.ranks.size());  // By slot.
  bool has_threads_ = false;
  Actions streams_{NewActionTable()};
  bool skipping_ = false;
  bool keeps_memory_ = false;  // While it skips.
  std::vector<uint32_t> skipped_turns_;
};

}  // namespace

void RunScript(const Stage& stage, const std::string& path, size_t index) {
  Runner(stage, path).Run(index);
}

}  // namespace ranktape
