// Runs text tapes on the model, and spells a verdict on one line.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis.h"
#include "analysis/model.h"
#include "tape/text.h"
#include "tape/words.h"

namespace ranktape {

inline Verdict Judge(const std::string& tape, const std::vector<std::string>& faults = {}) {
  return Diagnose(RunModel(ParseText(tape, "tape").value(), ParsePlan(faults).value()).history);
}

// "hang oom [1] train.py:41", or "ok".
inline std::string Brief(const Verdict& verdict) {
  if (verdict.outcome == Outcome::kOk && verdict.cause == Cause::kNone) return "ok";
  return Name(verdict.outcome) + " " + Name(verdict.cause) + " [" + FormatRanks(verdict.culprits) +
         "]" + (verdict.site.empty() ? "" : " " + verdict.site);
}

inline std::string Brief(const std::string& tape, const std::vector<std::string>& faults = {}) {
  return Brief(Judge(tape, faults));
}

}  // namespace ranktape
