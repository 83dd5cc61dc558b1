// Groups. Every call that involves other ranks joins the thread's group, which is launched at the
// outermost ncclGroupEnd; a call outside any group is a group of one.
//
// A launch announces everything before it waits for anything. That is what lets one thread drive
// several ranks, and lets the first sends and receives of a group connect together.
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

// A communicator to be made.
struct Creation {
  std::shared_ptr<Communicator> made;  // Null for a rank that a split leaves out.
  ncclComm_t* handle;
  std::string name;
  int ranks = 0;
  int rank = 0;

  // Of a split or a shrink. A split has no `ranks` yet: it first meets on `name` with all ranks of
  // the parent, to learn its own.
  std::shared_ptr<Communicator> parent;
  int color = 0;
  int key = 0;
};

// A group's calls on one communicator. They run as one piece of work, collectives first.
struct Batch {
  std::shared_ptr<Communicator> communicator;
  std::vector<std::shared_ptr<Stream>> streams;
  std::vector<Call> collectives;
  std::vector<Transfer> transfers;
};

struct Group {
  std::vector<Creation> creations;
  std::vector<Batch> batches;

  void Add(const std::shared_ptr<Communicator>& communicator, const std::shared_ptr<Stream>& stream,
           const Call& call);
};

// Lets `add` add to the thread's group, and launches that unless the job holds it open.
// If `add` fails, so does the whole group.
ncclResult_t InGroup(const std::function<ncclResult_t(Group&)>& add);

}  // namespace ranktape::sim
