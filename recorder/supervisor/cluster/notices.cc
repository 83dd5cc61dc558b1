#include "recorder/supervisor/cluster/notices.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "tape/format/frames.h"

namespace ranktape {
namespace {

constexpr std::string_view kStatusPrefix = "status-";
constexpr uint64_t kDefaultHostTimeout = 30 * kSecond;

std::string SightName(uint32_t index) { return absl::StrCat("sight-", index); }
std::string WindowName(uint32_t index) { return absl::StrCat("window-", index); }

}  // namespace

std::string StatusName(int index) { return absl::StrCat(std::string(kStatusPrefix), index); }
std::string LeadName(uint64_t term) { return absl::StrCat("lead-", term); }

std::vector<int> ListStatuses(const Noticeboard& board) {
  std::vector<int> indices;
  for (const std::string& name : ListFolder(board.folder())) {
    int index = 0;
    if (name.starts_with(kStatusPrefix) &&
        absl::SimpleAtoi(name.substr(kStatusPrefix.size()), &index))
      indices.push_back(index);
  }
  std::sort(indices.begin(), indices.end());
  return indices;
}

bool PutLead(const Noticeboard& board, uint64_t term, const Lead& lead) {
  std::string bytes = Pack(lead.status) + Pack(lead.round.number) + Pack(lead.round.wants_sight);
  for (const ProcessId process : lead.round.stalled) bytes += Pack(process);
  return board.Put(LeadName(term), bytes);
}

std::optional<Lead> GetLead(const Noticeboard& board, uint64_t term) {
  const std::string notice = board.Get(LeadName(term)).value_or("");
  std::string_view bytes = notice;
  Lead lead;
  if (!Unpack(bytes, lead.status) || !Unpack(bytes, lead.round.number) ||
      !Unpack(bytes, lead.round.wants_sight))
    return std::nullopt;
  for (ProcessId process = 0; Unpack(bytes, process);) lead.round.stalled.push_back(process);
  return lead;
}

bool PutSight(const Noticeboard& board, uint64_t round, const PartSight& sight) {
  // It is laid out as a file of events, in which the round takes the place of a count.
  Header header = sight.header;
  header.records_before = round;
  std::string window = std::string(kTapeMagic) + EncodeFrame(header);
  for (const Chunk& chunk : sight.window) window += EncodeFrame(chunk);

  std::string bytes = Pack(round) + Pack(sight.window.size()) + Pack(sight.sighting.pulse);
  for (const auto& [process, standing] : sight.sighting.alive) {
    const auto stack = sight.sighting.stacks.find(process);
    const bool is_stalled = stack != sight.sighting.stacks.end();
    const std::string frames = is_stalled ? stack->second : "";
    absl::StrAppend(&bytes, Pack(standing), Pack(is_stalled), Pack(frames.size()), frames);
  }
  const uint32_t index = header.part.index;
  const std::string path = board.PathOf(WindowName(index));
  // Made first, so that only its owner can read it.
  board.Claim(WindowName(index));
  return WriteFile(path, window).ok() && board.Put(SightName(index), bytes);
}

std::optional<PartSight> GetSight(const Noticeboard& board, uint64_t round, int index) {
  const std::string notice = board.Get(SightName(index)).value_or("");
  std::string_view bytes = notice;
  PartSight sight;
  uint64_t answered = 0;
  size_t chunks = 0;
  if (!Unpack(bytes, answered) || answered != round || !Unpack(bytes, chunks) ||
      !Unpack(bytes, sight.sighting.pulse))
    return std::nullopt;
  for (Standing standing; Unpack(bytes, standing);) {
    bool is_stalled = false;
    size_t size = 0;
    if (!Unpack(bytes, is_stalled) || !Unpack(bytes, size) || size > bytes.size())
      return std::nullopt;
    sight.sighting.alive[standing.process] = standing;
    if (is_stalled) sight.sighting.stacks[standing.process] = bytes.substr(0, size);
    bytes.remove_prefix(size);
  }
  absl::StatusOr<FrameReader> file = FrameReader::Open(board.PathOf(WindowName(index)));
  if (!file.ok() || file->header().records_before != round ||
      !file->ReadChunks([&](const Chunk& chunk) { sight.window.push_back(chunk); }).ok() ||
      sight.window.size() != chunks)
    return std::nullopt;
  sight.header = file->header();
  return sight;
}

void RemoveSight(const Noticeboard& board, int index) {
  unlink(board.PathOf(SightName(index)).c_str());
  unlink(board.PathOf(WindowName(index)).c_str());
}

void OrderEnd(const Noticeboard& board, Ending ending) {
  // Whoever claimed it may have been lost before it could write.
  if (board.Claim(kEndNotice) || !GetAs<Ending>(board, kEndNotice))
    board.Put(kEndNotice, Pack(ending));
}

absl::StatusOr<uint64_t> HostTimeout() {
  const char* text = std::getenv("RANKTAPE_HOST_TIMEOUT");
  if (text == nullptr || *text == '\0') return kDefaultHostTimeout;
  absl::StatusOr<uint64_t> timeout = ParseDuration(text);
  if (!timeout.ok()) return BadInput("RANKTAPE_HOST_TIMEOUT: " + MessageOf(timeout.status()));
  if (*timeout < kSecond) return BadInput("RANKTAPE_HOST_TIMEOUT: the least is 1s");
  return timeout;
}

}  // namespace ranktape
