// One process's records, turned into actions. Which rank they belong to is decided afterwards.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/history.h"
#include "tape/chunk.h"

namespace ranktape {

struct Communicator {
  int size = 0;
  std::string name;
  std::set<int> joined;  // Members.
  bool on_host = false;
  bool has_wildcard = false;  // A receive took any sender, so its messages cannot be paired.
};

// What the processes of a tape have in common.
struct TapeContext {
  Job job;  // Collects the texts.
  std::string own_folder;
  std::vector<Communicator> communicators;  // An action's `group` is an index here, at first.
  std::unordered_map<uint64_t, int> communicator_ids;
  std::vector<std::pair<uint64_t, uint64_t>> same_identities;
  std::set<uint32_t> fired;
  std::set<std::string> notices;
  std::set<std::string> gaps;
  uint32_t handles = 0;
};

struct ProcessLog {
  struct Entry {
    Action action;
    int device = -1;  // -1: the host's.
    bool dropped = false;
  };
  struct Membership {
    int communicator;
    Member member;
    int device;
    Rank rank;
  };

  ProcessId id = 0;
  int parent_pid = 0;
  std::string program;
  uint64_t start = 0;
  Rank launcher_rank = kNoRank;
  int launcher_world = 0;
  uint32_t restarts = 0;
  std::optional<Record> declared;  // Its `rank` record.
  std::vector<Membership> memberships;
  std::vector<Entry> entries;
  bool used_device = false;
  int device = -1;  // The first that it selected or used.
  bool stepped = false;
  uint64_t capacity = 0;
  uint64_t lost = 0;
  std::vector<Library> libraries;
  // The ways in which its end was seen.
  std::optional<End> exception;
  std::optional<End> exit;
  std::optional<End> parked;
  std::optional<Action> killed;  // The fault.
  std::optional<Record> reaped;
  uint64_t gone = 0;
  // Its `reaped` and `signalled` records.
  std::vector<Record> about_others;
};

class ProcessLogBuilder {
 public:
  ProcessLogBuilder(ProcessId id, TapeContext& context) : context_(context) { log_.id = id; }

  void Add(const Chunk& chunk);
  // `now` is when the process was last known to be as its records leave it, or 0.
  ProcessLog Finish(uint64_t now) &&;

 private:
  // Short names that are reused, so that equal steps read alike.
  struct Names {
    std::string prefix;
    std::unordered_map<uint64_t, int> numbers;
    std::set<int> unused;
    int count = 0;

    std::string Of(uint64_t handle);
    void Forget(uint64_t handle);
  };
  struct Stream {
    int device = -1;
    bool undeclared = false;
  };
  struct Place {
    TextId site = 0;
    TextId stack = 0;
  };
  struct Opened {
    Kind kind;
    size_t first;  // Its entries.
    size_t end;
    uint64_t object = 0;
  };
  struct Poll {
    Record record;
    uint64_t last_time;
    size_t entries;  // How many there were when it began.
  };

  void Add(const Record& record);
  void AddLifecycle(const Record& record);
  void AddRemark(const Record& record);
  void AddCommunication(const Record& record);
  void AddOmitted(const Record& record);
  bool FillCall(ProcessLog::Entry& entry, const Record& record, Communicator& communicator);
  void AddHostWait(const Record& record);
  void AddStreamWork(const Record& record);
  void AddMemory(const Record& record);
  void AddFile(const Record& record);
  bool Join(const Record& init);
  void Returned(const Record& record);
  void ReturnedFromGloo(const Opened& opened, const Record& record);
  void KeepAsEvidenceIfOvertaken(size_t wait);
  void EndBatch(const Record& record);
  void AddQuery(const Record& record);
  void OpenPolls(uint64_t now);

  ProcessLog::Entry Make(Act act, const Record& record);
  ProcessLog::Entry MakeWait(Act act, const Record& record);
  void ForgetHostCall(uint64_t sequence);
  void OnStream(ProcessLog::Entry& entry, uint64_t handle);
  void Push(const ProcessLog::Entry& entry) { log_.entries.push_back(entry); }
  void PushOpen(ProcessLog::Entry entry, const Record& record);
  Place PlaceOf(uint32_t stack);
  const std::string& Text(uint32_t id) { return definitions_[id].text; }
  TextId Intern(const std::string& text) { return context_.job.texts.Add(text); }

  TapeContext& context_;
  ProcessLog log_;
  std::unordered_map<uint32_t, Definition> definitions_;
  std::unordered_map<uint32_t, Place> places_;
  std::unordered_map<uint64_t, Opened> opened_;                 // By sequence.
  std::map<uint32_t, std::vector<ProcessLog::Entry>> batches_;  // By thread.
  std::map<uint32_t, Poll> polls_;                              // By thread.
  std::set<uint32_t> calling_threads_;
  std::map<std::pair<uint64_t, int>, int> joined_;  // By identity and device.
  std::unordered_map<uint64_t, Stream> streams_;
  std::unordered_map<uint64_t, int> event_devices_;
  std::unordered_map<uint64_t, ProcessLog::Entry> allocations_;
  std::unordered_map<uint32_t, Action> files_;
  // Gloo's calls that may still be waited for, by sequence. Each has a stream of its own.
  std::map<uint64_t, ProcessLog::Entry> host_calls_;
  Names host_names_{"w"};
  Names stream_names_{"s"};
  Names event_names_{"e"};
  Names block_names_{"m"};
  Names tensor_names_{"t"};
};

}  // namespace ranktape
