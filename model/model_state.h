// The model's own state. model.cc steps the programs, model_files.cc keeps their files, and
// model_faults.cc supplies the effects of faults.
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
  using FaultIndex = std::optional<size_t>;

  struct OpenFile {
    Action open;
    uint64_t bytes = 0;  // Read or written so far.
    FaultIndex fault;    // It waits among those still to come.
  };
  struct Wait {
    size_t action;  // In the history.
    Frontier frontier;
  };
  struct Block {
    uint64_t taken;  // Of the device.
    uint64_t held;   // As faults count it.
  };
  struct ProgramState {
    size_t next = 0;
    size_t resumed_at = 0;
    absl::InlinedVector<Wait, 1> waits;  // One for each thread that is blocked.
    uint64_t steps = 0;
    uint64_t calls = 0;
    uint64_t held = 0;
    FaultKinds faults = 0;  // Those that may name it. Only limits need its tensors counted.
    bool skipping = false;
    bool keeps_memory = false;  // While it skips.
    bool capturing = false;
    bool drained = false;
    bool ended = false;
    FaultIndex call_fault;  // On the framework's call that it is in.
    std::vector<Action> put_off;
    bool owes_calls = false;  // Those put off come once its present call has returned.
    absl::flat_hash_map<TextId, absl::InlinedVector<Block, 1>> allocations;
    std::map<Rank, uint64_t> own_bytes;  // By device.
    std::map<uint32_t, OpenFile> files;
    std::vector<uint32_t> numbers;  // Of its program's calls, once it has skipped any.
  };

  void RunToRest(bool earlier);
  // Takes one step in a program. Returns false if it cannot.
  bool Advance(size_t p);
  bool IsHeld(size_t p, const Action& action);
  void RunToEnd(size_t p);
  void Stop(size_t p, End end);
  void LeaveAsItStands(Rank rank);
  // Emits the action that the program has just come to.
  void EmitOwn(size_t p);
  // The same for one that the device does not notice.
  void NoteOwn(size_t p);
  void Emit(size_t p, Action action);
  void Issue(size_t p);
  void Perform(size_t p, const Action& action);
  void EmitOwnCall(size_t p);
  void Allocate(size_t p, const Action& action);
  void Free(size_t p, const Action& action);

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

  // Returns the fault that is chosen here. If it needs no later moment, it has fired, and a death
  // or a delay is over.
  FaultIndex Offer(size_t p, Chance chance, const Action& at);
  void Fire(size_t p, size_t fault, const Action& at);
  void Die(size_t p, const Fault& fault, const Action& at);
  // The program records the failure, and exits.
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
  std::vector<uint64_t> used_bytes_;  // By device.
  std::deque<Tally> job_tallies_;
  std::deque<Tally> own_tallies_;  // By program, then by fault.
  std::map<ProcessId, std::vector<size_t>> siblings_;
  std::set<size_t> held_;
  CallNumbers numbers_;
  std::map<TextId, uint64_t> names_;
  uint64_t files_ = 0;
  uint64_t clock_ = 0;
};

}  // namespace ranktape
