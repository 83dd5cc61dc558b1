#include "recorder/supervisor/destination.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "tape/format/frames.h"

namespace ranktape {
namespace {

// Beyond the host timeout, for which a part may have to watch the others before it joins them.
constexpr uint64_t kTimeToCreate = 10 * kSecond;

// Parts that were written to different disks can be copied into one folder without a clash.
std::string NameOfPart(const Header& header) {
  std::string host = header.host;
  std::ranges::replace_if(
      host, [](char c) { return !absl::ascii_isalnum(c) && c != '.'; }, '-');
  return absl::StrCat(std::string(kPartPrefix), header.part.index, "-", host, "-",
                      absl::Hex(header.session >> 40, absl::kZeroPad6));
}

absl::Status StartWriting(Destination& place, const Recording& recording, const Header& header) {
  place.is_new = place.is_new || !IsFolder(place.folder);
  const uint64_t size = recording.max_size != 0 ? recording.max_size : kDefaultTapeSize;
  ASSIGN_OR_RETURN(place.writer, TapeWriter::Create(place.folder, header, size));
  return absl::OkStatus();
}

absl::StatusOr<Destination> CreateWhole(const Recording& recording, const Header& header) {
  std::string tape = recording.tape;
  for (int number = 2; recording.may_number_tape && !ListFolder(tape).empty(); ++number)
    tape = NumberedTape(recording.tape, number);
  Destination place{tape, tape};
  RETURN_IF_ERROR(StartWriting(place, recording, header));
  return place;
}

absl::StatusOr<Destination> CreatePart(const Recording& recording, Header header) {
  ASSIGN_OR_RETURN(const Membership membership, JoinTape(recording));
  header.part.index = membership.index;
  Destination place{membership.tape, membership.tape + "/" + NameOfPart(header), membership};
  const absl::Status started = StartWriting(place, recording, header);
  if (started.ok()) return place;
  place.Abandon();
  return started;
}

// A shared file system that hangs must not keep the job from starting.
absl::StatusOr<Destination> CreatePartInTime(const Recording& recording, const Header& header) {
  ASSIGN_OR_RETURN(const uint64_t timeout, HostTimeout());
  const auto is_settled = std::make_shared<std::atomic<bool>>(false);
  std::packaged_task<absl::StatusOr<Destination>()> task([recording, header, is_settled] {
    absl::StatusOr<Destination> place = CreatePart(recording, header);
    if (is_settled->exchange(true) && place.ok()) place->Abandon();
    return place;
  });
  auto place = task.get_future();
  std::thread creating(std::move(task));
  place.wait_for(std::chrono::nanoseconds(timeout + kTimeToCreate));
  if (!is_settled->exchange(true)) {
    creating.detach();
    return CannotRun("the file system of " + recording.tape + " does not answer");
  }
  creating.join();
  return place.get();
}

}  // namespace

void Destination::Abandon() const {
  if (writer) unlink(EventsPath(folder, 1).c_str());
  if (is_new) rmdir(folder.c_str());
  if (membership) CancelMembership(*membership);
}

absl::StatusOr<Destination> CreateTape(const Recording& recording, Header& header) {
  absl::StatusOr<Destination> place = recording.launch.IsOneOfMany()
                                          ? CreatePartInTime(recording, header)
                                          : CreateWhole(recording, header);
  if (place.ok() && place->membership) header.part.index = place->membership->index;
  if (place.ok() || absl::IsInvalidArgument(place.status())) return place;
  const std::string problem = MessageOf(place.status());
  if (!recording.may_move_tape) return BadInput(problem);
  absl::StatusOr<TempFolder> folder = TempFolder::OnDisk();
  if (!folder.ok()) return place;
  Destination moved{.tape = folder->path(), .folder = folder->path(), .is_new = true};
  if (recording.launch.IsOneOfMany()) moved.folder += "/" + NameOfPart(header);
  if (!StartWriting(moved, recording, header).ok()) return place;
  folder->Keep();
  std::fprintf(stderr, "ranktape: %s. Recording to %s instead.\n", Printable(problem).c_str(),
               Printable(moved.tape).c_str());
  return moved;
}

}  // namespace ranktape
