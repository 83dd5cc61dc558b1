// Where secrets are masked: in a history as it is loaded, so that no report, picture or saved tape
// can hold one, and in what a verdict takes from the command line.
#pragma once

#include "analysis/diagnosis/verdict.h"
#include "base/privacy/secrets.h"

namespace ranktape {

void MaskSecrets(Job& job, Masker& masker);
void MaskSecrets(History& history);
Verdict WithoutSecrets(Verdict verdict, Masker masker = {});

}  // namespace ranktape
