// Joins a tape that several supervisors write together, each into a part of its own.
//
// Joining creates the tape's folder and its mailbox if they are missing, and claims a part index.
// It must never join the tape of an earlier run that had the same name. Where the launcher gives
// each run a unique id, the mailbox's name settles that. Otherwise the supervisors that are already
// there must be sending heartbeats, or must all have succeeded.
#pragma once

#include <string>

#include "recorder/supervisor/cluster/mailbox.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

// A supervisor's place in a shared tape.
struct Membership {
  std::string tape;
  Mailbox mailbox;
  int index = 0;         // Of its part.
  uint64_t timeout = 0;  // HostTimeout(), in nanoseconds.
};

// Returns BadInput if the folder holds another run's tape, and CannotRun if it cannot be joined for
// any other reason. With `may_number_tape`, it first tries the names that NumberedTape gives.
absl::StatusOr<Membership> JoinTape(const Recording& recording);

// Returns the name to try when `tape` is taken: "run" and 2 give "run-2".
std::string NumberedTape(const std::string& tape, int number);

// Gives the part index back, for a supervisor that has run nothing. The last one to do so also
// removes the mailbox and the tape's empty folder.
void CancelMembership(const Membership& membership);

// Returns how long a host may send no heartbeat before the others go on without it. That is 30 s,
// unless RANKTAPE_HOST_TIMEOUT says otherwise.
absl::StatusOr<uint64_t> HostTimeout();

}  // namespace ranktape
