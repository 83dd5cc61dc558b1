// The two things that every class of a replay worker needs: the setup from its script, and its
// connection to the other workers. main.cc creates both, and they last as long as the process.
#pragma once

#include "replayer/script/script.h"
#include "replayer/worker/coordinator.h"

namespace ranktape {

struct WorkerContext {
  const WorkerSetup& setup;
  const Coordinator& coordinator;

  // The text behind an id in one of the script's actions.
  const char* Text(TextId id) const { return setup.texts[id].c_str(); }
};

}  // namespace ranktape
