#include "analysis/diagnosis/aftermath/lost_peers.h"

#include <algorithm>
#include <set>
#include <vector>
#include "absl/functional/function_ref.h"
#include "analysis/diagnosis/aftermath/cutting.h"
#include "analysis/diagnosis/errors/errors.h"

namespace ranktape {
namespace {

bool IsInLastStep(const Program& program, size_t index) {
  const Actions& actions = program.actions;
  return actions.CountsBefore(index).steps == actions.CountsBefore(actions.size()).steps;
}

// When the rank first failed after `loss` in a way that a lost peer could explain, or kNever.
uint64_t FirstSymptom(const Program& program, uint64_t loss) {
  uint64_t first = program.end.Failed() && program.end.time > loss ? program.end.time : kNever;
  for (const size_t index : program.actions.Find(kFailedActs | AnyOf(Act::kAbort, Act::kFault))) {
    const Action action = program.actions[index];
    if (action.start > first) break;
    const bool is_of_peers =
        action.act == Act::kAbort || action.Has(kNccl) || action.failure() != GlooFailure::kNone;
    if (is_of_peers && action.end > loss) return std::min(first, action.end);
    // An error that it got over long ago does not make the failure its own.
    const bool is_own =
        action.Has(kKills) || action.act == Act::kAlloc || action.act == Act::kError;
    if (is_own && IsInLastStep(program, index)) return kNever;
  }
  return first;
}

// When NCCL told the rank of a lost peer in its last step, or kNever.
uint64_t FirstRemoteError(const Program& program) {
  for (const size_t index : DeviceErrors(program)) {
    const Action error = program.actions[index];
    if (error.Has(kNccl) && error.result() == kNcclRemoteError && IsInLastStep(program, index))
      return error.end;
  }
  return kNever;
}

// When Gloo told the rank of a lost peer, if the rank never recovered from that. Otherwise kNever.
uint64_t FirstGlooLoss(const Program& program) {
  if (!program.end.Failed() && program.end.how != End::How::kCut) return kNever;
  uint64_t lost = kNever;
  for (const Action& action : FromFirstFailure(program)) {
    if (action.failure() == GlooFailure::kPeerLost && lost == kNever) lost = action.end;
    if (ShowsRecovery(action)) lost = kNever;
  }
  return lost;
}

// Cuts each rank at the time that `when` gives for it, unless that is kNever. Returns those cut.
std::vector<Rank> CutVictims(Job& job, absl::FunctionRef<uint64_t(const Program&)> when) {
  std::vector<Rank> victims;
  for (Rank rank = 0; rank < job.ranks; ++rank) {
    const uint64_t time = when(job.programs[rank]);
    if (time == kNever) continue;
    CutAt(job.programs[rank], time);
    victims.push_back(rank);
  }
  return victims;
}

void NoteVictims(History& history, Caveat::Kind kind, std::vector<Rank> victims) {
  if (!victims.empty()) history.notices.push_back({.kind = kind, .ranks = std::move(victims)});
}

// Whether the rank ended or destroyed a communicator, and not because it had lost a peer itself.
bool LeftByItself(const Program& program) {
  return (program.end.IsGone() || program.actions.Any(AnyOf(Act::kDestroy))) &&
         FirstGlooLoss(program) == kNever;
}

}  // namespace

void CutWhatFollowsLoss(History& history, uint64_t loss) {
  const auto first_symptom = [&](const Program& program) { return FirstSymptom(program, loss); };
  NoteVictims(history, Caveat::Kind::kFailedAfterPartStopped,
              CutVictims(history.job, first_symptom));
}

void CutRanksThatLostAPeer(History& history, bool lacks_part) {
  Job& job = history.job;
  if (lacks_part) {
    NoteVictims(history, Caveat::Kind::kRemoteErrorWhilePartMissing,
                CutVictims(job, FirstRemoteError));
  }
  // If no peer can have left, the ranks' own errors are all that there is to report.
  if (lacks_part ||
      std::any_of(job.programs.begin(), job.programs.begin() + job.ranks, LeftByItself))
    history.peers_failed = !CutVictims(job, FirstGlooLoss).empty();
}

void DropAbandonedMessages(Job& job) {
  for (Program& program : job.programs) {
    std::set<TextId> abandoned;  // Streams.
    if (!program.actions.Any(kFailedActs)) continue;
    for (size_t i = program.actions.size(); i-- > 0;) {
      const Action action = program.actions[i];
      if (action.act == Act::kSync && action.Failed()) abandoned.insert(action.stream);
      if (action.act != Act::kCall || abandoned.erase(action.stream) == 0) continue;
      if (!IsPointToPoint(action.operation)) continue;
      program.actions.Set(i, Action{.act = Act::kOmittedCalls,
                                    .thread = action.thread,
                                    .start = action.start,
                                    .end = action.end}
                                 .set_omitted(1));
    }
  }
}

}  // namespace ranktape
