// The effects of `read-during-write`, on the writer's side and on a reader's. session.h's Hold
// describes the protocol. Every wait here has a deadline.
#pragma once

#include <cstdint>

namespace ranktape::preload {

// The fault that will hold a later write of this file, or -1. Until then readers are kept out of
// its writes, by arming it: a race by luck would make the run's course a matter of luck too.
int HoldStillToCome(const char* path);
// Before the file is opened.
void ArmHold(int fault);
// With a part written. Returns when the writer may go on.
void HoldWriter(int fault);
// The writer has nothing to hold.
void DisarmHold(int fault);

// A reader's place in a hold. All zero: it has none.
struct Visit {
  int8_t fault;  // + 1
  int8_t slot;
  bool during_hold;
};

bool IsWatchedByHold(const char* path);
// Before a file is opened for reading.
Visit BeginVisit(const char* path);
void VisitOpened(Visit& visit, bool succeeded);
void EndVisit(Visit& visit);

}  // namespace ranktape::preload
