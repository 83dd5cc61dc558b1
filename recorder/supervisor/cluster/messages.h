// The messages that the supervisors of a multi-host job exchange, and the mailbox files that hold
// them. messages.capnp is their encoding, and describes every field of the structs below.
//
// In these names K is a part's index, N is a leader's term, and F is a fault's index.
//
//   status-K   The heartbeat of part K's supervisor. Creating the file claims that index.
//   lead-N     The heartbeat of the Nth leader. Creating the file wins the election.
//   sight-K    Part K's snapshot, when the leader has asked for one.
//   window-K   The newest records of part K, which belong to that snapshot.
//   end        The order to end the job.
//   killed-F   Fault F has killed a host.
//   hold-F     Fault F has paused a process in the middle of a file.
//   visit-F    A process of another part has opened that file.
//   speaker    Empty. The supervisor that creates it prints the verdict.
//   spoken     Empty. The verdict has been printed.
//   dead       Empty. No supervisor is writing these parts, so a new run must not join them.
//   machine    Identifies the machine that holds the simulated GPUs.
//
// Every Get function returns nothing if its file is missing, empty, half written, damaged or of
// another kind. Its caller then carries on as if no message had come yet.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recorder/supervisor/cluster/mailbox.h"
#include "recorder/supervisor/watch/monitor.h"
#include "recorder/supervisor/watch/watchdog.h"

namespace ranktape {

inline constexpr char kEndFile[] = "end";
inline constexpr char kVerdictClaimFile[] = "speaker";
inline constexpr char kVerdictPrintedFile[] = "spoken";
inline constexpr char kDeadFile[] = "dead";
inline constexpr char kMachineFile[] = "machine";

// One supervisor's heartbeat.
struct PartStatus {
  uint64_t heartbeat = 0;
  uint64_t answered = 0;  // The number of the last query that it has answered.
  JobProgress progress;
  bool is_finished = false;  // Its part of the tape is complete.
  bool has_failed = false;
  bool has_left = false;  // It will not touch the mailbox again.
  std::string host;
  std::string folder;  // The name of its part's folder within the tape.
};

// The leader's request that every supervisor report its progress afresh, or send a snapshot.
struct LeaderQuery {
  uint64_t number = 0;  // 0: nothing is being asked.
  bool wants_snapshot = false;
  std::vector<ProcessId> stalled;  // As for JobMonitor::TakeSnapshot.
};

// The leader's heartbeat, and its view of the whole job.
struct LeaderStatus {
  uint64_t heartbeat = 0;
  Watchdog::Reported reported;
  bool is_vacant = false;  // The leader is leaving, so another supervisor may take over at once.
  bool is_over = false;    // Every part that joined has finished or is lost.
  bool any_failed = false;
  int absent = 0;  // How many of the expected parts have not joined.
};

struct LeaderMessage {
  LeaderStatus status;
  LeaderQuery query;
};

// One supervisor's contribution to a Snapshot of the whole job.
struct PartSnapshot {
  LiveState live;
  std::vector<Chunk> window;  // Its newest records.
  Header header;
};

// A `kill-host` fault has fired at this rank.
struct HostKill {
  uint32_t fault = 0;
  int rank = 0;
  uint64_t host = 0;  // DigestOf(the host's name).
};

// The state of one part's Hold (see session.h), which hold_relay.h mirrors to the other parts.
enum class HoldPhase : uint8_t { kFree, kArmed, kHeld };
struct HoldMessage {
  int part = -1;
  uint32_t serial = 0;  // Rises each time that this part's phase changes.
  HoldPhase phase = HoldPhase::kFree;

  bool operator==(const HoldMessage&) const = default;
};

std::string StatusName(int index);
std::string LeaderName(uint64_t term);
std::string HoldName(uint32_t fault);
std::string ContenderName(uint32_t fault);
// Returns the indices of the parts that have joined, in ascending order.
std::vector<int> ListStatuses(const Mailbox& mailbox);

bool PutStatus(const Mailbox& mailbox, int index, const PartStatus& status);
std::optional<PartStatus> GetStatus(const Mailbox& mailbox, int index);

bool PutLeaderMessage(const Mailbox& mailbox, uint64_t term, const LeaderMessage& leader);
std::optional<LeaderMessage> GetLeaderMessage(const Mailbox& mailbox, uint64_t term);

// `query` is the number of the query that the snapshot answers. An answer to any other is ignored.
bool PutSnapshot(const Mailbox& mailbox, uint64_t query, const PartSnapshot& snapshot);
std::optional<PartSnapshot> GetSnapshot(const Mailbox& mailbox, uint64_t query, int index);
void RemoveSnapshot(const Mailbox& mailbox, int index);

// Tells all supervisors to end the job. If one has given that order already, its reason stays.
void OrderEnd(const Mailbox& mailbox, Ending ending);
std::optional<Ending> GetEndOrder(const Mailbox& mailbox);

bool PutHostKill(const Mailbox& mailbox, const HostKill& kill);
std::optional<HostKill> GetHostKill(const Mailbox& mailbox, uint32_t fault);

// `name` is a HoldName or a ContenderName.
bool PutHold(const Mailbox& mailbox, const std::string& name, const HoldMessage& hold);
std::optional<HoldMessage> GetHold(const Mailbox& mailbox, const std::string& name);

bool PutMachine(const Mailbox& mailbox, const std::string& machine);
std::optional<std::string> GetMachine(const Mailbox& mailbox);

}  // namespace ranktape
