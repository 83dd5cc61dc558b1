// Lets a job that used Gloo be replayed by workers, which have only NCCL. The job's "NCCL twin" is
// the same job with its Gloo calls replaced by the NCCL calls that block most like them.
//
// The two libraries do not always block alike. So replay.cc runs both jobs in the blocking model,
// and uses the twin only if their verdicts are the same.
#pragma once

#include "tape/job/job.h"

namespace ranktape {

bool UsesGloo(const Job& job);
// Makes every group an NCCL group. Consecutive Gloo sends and receives become one batch, since Gloo
// has them all under way at once.
Job NcclTwin(Job job);

}  // namespace ranktape
