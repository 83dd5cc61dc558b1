// A case as one of its ranks sees it: its peers, and the report of what it observed.
#pragma once

#include <nccl.h>

#include <string>
#include <string_view>

#include "tape/format/transport.h"

namespace ranktape::conformance {

// Runs the case that GoogleTest's filter names, at the seat that kSeatVariable gave.
int RunRank(const char* seat);

int ThisRank();
int RankCount();

// What the case is to expect.
const Transport& Rules();
// Stands for any observation, where NCCL's source allows several.
inline constexpr std::string_view kEither = "either";
std::string_view ByRule(Rule rule, std::string_view if_it_holds, std::string_view otherwise);
// What the simulator has chosen, where no verdict depends on a GPU doing the same.
std::string_view OfSimulator(std::string_view choice);

// Picks this rank's GPU and transport, before its first NCCL call. With too few GPUs, ranks share.
void TakeGpu();

// Waits for the other ranks, without CUDA or NCCL. One that is leaving is not waited for.
void Meet();
// All ranks call this, and get rank 0's value.
bool Agree(bool value);
// All ranks call this, and get the same id.
ncclUniqueId NewId();

// Says that this rank is about to end before its peers, however it does so.
void Leave();
bool IsGone(int rank);
// Ends the process once all ranks are done. It frees nothing, as its streams may be stuck.
[[noreturn]] void EndRank();

// Reports an observation. The case differs from the rules if it is not `rule`.
void See(std::string_view what, std::string_view seen, std::string_view rule);
// Reports an observation that no rule covers.
void Note(std::string_view what, std::string_view seen);
// Keeps `call` for the report of a hang or a crash, and returns it.
const char* Beginning(const char* call);

}  // namespace ranktape::conformance
