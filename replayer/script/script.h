// What one worker process is to do: a small part that it reads whole, and cues that it streams, so
// that its memory does not grow with the tape. Both files last only as long as the replay.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/files.h"
#include "tape/job/job.h"

namespace ranktape {

// It has no padding, so that it can be hashed and compared as bytes.
struct InstructionBody {
  enum Role : uint8_t {
    kAct,
    kGraphBegin,   // The calls up to kGraphLaunch are one CUDA graph.
    kGraphLaunch,  // action: the last of those calls
    kAboutToFail,  // The rank is about to fail. `amount` of its calls finish, and no later one.
  };

  Action action;  // With no times.
  Role role = kAct;
  bool ends_turn = false;
  bool ends_thread = false;
  uint8_t slot = 0;    // Which of the part's ranks acts.
  int32_t child = -1;  // The group that a split makes for it.
};

struct Instruction : InstructionBody {
  uint32_t number = 0;  // From NumberCalls.
  uint64_t gap = 0;     // In a paced script, the time since the step before.
};

struct WorkerSetup {
  struct Membership {
    std::string group;
    int size = 0;
    std::vector<int> members;  // By slot.
  };
  struct Settings {
    int world = 0;
    uint64_t capacity = 0;
    bool is_paced = false;
    bool checks_every_call = false;
    bool holds_back_memory = false;
    bool shares_gpu = false;
  };

  Settings settings;
  std::vector<Rank> ranks;              // A helper has its owner, or kNoRank.
  std::vector<int> gpus;                // By rank. -1 for one on another host.
  std::vector<Membership> memberships;  // By group.
  std::string helper;                   // Its name. Empty for ranks.
  int role = 0;                         // A helper's ranktape_role.
  End end;
  Texts texts;
};

class ScriptWriter {
 public:
  // The ids in the part's end and in the steps are those of `texts`.
  static absl::StatusOr<ScriptWriter> Create(const std::string& path, WorkerSetup setup,
                                             const Texts& texts);
  void Add(const Instruction& instruction);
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
  // `fill` reads the next bytes of CuesPath, and returns 0 at its end.
  ScriptReader(const WorkerSetup& setup, std::function<size_t(char*, size_t)> fill);
  // Null at the end. The step lasts until the next call.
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
