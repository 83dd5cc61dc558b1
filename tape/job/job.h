// A job as one program of actions per rank: what text tapes, recorded tapes and the model's runs
// all become. A history is a job whose actions carry times, so that it also says what came back.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/limits.h"
#include "tape/job/actions.h"

namespace ranktape {

// It only grows, so copies share it. Like the table of actions, it is not for several threads.
class Texts {
 public:
  Texts() { Add(""); }

  TextId Add(std::string_view text);
  const std::string& operator[](TextId id) const { return pool_->texts[id]; }

 private:
  struct Pool {
    std::deque<std::string> texts;
    std::unordered_map<std::string_view, TextId> ids;
  };
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
};

struct End {
  enum class How : uint8_t {
    kExited,   // code: its exit code
    kKilled,   // code: the signal, or 0 if nobody saw it
    kBusy,     // It stayed in host code while others needed it.
    kCut,      // What it did or would do next is not known.
    kRunning,  // Like kCut, but it may be moving right now.
  };
  How how = How::kExited;
  int code = 0;
  TextId message = 0;  // An exception's.
  TextId site = 0;
  TextId stack = 0;
  uint64_t time = 0;

  bool Failed() const { return how == How::kKilled || (how == How::kExited && code != 0); }
  bool IsGone() const { return how == How::kKilled || how == How::kExited; }
};

struct Program {
  Actions actions;
  End end;
  ProcessId process = 0;  // Non-zero ones are equal for ranks that one process drives.
  // The rest is for helpers.
  std::string name;
  Rank owner = kNoRank;
  bool is_command = false;  // Its exit status is the job's.
  bool is_earlier = false;  // It belongs to an earlier run, which ended before this one began.
};

struct Group {
  std::string name;
  std::vector<Rank> members;  // kNoRank where the tape does not show who it is.
  bool is_gloo = false;       // Gloo's.

  int size() const { return static_cast<int>(members.size()); }
  // -1 if the rank is not a member.
  Member MemberOf(Rank rank) const;
};

struct Job {
  int ranks = 0;
  std::vector<Program> programs;  // The ranks in order, then the helpers.
  std::vector<Group> groups;      // The first is `world`.
  uint64_t capacity = 0;          // Of one device; 0 if unknown.
  bool rendezvous = false;        // No send finishes before its receiver starts.
  Texts texts;
  std::shared_ptr<ActionTable> table = NewActionTable();  // For all its programs.

  // Sets up an empty job.
  void SetRanks(int count);
  bool IsRank(size_t program) const { return program < static_cast<size_t>(ranks); }
  // The rank that answers for a program.
  Rank RankOf(size_t program) const;
  // "rank 3", or a helper's name with its rank.
  std::string NameOf(size_t program) const;
};

uint64_t CountActions(const Job& job);

// Whether the action still happens when `then=skip-step` drops the rest of a step: unwinding
// frees and closes, and what a program sets up on first use it would set up later.
bool SurvivesSkip(const Action& action);

// The rank whose GPU the action of a rank's program uses.
inline Rank DeviceOf(size_t program, const Action& action) {
  return action.device != kNoRank ? action.device : static_cast<Rank>(program);
}

// Whether another thread's action can be entered while this one blocks. NCCL's calls queue up on
// their stream and their communicator, so those cannot pass a call that is still connecting.
bool MayOvertake(const Action& blocked, const Action& next, const Actions& program);

// For each action, how many earlier calls of the program had the same partners. Calls that are
// meant for each other have equal numbers.
std::vector<uint32_t> NumberCalls(const Program& program);

}  // namespace ranktape
