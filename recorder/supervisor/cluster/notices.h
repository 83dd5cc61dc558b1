// What the supervisors of a job put on their noticeboard.
//
//   status-K   Part K's, many times a second. Creating it claims that index.
//   lead-N     Of the Nth part to lead the watch, as often. Creating it claims the lead.
//   sight-K    Part K's answer when the leader asks for a closer look, and
//   window-K   its newest records.
//   end        The order to end the job.
//   killed-F   Fault F has killed a host.
//   hold-F     Fault F holds a process, and
//   visit-F    one of another part has come.
//   speaker    Claims the verdict, and
//   spoken     says that it has been printed.
//   dead       Nobody writes these parts any more.
//   machine    Where the simulated GPUs are.
#pragma once

#include <climits>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "recorder/supervisor/cluster/noticeboard.h"
#include "recorder/supervisor/watch/lookout.h"
#include "recorder/supervisor/watch/vigil.h"

namespace ranktape {

inline constexpr char kEndNotice[] = "end";
inline constexpr char kSpeakerNotice[] = "speaker";
inline constexpr char kSpokenNotice[] = "spoken";
inline constexpr char kDeadNotice[] = "dead";
inline constexpr char kMachineNotice[] = "machine";

struct PartStatus {
  uint64_t beat = 0;
  uint64_t answered = 0;  // The last round.
  Pulse pulse;
  bool is_finished = false;  // Its part of the tape is whole.
  bool has_failed = false;
  bool has_left = false;  // It will not touch the board again.
  char host[HOST_NAME_MAX + 1] = {};
  char folder[NAME_MAX + 1] = {};  // Within the tape.
};

// Asks every part for a fresh pulse, or a sight.
struct Round {
  uint64_t number = 0;
  bool wants_sight = false;
  std::vector<ProcessId> stalled;
};

struct LeadStatus {
  uint64_t beat = 0;
  Vigil::Said said;
  bool is_vacant = false;
  bool is_over = false;  // Every part that came has finished or is lost.
  bool any_failed = false;
  int absent = 0;
};

struct Lead {
  LeadStatus status;
  Round round;
};

struct PartSight {
  Sighting sighting;
  std::vector<Chunk> window;
  Header header;
};

std::string StatusName(int index);
std::string LeadName(uint64_t term);
// The indices that have been claimed, in order.
std::vector<int> ListStatuses(const Noticeboard& board);

bool PutLead(const Noticeboard& board, uint64_t term, const Lead& lead);
std::optional<Lead> GetLead(const Noticeboard& board, uint64_t term);

bool PutSight(const Noticeboard& board, uint64_t round, const PartSight& sight);
std::optional<PartSight> GetSight(const Noticeboard& board, uint64_t round, int index);
void RemoveSight(const Noticeboard& board, int index);

// The first order stands.
void OrderEnd(const Noticeboard& board, Ending ending);

// How long a host may be silent before the others go on without it: RANKTAPE_HOST_TIMEOUT.
absl::StatusOr<uint64_t> HostTimeout();

}  // namespace ranktape
