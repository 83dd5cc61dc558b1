#include "tape/format/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "tape/format/frames.h"

namespace ranktape {
namespace {

// Dropping a file loses this fraction of the history.
constexpr uint64_t kFilesPerTape = 8;
// A reader takes whole files, so this bounds the least that it must hold.
constexpr uint64_t kRecordsPerFile = 2'000'000;
constexpr uint64_t kRecordsPerRankOfPart = 1 << 16;
// A record takes about 16 bytes, so a restatement takes about a sixteenth of the tape.
constexpr uint64_t kBytesPerRestatedRecord = 512;
constexpr uint64_t kMostRestatedRecords = 8192;
constexpr size_t kAttempts = 8;
constexpr uint64_t kRetryAfter = 2 * kSecond;

}  // namespace

TapeWriter::TapeWriter(std::string folder, Header header, uint64_t size_per_rank)
    : folder_(std::move(folder)),
      header_(std::move(header)),
      size_per_rank_(std::max(size_per_rank, kLeastTapeSize)),
      window_(std::min(size_per_rank_ / kBytesPerRestatedRecord, kMostRestatedRecords), kAttempts) {
}

absl::Status TapeExists(const std::string& folder) {
  return BadInput(
      folder +
      " already exists, and a tape is never overwritten. Remove it, or name another with -o");
}

absl::Status MakeTapeFolder(const std::string& folder) {
  std::filesystem::path place(folder);
  if (!place.has_filename()) place = place.parent_path();
  std::error_code ignored;
  std::filesystem::create_directories(place.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) == 0) return absl::OkStatus();
  if (errno != EEXIST) return CannotRun(WithErrno("cannot create the tape " + folder));
  return IsFolder(folder) ? absl::OkStatus() : TapeExists(folder);
}

absl::StatusOr<TapeWriter> TapeWriter::Create(const std::string& folder, const Header& header,
                                              uint64_t size_per_rank) {
  RETURN_IF_ERROR(MakeTapeFolder(folder));
  if (!ListFolder(folder).empty()) return TapeExists(folder);
  // Of two that found the folder empty, only one gets this name.
  const std::string path = EventsPath(folder, 1);
  if (!Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
    return errno == EEXIST ? TapeExists(folder) : CannotRun(WithErrno("cannot create " + path));
  }
  TapeWriter writer(folder, header, size_per_rank);
  const absl::Status started = writer.StartFile();
  if (started.ok()) return writer;
  unlink(path.c_str());
  return started;
}

absl::Status TapeWriter::Append(std::span<const Chunk> chunks) {
  const size_t length = window_.length();
  for (const Chunk& chunk : chunks) {
    size_t first = 0;
    do {
      const size_t end = std::min(first + length, chunk.records.size());
      AppendPiece({.process = chunk.process,
                   .records = {chunk.records.begin() + first, chunk.records.begin() + end},
                   .definitions = first == 0 ? chunk.definitions : std::vector<Definition>(),
                   .lost = chunk.lost});
      first = end;
    } while (first < chunk.records.size());
  }
  WriteFrames();
  if (!failure_.ok() && Now() >= next_try_) return Recover();
  return failure_;
}

bool TapeWriter::IsFileFull() const {
  // A reader takes a file of every part.
  const uint64_t most_records =
      std::clamp(kRecordsPerRankOfPart * std::max<uint64_t>(window_.ranks(), 1),
                 kRecordsPerFile / std::max(header_.part.count, 1U), kRecordsPerFile);
  return files_.back().bytes - restated_bytes_ >= Budget() / kFilesPerTape ||
         records_ - header_.records_before >= most_records;
}

void TapeWriter::WriteFrames() {
  if (frames_.empty()) return;
  // NFS sends a file's data on at each close. Until then, it would be lost with this host.
  const auto send_on = [&] {
    const int copy = header_.part.count == 0 ? -1 : fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0);
    return copy < 0 || close(copy) == 0;
  };
  if (!WriteAll(fd_.get(), frames_) || !send_on())
    failure_ = CannotRun(WithErrno("cannot write " + EventsPath(folder_, files_.back().number)));
  frames_.clear();
}

void TapeWriter::AppendPiece(Chunk piece) {
  if (IsFileFull()) {
    WriteFrames();
    if (failure_.ok()) failure_ = StartFile();
  }
  window_.Add(piece);
  records_ += piece.records.size();
  if (!piece.records.empty() && piece.records[0].kind == Kind::kGone)
    defined_.erase(piece.records[0].object);
  // After a short write, further frames would read as damage.
  if (!failure_.ok()) return;
  window_.Define(piece, defined_[piece.process]);
  // The frame names the oldest file that is left once there is room for it.
  std::string frame;
  for (uint64_t oldest = 0; oldest != files_.front().number;) {
    oldest = files_.front().number;
    frame = EncodeFrame(piece, oldest);
    MakeRoom(frame.size());
  }
  files_.back().bytes += frame.size();
  frames_ += frame;
}

absl::Status TapeWriter::Recover() {
  if (failure_.ok() && access(EventsPath(folder_, files_.back().number).c_str(), F_OK) != 0) {
    failure_ = CannotRun(WithErrno("the tape " + folder_ + " is gone"));
  }
  if (failure_.ok()) return failure_;
  absl::Status started = StartFile();
  // On a full disk, the newest history is worth more than the oldest.
  while (!started.ok() && (errno == ENOSPC || errno == EDQUOT) && files_.size() > 1) {
    DropOldest();
    started = StartFile();
  }
  next_try_ = Now() + kRetryAfter;
  return failure_ = started;
}

// Leaves errno as it was at a failure.
absl::Status TapeWriter::StartFile() {
  Header header = header_;
  header.previous_bytes = files_.empty() || !failure_.ok() ? 0 : files_.back().bytes;
  header.records_before = records_;
  std::string bytes = std::string(kTapeMagic) + EncodeFrame(header);
  std::map<ProcessId, Window::Ids> defined;
  uint64_t helper_bytes = 0;
  window_.Restate([&](const Chunk& chunk) {
    const std::string frame = EncodeFrame(chunk);
    // A job can have any number of helpers. The oldest, such as its launcher, come first.
    const bool is_helper = chunk.process != kSupervisor &&
                           std::none_of(chunk.records.begin(), chunk.records.end(), ShowsWorker);
    if (is_helper && (helper_bytes += frame.size()) > Budget() / kFilesPerTape) return;
    bytes += frame;
    for (const Definition& text : chunk.definitions) defined[chunk.process].insert(text.id);
  });
  MakeRoom(bytes.size());

  // It gets its name only when whole, since a reader would take it for the older files.
  const uint64_t number = files_.empty() ? 1 : files_.back().number + 1;
  const std::string path = EventsPath(folder_, number);
  const std::string draft = folder_ + "/draft";
  Descriptor fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!fd || !WriteAll(fd.get(), bytes) || rename(draft.c_str(), path.c_str()) != 0) {
    const int error = errno;
    absl::Status failure = CannotRun(WithErrno("cannot write " + path));
    unlink(draft.c_str());
    errno = error;
    return failure;
  }
  // Files that do not lead up to this one can no longer be read.
  while (header.previous_bytes == 0 && !files_.empty()) DropOldest();
  files_.push_back({number, bytes.size()});
  fd_ = std::move(fd);
  header_ = std::move(header);
  defined_ = std::move(defined);
  restated_bytes_ = bytes.size();
  return absl::OkStatus();
}

uint64_t TapeWriter::Budget() const {
  const uint64_t ranks = std::max<uint64_t>(window_.ranks(), 1);
  return std::min(size_per_rank_, UINT64_MAX / ranks) * ranks;
}

void TapeWriter::MakeRoom(uint64_t bytes) {
  for (const File& file : files_) bytes += file.bytes;
  while (bytes > Budget() && files_.size() > 1) {
    bytes -= files_.front().bytes;
    DropOldest();
  }
}

void TapeWriter::DropOldest() {
  unlink(EventsPath(folder_, files_.front().number).c_str());
  files_.pop_front();
}

}  // namespace ranktape
