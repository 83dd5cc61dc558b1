// What all parts of a worker use.
#pragma once

#include "replayer/script/script.h"
#include "replayer/worker/coordinator.h"

namespace ranktape {

struct WorkerContext {
  const WorkerSetup& setup;
  const Coordinator& coordinator;

  const char* Text(TextId id) const { return setup.texts[id].c_str(); }
};

}  // namespace ranktape
