// The class behind RunModel (model.h), which is the only way in for code outside this folder. Three
// files implement it: model.cc advances the programs, model_files.cc keeps track of their files,
// and model_faults.cc supplies the effects of faults.
//
// It reads actions from the input job, `job_`, and "emits" those that happen to the output job,
// `out_`. The two differ where a fault drops, adds or changes an action. Throughout, `p` is the
// index of a program.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "faults/trigger.h"
#include "model/devices.h"
#include "model/mispairing.h"
#include "model/model.h"
#include "model/schedule.h"

namespace ranktape {

class Model {
 public:
  Model(const Job& job, const Plan& plan);
  ModelRun Run() &&;

 private:
  // An index into the plan, or nothing for no fault.
  using FaultIndex = std::optional<size_t>;

  struct OpenFile {
    Action open;
    uint64_t bytes = 0;  // Read or written so far.
    FaultIndex fault;    // A fault that was chosen at the open, and strikes at a later byte.
  };
  // A thread that is blocked in an action.
  struct Wait {
    size_t action;  // Its index in the output program.
    Frontier frontier;
  };
  // One live allocation. A tensor lies inside a segment of the framework's cache, so the two are
  // counted in different totals.
  struct Block {
    uint64_t taken;  // The bytes that it takes from the device: 0 for a tensor.
    uint64_t held;   // The bytes that memory faults count: 0 for a segment.
  };
  // How far one program has come.
  struct ProgramState {
    size_t next = 0;                     // The index of its next action in the input.
    size_t resumed_at = 0;               // What `next` was when it last went on after waiting.
    absl::InlinedVector<Wait, 1> waits;  // One for each thread that is blocked.
    uint64_t steps = 0;
    uint64_t calls = 0;
    uint64_t held = 0;
    // The kinds of fault that can apply to it. Its tensors are counted only if kLimits are among
    // them.
    FaultKinds faults = 0;
    bool skipping = false;      // It is dropping the rest of a step, after a failed allocation.
    bool keeps_memory = false;  // While it skips, it drops its frees too.
    bool capturing = false;     // It is in a graph capture that forbids waiting.
    bool drained = false;       // It has begun its last wait, for all its calls, before it exits.
    bool ended = false;
    FaultIndex call_fault;        // The fault that fired on the framework call that it is in.
    std::vector<Action> put_off;  // The calls that `swap-calls` has postponed.
    bool owes_calls = false;      // They are due as soon as its present call has returned.
    absl::flat_hash_map<TextId, absl::InlinedVector<Block, 1>> allocations;
    std::map<Rank, uint64_t> own_bytes;  // What it has taken from each device.
    std::map<uint32_t, OpenFile> files;  // By handle.
    std::vector<uint32_t> numbers;       // NumberCalls of its program. Empty until it skips a step.
  };

  // Runs the programs until none can move: with `earlier` the helpers that stand for an earlier
  // run, and otherwise all the others.
  void RunToRest(bool earlier);
  // Takes the program one action further. Returns false if it is blocked or has ended.
  bool Advance(size_t p);
  // Whether the action must wait because its thread is blocked for another rank of the same
  // process.
  bool IsHeld(size_t p, const Action& action);
  void RunToEnd(size_t p);
  void Stop(size_t p, End end);
  // After the run, marks the actions that the rank is blocked in as open, and notes what it would
  // have done next.
  void LeaveAsItStands(Rank rank);
  // Emits the input action that the program has just reached, unchanged, and issues it to
  // `devices_`.
  void EmitOwn(size_t p);
  // Emits it without issuing it, for an action that has no bearing on what blocks.
  void NoteOwn(size_t p);
  // Emits and issues an action that is new or changed.
  void Emit(size_t p, Action action);
  void Issue(size_t p);
  void Perform(size_t p, const Action& action);
  void EmitOwnCall(size_t p);
  void Allocate(size_t p, const Action& action);
  void Free(size_t p, const Action& action);

  // These are in model_files.cc. A file's identity is a number, which follows it through renames.
  uint64_t FileAt(TextId path);
  void ChangePaths(const Action& action);
  void UseFile(size_t p, Action action);
  void Open(size_t p, Action action);
  void Transfer(size_t p, Action action);
  TextId FinalPath(size_t p, size_t from, TextId written) const;
  TextId ReaderPath(size_t writer, const Fault& fault, TextId written) const;
  void ActReader(size_t writer, size_t fault, const Action& open);
  Program WriterOf(size_t reader, TextId path) const;
  void ActWriter(size_t reader, size_t fault, const Action& open);

  // The rest is in model_faults.cc.
  //
  // Offers a chance to each fault, and returns the one that takes it. That fault has fired, unless
  // it strikes later, inside the call or the file. After a death, the program has ended. A
  // straggler fires and is not returned, since delays mean nothing here.
  FaultIndex Offer(size_t p, Chance chance, const Action& at);
  void Fire(size_t p, size_t fault, const Action& at);
  void Die(size_t p, const Fault& fault, const Action& at);
  // Emits the failed action at the site of `at`, and makes the program exit with code 1.
  void Fail(size_t p, Action failure, const Action& at);
  void CallUnderFaults(size_t p, const Action& call);
  void InitUnderFaults(size_t p, const Action& init);

  const Job& job_;
  const Plan& plan_;
  ModelRun run_;
  Job& out_ = run_.history.job;
  Devices devices_;
  Schedule schedule_;
  std::vector<ProgramState> states_;
  std::vector<uint64_t> used_bytes_;                   // By device.
  std::deque<Tally> job_tallies_;                      // By fault.
  std::deque<Tally> own_tallies_;                      // By program, then by fault.
  std::map<ProcessId, std::vector<size_t>> siblings_;  // The ranks of each process.
  std::set<size_t> held_;  // The programs for which IsHeld was last true.
  CallNumbers numbers_;
  std::map<TextId, uint64_t> names_;  // The identity of the file at each path.
  uint64_t files_ = 0;
  uint64_t clock_ = 0;  // Orders file actions and ends. It measures no real time.
};

}  // namespace ranktape
