// Replaces tokens, keys and passwords with `***` in what ranktape prints or saves.
//
// A history is masked when its input is opened, so that no report, picture or saved tape made from
// it can hold a secret. A verdict is masked again before it is shown, since it also quotes the
// command line, and the watchdog of a live job diagnoses a history that was never opened as an
// input. base/privacy/secrets.h decides what counts as a secret.
#pragma once

#include "analysis/report/verdict.h"
#include "base/privacy/secrets.h"

namespace ranktape {

void MaskSecrets(Job& job, Masker& masker);
void MaskSecrets(History& history);
Verdict WithoutSecrets(Verdict verdict, Masker masker = {});

}  // namespace ranktape
