// Workers have only NCCL. This turns a job's Gloo calls into the NCCL calls that act most like
// them.
#pragma once

#include "tape/job/job.h"

namespace ranktape {

bool UsesGloo(const Job& job);
Job NcclTwin(Job job);

}  // namespace ranktape
