// The script that tells one replay worker what to do. `ranktape replay` writes it
// (replayer/scripting.h), and the worker process reads it.
//
// A script is two files. The `WorkerSetup` is small, and the worker reads it whole. The
// `Instruction`s, about one for each action, are streamed, so that a worker's memory does not grow
// with the length of the tape. Both files last only as long as the replay, so their format is
// private and may change in any release.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/files.h"
#include "tape/job/job.h"

namespace ranktape {

// The fields of an instruction that repeat from one training step to the next. The file refers back
// to a body that it has seen recently. It has no padding, so that it can be hashed and compared as
// bytes.
struct InstructionBody {
  enum Role : uint8_t {
    kAct,          // Perform `action`.
    kGraphBegin,   // The calls up to kGraphLaunch make one CUDA graph.
    kGraphLaunch,  // Launch that graph. `action` is the last of its calls.
    // The rank will fail soon. Its first `action.finished_calls()` calls must finish, and no later
    // one may.
    kAboutToFail,
  };

  Action action;  // Without its times.
  Role role = kAct;
  bool ends_turn = false;    // It is the last action with its turn, so the next turn may begin.
  bool ends_thread = false;  // It is its thread's last instruction.
  uint8_t slot = 0;          // The rank that acts, as an index into WorkerSetup::ranks.
  int32_t child = -1;  // For a split: the group that it creates for this rank, or -1 for none.
};

// One thing for a worker to do.
struct Instruction : InstructionBody {
  uint32_t number = 0;  // A call's number from NumberCalls, which selects its data pattern.
  uint64_t gap = 0;     // In a paced replay, the nanoseconds since the instruction before.
};

// What a worker needs to know before it starts. A worker runs one helper, or one or more ranks.
struct WorkerSetup {
  // A group, and where the worker's ranks are in it.
  struct Membership {
    std::string group;
    int size = 0;
    std::vector<int> members;  // By slot: the rank's number in the group, or -1.
  };
  struct Settings {
    int world = 0;                   // How many ranks the job has.
    uint64_t capacity = 0;           // The memory of a recorded GPU, or 0 if unknown.
    bool is_paced = false;           // Keep the recorded time between calls.
    bool checks_every_call = false;  // Check the data of all calls, and not just of a sample.
    bool holds_back_memory = false;  // Fill a larger GPU until only `capacity` is left.
    bool poses_as_host = false;      // Other ranks use the same GPU, and reach it by sockets.
  };

  Settings settings;
  std::vector<Rank> ranks;  // By slot. A helper has one entry: its owner, or kNoRank.
  std::vector<int> gpus;    // By global rank: its device number, or -1 if another task runs it.
  std::vector<Membership> memberships;  // By group.
  std::string helper;                   // The helper's name. Empty if the worker runs ranks.
  int role = 0;  // A helper's ranktape_role, from recorder/shared/annotate.h.
  End end;       // How the worker ends after its last instruction.
  Texts texts;   // The texts that `end` and the instructions refer to.
};

class ScriptWriter {
 public:
  // Starts the script at `path`. The text ids in `setup.end` and in the instructions refer to
  // `texts`. The script gets its own copy of only those that it uses.
  static absl::StatusOr<ScriptWriter> Create(const std::string& path, WorkerSetup setup,
                                             const Texts& texts);
  void Add(const Instruction& instruction);
  // Writes the remaining instructions and the setup, and reports any write that failed.
  absl::Status Finish();

 private:
  ScriptWriter(std::string path, Descriptor fd, WorkerSetup setup, const Texts& texts);
  void Translate(TextId& id);
  void Flush();

  std::string path_;
  Descriptor fd_;
  WorkerSetup setup_;
  const Texts& texts_;
  absl::flat_hash_map<TextId, TextId> ids_;
  TextId last_id_ = 0;
  std::vector<std::optional<InstructionBody>> recent_;
  std::string buffer_;
  int error_ = 0;
};

absl::StatusOr<WorkerSetup> ReadSetup(const std::string& path);

class ScriptReader {
 public:
  // `fill(buffer, size)` must read the next bytes of the file at InstructionsPath, and return how
  // many it read: 0 at the end.
  ScriptReader(const WorkerSetup& setup, std::function<size_t(char*, size_t)> fill);
  // The next instruction, or null at the end. The pointer is valid until the next call.
  const Instruction* Next();

 private:
  template <typename T>
  void Take(T& value);

  bool is_paced_;
  std::function<size_t(char*, size_t)> fill_;
  std::vector<Instruction> recent_;
  std::vector<char> buffer_;
  size_t at_ = 0;
  size_t end_ = 0;
};

inline std::string InstructionsPath(const std::string& path) { return path + ".instructions"; }

}  // namespace ranktape
