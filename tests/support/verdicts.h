// Runs text tapes on the model, and spells a verdict on one line.
#pragma once

#include <string>
#include <vector>

#include "analysis/report/verdict.h"
#include "base/words.h"
#include "model/model.h"
#include "tape/text/text.h"

namespace ranktape {

inline Verdict Judge(const std::string& tape, const std::vector<std::string>& faults = {}) {
  return VerdictOf(RunModel(ParseText(tape, "tape").value(), ParsePlan(faults).value()).history);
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

// Of a run that passed: "torn-read train.py:54", or "none". Of any other, its verdict.
inline std::string Hazards(const std::string& tape) {
  const Verdict verdict = Judge(tape);
  if (verdict.outcome != Outcome::kOk) return Brief(verdict);
  std::string text;
  for (const Hazard& hazard : verdict.hazards)
    text += (text.empty() ? "" : ", ") + Name(hazard.cause) + " " + hazard.site;
  return text.empty() ? "none" : text;
}

}  // namespace ranktape
