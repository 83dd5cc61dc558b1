// ncclGroupStart and ncclGroupEnd in the simulated NCCL. "Group" has NCCL's meaning here: the calls
// between those two, and not a set of ranks.
//
// Every call that involves other ranks is added to the calling thread's group, which is launched
// (launch.h) at the outermost ncclGroupEnd. A call outside any group is launched as a group of one.
//
// A launch announces all its work to the peers before it waits for any of it. That lets one thread
// drive several ranks, and lets the first sends and receives of a group connect together.
#pragma once

#include <nccl.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "simulator/device/stream.h"
#include "simulator/nccl/call.h"
#include "simulator/nccl/communicator.h"

namespace ranktape::sim {

// A communicator that the group is to create.
struct Creation {
  std::shared_ptr<Communicator> made;  // Null for a rank that a split leaves out.
  ncclComm_t* handle;                  // Where the job wants its handle.
  std::string name;                    // The name of the SharedRegion that its ranks join.
  int ranks = 0;
  int rank = 0;

  // These are set for a split or a shrink. A split does not know its `ranks` and `rank` yet. It
  // first joins the region `name` with all the ranks of the parent, to learn their colours and
  // keys.
  std::shared_ptr<Communicator> parent;
  int color = 0;
  int key = 0;
};

// A group's calls on one communicator. They run as one piece of work, the collectives first.
struct Batch {
  std::shared_ptr<Communicator> communicator;
  std::vector<std::shared_ptr<Stream>> streams;
  std::vector<Call> collectives;
  std::vector<Transfer> transfers;
};

struct Group {
  std::vector<Creation> creations;
  std::vector<Batch> batches;
  // The profiler's event for the group, and the communicator of its first call.
  void* profiled = nullptr;
  std::shared_ptr<Communicator> profiled_by;

  void Add(const std::shared_ptr<Communicator>& communicator, const std::shared_ptr<Stream>& stream,
           const Call& call);
};

// Calls `add` with the thread's group. It then launches the group, unless the job is between
// ncclGroupStart and ncclGroupEnd. If `add` fails, so does the whole group.
ncclResult_t InGroup(const std::function<ncclResult_t(Group&)>& add);

}  // namespace ranktape::sim
