// Carries out `show --redact`, which makes a tape fit for a public bug report by replacing its
// paths and host names with aliases. This file knows which texts of a history or a record are
// paths, frames or messages. redactor.h knows how to replace each.
#pragma once

#include <string>

#include "analysis/report/redactor.h"
#include "tape/job/history.h"

namespace ranktape {

// A redactor that knows the name of this machine, and of every host that is named in the tape, log
// or folder at the path `input`.
Redactor RedactorFor(const std::string& input);

void Redact(History& history, Redactor& redactor);
// `lines` is the output of `show --records`, with one JSON object on each line.
std::string RedactRecordLines(const std::string& lines, Redactor& redactor);

}  // namespace ranktape
