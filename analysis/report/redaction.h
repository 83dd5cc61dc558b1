// What `show --redact` changes in a history, and in the lines of `show --records`.
#pragma once

#include <string>

#include "analysis/report/redactor.h"
#include "tape/job/history.h"

namespace ranktape {

// It knows this machine's name and those of the hosts that any part of `input` names.
Redactor RedactorFor(const std::string& input);

void Redact(History& history, Redactor& redactor);
std::string RedactRecordLines(const std::string& lines, Redactor& redactor);

}  // namespace ranktape
