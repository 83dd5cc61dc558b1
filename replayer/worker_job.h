// What a replay's workers are given of a job, and what their tape then lacks of it.
#pragma once

#include "model/model.h"

namespace ranktape {

// File actions that need an order get the model's, as turns. Uneven calls get one size.
Job ForWorkers(const Job& source, const ModelRun& model, const Plan& plan);

// Adds to the workers' history what only the source says: the capacity, which ranks share a
// process, which joined a group on another GPU, what blocked ranks would have done next, and that
// the absent were meant to be.
void RestoreUnacted(const Job& source, const ModelRun& model, const std::vector<bool>& absent,
                    History& history);

}  // namespace ranktape
