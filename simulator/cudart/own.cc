#include "simulator/cudart/own.h"

namespace ranktape::sim {

constinit const OwnRuntime kOwnRuntime{};

}  // namespace ranktape::sim
