#include "analysis/diagnosis/errors/resume.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/file_names.h"
#include "tape/job/exception_messages.h"

namespace ranktape {
namespace {

// With no message there is nothing to speak against it.
bool MayBeAboutShapes(const std::string& message) {
  return message.empty() || MessageIs(message, MessageKind::kShapeError);
}

// "[8,4]" of "f32[8,4]"
std::string Sizes(const std::string& shape) {
  return shape.substr(std::min(shape.find('['), shape.size()));
}

size_t AfterLastStep(const Actions& actions) {
  const std::vector<size_t> steps = actions.Find(AnyOf(Act::kStep, Act::kOmittedSteps));
  return steps.empty() ? 0 : steps.back() + 1;
}

struct Misfit {
  size_t load;  // The action.
  TextId needed;
};

// State that was loaded since the last step, and that differs from its parameter. `Adam[3]/exp_avg`
// belongs to `Adam[3]`, and any other name to itself at the next step.
std::optional<Misfit> FindMisfit(const Job& job, size_t program) {
  const Actions& actions = job.programs[program].actions;
  const size_t since = AfterLastStep(actions);
  std::map<std::string, size_t> loaded;
  std::map<std::string, TextId> stepped;
  for (const size_t index : actions.Find(AnyOf(Act::kState))) {
    const Action& state = actions.Peek(index);
    if (index < since) continue;
    if (state.moment() == StateMoment::kLoaded) loaded[job.texts[state.state_name()]] = index;
    if (state.moment() == StateMoment::kFirstStep)
      stepped[job.texts[state.state_name()]] = state.state_type();
  }
  for (const auto& [name, index] : loaded) {
    const std::string owner = name.substr(0, name.rfind('/'));
    // The program has dropped it again.
    if (stepped.contains(owner) && !stepped.contains(name) && loaded.contains(owner)) continue;
    const TextId needed = stepped.contains(owner)  ? stepped[owner]
                          : loaded.contains(owner) ? actions.Peek(loaded[owner]).state_type()
                                                   : 0;
    const std::string has = Sizes(job.texts[actions.Peek(index).state_type()]);
    const std::string needs = Sizes(job.texts[needed]);
    // Counters have no dimension, and factored moments have fewer, or one of size 1.
    const bool is_factored = std::ranges::count(has, ',') != std::ranges::count(needs, ',') ||
                             has == "[]" || has == "[1]" || has.starts_with("[1,") ||
                             has.ends_with(",1]");
    if (needed != 0 && has != needs && !is_factored) return Misfit{index, needed};
  }
  return std::nullopt;
}

// The last file that the program read between its last step and `end`.
const Action* LastRead(const Job& job, size_t program, size_t end) {
  const Actions& actions = job.programs[program].actions;
  const size_t since = AfterLastStep(actions);
  const Action* read = nullptr;
  for (const size_t index : actions.Find(AnyOf(Act::kOpen))) {
    const Action& open = actions.Peek(index);
    if (index < since || index >= end || open.mode != OpenMode::kRead || open.Failed()) continue;
    if (read == nullptr || LooksLikeCheckpoint(job.texts[open.path()]) ||
        !LooksLikeCheckpoint(job.texts[read->path()]))
      read = &open;
  }
  return read;
}

}  // namespace

void TraceShapeError(const Job& job, Finding& finding) {
  const size_t program = finding.where.program;
  const std::string& message = job.texts[job.programs[program].end.message];
  if (!job.IsRank(program) || !job.programs[program].end.Failed() || !MayBeAboutShapes(message))
    return;
  const std::optional<Misfit> misfit = FindMisfit(job, program);
  const Action* read = LastRead(job, program, misfit ? misfit->load : SIZE_MAX);
  if (!misfit) {
    if (read != nullptr && !message.empty())
      finding.chain.emplace_back(fact::LoadedBeforeFailure{read->path(), read->site});
    return;
  }
  const Action& state = job.programs[program].actions.Peek(misfit->load);
  const Fact symptom = finding.chain[0];
  finding = FindingAt(job, {program, misfit->load}, Cause::kException, Basis::kInferred);
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const std::optional<Misfit> own = FindMisfit(job, rank);
    if (own && job.programs[rank].actions.Peek(own->load).site == state.site)
      finding.culprits.push_back(rank);
  }
  finding.chain = {
      fact::LoadedWrongShape{finding.culprits, state.site, read == nullptr ? 0 : read->path()},
      fact::StateShapes{state.state_name(), state.state_type(), misfit->needed}, symptom};
}

}  // namespace ranktape
