#include "tests/fuzz/checks.h"

#include <cstdlib>

#include "analysis/input.h"
#include "analysis/report/redaction.h"
#include "analysis/report/report.h"
#include "analysis/report/verdict.h"
#include "base/characters.h"
#include "base/files.h"
#include "model/model.h"
#include "replayer/replay_plan.h"
#include "tape/text/text.h"

namespace ranktape::fuzz {
namespace {

bool IsSmall(const Job& job) { return job.programs.size() <= 64 && CountActions(job) <= 4000; }

void RequirePrintable(const std::string& text) {
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = rest[0] == '\n' ? 1 : LegibleLength(rest);
    Require(length > 0, "a control character is printed", text);
    rest.remove_prefix(length);
  }
}

}  // namespace

void Require(bool holds, std::string_view what, std::string_view detail) {
  if (holds) return;
  WriteAll(STDERR_FILENO, "broken: " + std::string(what) + "\n" + std::string(detail) + "\n");
  std::abort();
}

const std::string& Folder() {
  static const TempFolder folder = TempFolder::OnDisk().value();
  return folder.path();
}

std::string Put(const std::string& name, std::string_view content) {
  std::string path = Folder() + "/" + name;
  Require(WriteFile(path, content).ok(), "cannot write", path);
  return path;
}

void Explain(const History& history) {
  const Verdict verdict = VerdictOf(history);
  RequirePrintable(ReportText(verdict));
  Require(ReportJson(verdict).starts_with('{'), "the JSON is no object");
  for (const Rank rank : verdict.culprits)
    Require(rank >= 0 && rank < history.job.ranks, "a culprit is no rank", verdict.summary);
}

void ReplayOnModel(const Job& job, const Plan& plan) {
  if (!IsSmall(job)) return;
  if (const auto fitted = FitPlan(plan, job); fitted.ok()) Explain(RunModel(job, *fitted).history);
}

std::string Redacted(History history) {
  Redactor redactor;
  redactor.AddHost("node-7.example");
  Redact(history, redactor);
  return PrintText(history.job);
}

void OpenAndUse(const std::string& path) {
  const absl::StatusOr<Input> input = OpenInput(path);
  if (!input.ok() || !IsSmall(input->history.job)) return;
  const History& history = input->history;
  if (input->is_recorded) Explain(history);
  RequirePrintable(PrintText(history.job));
  if (WhyNotReplayable(history).empty()) ReplayOnModel(history.job);
}

}  // namespace ranktape::fuzz
