// Which ranks this process drives and how far each has got, and the faults that wait for them.
#pragma once

#include <cstdint>

#include "faults/trigger.h"

namespace ranktape::preload {

inline constexpr int kMaxDevices = 64;
inline constexpr int kNoDevice = -1;
inline constexpr int kNoFault = -1;

struct Launch {
  int rank = -1;
  int world = 0;
  int restarts = 0;
};

// Reads the launcher's variables, or in a forked child keeps the parent's. Counts start anew.
Launch StartRanks(bool forked);
void DeclareRank(int rank, int world);
// The global rank of a device that joins a communicator.
int JoinAsRank(int device, int member, int size);

// Each of these counts, and gives faults their chance. They record what fires and carry out a kill.
void BeforeCall(int device, uint32_t stack);
void AfterStep(uint32_t stack);
void CountOmitted(uint64_t steps, uint64_t calls);
// These return the fault whose effect is now the caller's to supply, or kNoFault.
int BeforeAllocation(int device, uint64_t bytes);
int BeforeOpenForWriting(const char* path, uint32_t stack);

void EmitFault(int fault, int device, uint32_t stack);

}  // namespace ranktape::preload
