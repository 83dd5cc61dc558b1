// Carries out the `read-during-write` and `write-during-read` faults inside the job.
//
// Such a fault pauses one process in the middle of a file until another process, the contender, has
// opened that file and then closed and unmapped it. Hold in shared/session.h describes the
// protocol. The first four functions here are for the process that is paused, and the rest are for
// a contender. Every wait has a deadline.
#pragma once

#include <cstdint>

#include "recorder/preload/fault_effects.h"

namespace ranktape::preload {

// Returns the fault that will pause a later write of this file, or -1. The caller arms that hold
// during its earlier writes too, to keep readers out of them. Otherwise a race could happen there
// by chance, and runs would differ.
int HoldStillToCome(const char* path);
// Call this before the file is opened. It waits until earlier contenders have closed the file.
void ArmHold(int fault);
// Call this when some of the file has been read or written. It returns when the program may go on.
void PauseForContender(const Firing& firing, int fd);
// Ends an armed hold without pausing, as when the open has failed.
void DisarmHold(int fault);

// A contender's entry in a hold. It is all zero for an open that no hold watches.
struct Contender {
  int8_t fault;      // The fault's index plus one.
  int8_t slot;       // In Hold::contenders.
  bool during_hold;  // It opened the file while the other process was paused.
};

// Call this before any file is opened. It waits while a hold on that file is armed.
Contender RegisterContender(const char* path, bool reads);
// Call this after the open.
void ContenderOpened(Contender& contender, bool succeeded);
// Keeps the other process paused for as long as the contender has the file mapped.
void ContenderMapped(const Contender& contender);
// Call this when the contender closes the file.
void UnregisterContender(Contender& contender);

}  // namespace ranktape::preload
