// Tracks which ranks this process drives, and decides when an injected fault fires for one of them.
//
// A fault has a position, such as "rank 2's fifth call". This file counts each rank's calls, steps
// and allocated bytes, and the hooks ask it before each event. A process that a launcher gave a
// rank is that one rank. In any other process, each device is a rank of its own.
#pragma once

#include <cstdint>

#include "recorder/preload/fault_effects.h"

namespace ranktape::preload {

inline constexpr int kMaxDevices = 64;
inline constexpr int kNoDevice = -1;

// What the launcher's variables, such as RANK and WORLD_SIZE, say about this process.
struct Launch {
  int rank = -1;
  int world = 0;
  int restarts = 0;
  int restarts_left = 0;
};

// Reads the launcher's variables, or in a forked child keeps the parent's. All counts start at 0.
Launch StartRanks(bool forked);
void DeclareRank(int rank, int world);
void DeclareDevice(int device, int rank);
void DeclareHelper(const char* name, int owner);
// Notes that a device joins a communicator as `member` of `size`. Returns its global rank.
int JoinAsRank(int device, int member, int size);

// What a fault's `group=` is compared with.
struct GroupName {
  uint32_t text = 0;  // The id of the name, or 0 if the job gave none.
  int size = 0;
};

// The hooks call the next functions at each event, to count it and to let a fault fire. Those that
// return a Firing have already called Fire, unless the fault waits for a later moment, such as a
// byte in the middle of a file. The caller must carry out any effect beyond Fire's.
Firing BeforeCall(int device, uint32_t stack, Operation operation, GroupName group,
                  FaultKinds unable);
void AfterStep(uint32_t stack);
void CountOmitted(uint64_t steps, uint64_t calls);
Firing BeforeAllocation(int device, uint64_t bytes);
Firing BeforeOpen(const char* path, bool reads, uint32_t stack);
void BeforeChange(FileChange change, const char* path, uint32_t stack);
Firing BeforeInit(int device, uint32_t stack);
Firing BeforeLoadingNccl();

// These count the memory that each rank holds, for the faults that set a limit on it.
void NoteHeld(int device, uint64_t address, uint64_t bytes);
void NoteReleased(uint64_t address);

}  // namespace ranktape::preload
