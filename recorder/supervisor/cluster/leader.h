// The watch over a job with several supervisors, kept by the one that leads.
#pragma once

#include "recorder/supervisor/cluster/crew.h"

namespace ranktape {

// Returns once the crew stops.
void LeadWhenChosen(Crew& crew);

}  // namespace ranktape
