// The effects of `read-during-write` and `write-during-read`, on the side that is held and on a
// visitor's. session.h's Hold describes the protocol. Every wait here has a deadline.
#pragma once

#include <cstdint>

#include "recorder/preload/fault_effects.h"

namespace ranktape::preload {

// The fault that will hold a later write of this file, or -1. Until then readers are kept out of
// its writes, by arming it: a race by luck would make the run's course a matter of luck too.
int HoldStillToCome(const char* path);
// Before the file is opened.
void ArmHold(int fault);
// With a part of the file moved. Returns when the program may go on.
void StayHeld(const Firing& firing, int fd);
// There is nothing to hold.
void DisarmHold(int fault);

// A visitor's place in a hold. All zero: it has none.
struct Visit {
  int8_t fault;  // + 1
  int8_t slot;
  bool during_hold;
};

// Before a file is opened.
Visit BeginVisit(const char* path, bool reads);
void VisitOpened(Visit& visit, bool succeeded);
void VisitMapped(const Visit& visit);
void EndVisit(Visit& visit);

}  // namespace ranktape::preload
