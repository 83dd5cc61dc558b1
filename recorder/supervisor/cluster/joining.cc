#include "recorder/supervisor/cluster/joining.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "recorder/supervisor/cluster/notices.h"
#include "tape/format/writer.h"

namespace ranktape {
namespace {

constexpr std::string_view kBoardPrefix = "live-";
constexpr size_t kMaxWitnesses = 16;
constexpr int kMaxTapeNumber = 10'000;
// Several beats of even a large job.
constexpr uint64_t kTimeForBeats = 5 * kSecond;
constexpr useconds_t kWitnessPollMicroseconds = 50'000;

// Whether the command of some part is still running.
bool IsStillRunning(const Seat& seat) {
  std::map<int, uint64_t> beats;
  for (const int index : ListStatuses(seat.board)) {
    const auto status = GetAs<PartStatus>(seat.board, StatusName(index));
    if (status && !status->is_finished) beats[index] = status->beat;
    if (beats.size() == kMaxWitnesses) break;
  }
  const uint64_t deadline = Now() + std::min(seat.timeout, kTimeForBeats);
  for (; !beats.empty() && Now() < deadline; usleep(kWitnessPollMicroseconds)) {
    for (const auto& [index, beat] : beats) {
      const auto status = GetAs<PartStatus>(seat.board, StatusName(index));
      if (status && !status->is_finished && status->beat != beat) return true;
    }
  }
  return false;
}

// Where runs have no names of their own, parts that are already there must show that they belong to
// this one: by being alive, or by having succeeded without us.
absl::Status CheckSameRun(const Seat& seat) {
  std::map<int, uint64_t> beats;
  for (const uint64_t deadline = Now() + seat.timeout; Now() < deadline;
       usleep(kWitnessPollMicroseconds)) {
    std::vector<int> others = ListStatuses(seat.board);
    if (others.size() > kMaxWitnesses) others.resize(kMaxWitnesses);
    bool all_succeeded = true;
    bool all_finished = true;
    for (const int index : others) {
      const auto status = GetAs<PartStatus>(seat.board, StatusName(index));
      if (status && beats.try_emplace(index, status->beat).first->second != status->beat)
        return absl::OkStatus();
      all_finished = all_finished && status && status->is_finished;
      all_succeeded = all_succeeded && all_finished && !status->has_failed;
    }
    if (all_succeeded) return absl::OkStatus();
    if (all_finished && seat.board.Has(kSpokenNotice)) return TapeExists(seat.tape);
  }
  seat.board.Claim(kDeadNotice);
  return CannotRun("nobody is writing the parts in " + seat.tape +
                   ", so they may be those of an earlier run");
}

absl::StatusOr<Seat> TakeSeatIn(const std::string& tape, const Recording& recording,
                                uint64_t timeout) {
  const Share& share = recording.share;
  const std::string board = std::string(kBoardPrefix) + share.job;
  Seat seat{tape, Noticeboard(tape + "/" + board), share.index, timeout};
  RETURN_IF_ERROR(MakeTapeFolder(tape));
  // The board is made before any part, but a listing need not show them in that order.
  if (!ListFolder(tape).empty() && !IsFolder(seat.board.folder())) return TapeExists(tape);
  if (mkdir(seat.board.folder().c_str(), 0700) != 0 && errno != EEXIST)
    return CannotRun(WithErrno("cannot create " + seat.board.folder()));
  const auto is_rival = [&](const std::string& name) {
    return name != board && (name.starts_with(kBoardPrefix) || name.starts_with(kEventsPrefix));
  };
  if (std::ranges::any_of(ListFolder(tape), is_rival)) {
    rmdir(seat.board.folder().c_str());
    return TapeExists(tape);
  }

  const bool takes_any = share.index == Share::kAnyIndex;
  if (takes_any) seat.index = static_cast<int>(ListStatuses(seat.board).size());
  const auto is_full = [&] { return seat.index >= share.count && !share.is_elastic; };
  if (recording.may_number_tape && seat.board.Has(kDeadNotice)) return TapeExists(tape);
  if (is_full() || (!takes_any && seat.board.Has(StatusName(seat.index)))) {
    // This may be a node in place of one that failed, which the job needs.
    if (!share.is_unique && !recording.may_number_tape && IsStillRunning(seat))
      return CannotRun("the job in " + tape + " still runs, and has no room for this part");
    return TapeExists(tape);
  }
  // An elastic job always has room, so even a finished one would take us in.
  if (share.is_elastic && seat.index >= share.count && seat.board.Has(kSpokenNotice) &&
      !IsStillRunning(seat))
    return TapeExists(tape);
  if (!share.is_unique) RETURN_IF_ERROR(CheckSameRun(seat));
  while (!seat.board.Claim(StatusName(seat.index))) {
    if (errno != EEXIST) return CannotRun(WithErrno("cannot write in " + seat.board.folder()));
    ++seat.index;
    if (!takes_any || is_full()) return TapeExists(tape);
  }
  return seat;
}

}  // namespace

absl::StatusOr<Seat> TakeSeat(const Recording& recording) {
  ASSIGN_OR_RETURN(const uint64_t timeout, HostTimeout());
  absl::StatusOr<Seat> seat = TakeSeatIn(recording.tape, recording, timeout);
  std::string tape = recording.tape;
  for (int number = 2; number < kMaxTapeNumber; ++number) {
    if (seat.ok() || !recording.may_number_tape || ListFolder(tape).empty()) break;
    tape = NumberedTape(recording.tape, number);
    seat = TakeSeatIn(tape, recording, timeout);
  }
  return seat;
}

std::string NumberedTape(const std::string& tape, int number) {
  return absl::StrCat(tape.substr(0, tape.find_last_not_of('/') + 1), "-", number);
}

void LeaveSeat(const Seat& seat) {
  unlink(seat.board.PathOf(StatusName(seat.index)).c_str());
  if (!ListStatuses(seat.board).empty()) return;
  unlink(seat.board.PathOf(kMachineNotice).c_str());
  if (rmdir(seat.board.folder().c_str()) == 0) rmdir(seat.tape.c_str());
}

}  // namespace ranktape
