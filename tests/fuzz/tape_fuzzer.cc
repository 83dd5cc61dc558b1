// Recorded tapes. An input is the events file of each part, one after another. Changed bytes would
// stop at zstd's checksum, so most changes are made to the messages and records inside, which are
// then packed again.

#include <zstd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/strings/str_join.h"
#include "analysis/load/record_lines.h"
#include "tape/format/frames.h"
#include "tests/fuzz/checks.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ranktape::fuzz {
namespace {

std::vector<std::string> PartsIn(std::string_view input) {
  std::vector<std::string> parts;
  for (size_t size = 0; !input.empty(); input.remove_prefix(size)) {
    size = std::min(input.find(kTapeMagic, 1), input.size());
    parts.emplace_back(input.substr(0, size));
  }
  return parts;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  // Empty if the bytes themselves are to be changed.
  std::string Change(std::vector<std::string> parts) {
    if (parts.empty() || Below(30) == 0) return "";
    std::string& part = Any(parts);
    part = ChangePart(part, parts.size() == 1);
    return part.empty() ? "" : absl::StrJoin(parts, "");
  }

 private:
  std::string ChangePart(std::string_view bytes, bool is_alone) {
    absl::StatusOr<FrameReader> file = FrameReader::Open(Put("changing", bytes));
    if (!file.ok()) return "";
    file->ReadChunks([&](const Chunk& chunk) { Add(chunk); }).IgnoreError();
    if (chunks_.empty()) return "";
    Header header = file->header();
    header.ring_folder.clear();
    if (Below(30) == 0) header.replay = !header.replay;
    if (Below(30) == 0) header.records_before = Below(2);
    if (Below(30) == 0) Field(header.wall_clock, int64_t{0});
    if (Below(60) == 0) Field(header.part.count, header.part.index);
    if (is_alone && Below(10) == 0) return Halve(header);
    for (size_t left = 1 + Below(4); left > 0; --left) Change(Any(chunks_));

    std::string changed = std::string(kTapeMagic) + EncodeFrame(header);
    const Chunk* scrambled = Below(12) == 0 ? &Any(chunks_) : nullptr;
    for (const Chunk& chunk : chunks_)
      changed += &chunk == scrambled ? Scramble(EncodeFrame(chunk)) : EncodeFrame(chunk);
    return changed;
  }

  // As if two hosts had recorded it.
  std::string Halve(Header header) {
    header.part = {.job = "job", .count = 2, .is_unique = Below(2) == 0};
    header.shared_folders.resize(Below(2), "/");
    std::string both;
    for (uint32_t& index = header.part.index; index < 2; ++index) {
      header.host = index == 0 ? "one" : "other";
      header.machine = ++header.session;
      both += std::string(kTapeMagic) + EncodeFrame(header);
      for (size_t i = 0; i < chunks_.size(); ++i) {
        if (chunks_[i].process == kSupervisor || i % 2 == index) both += EncodeFrame(chunks_[i]);
      }
    }
    return both;
  }

  size_t Below(size_t count) { return random_() % count; }
  template <typename T>
  T& Any(std::vector<T>& items) {
    return items[Below(items.size())];
  }

  // Frames are slow to unpack under the sanitizers, so each process gets one.
  void Add(const Chunk& chunk) {
    const auto own = std::ranges::find(chunks_, chunk.process, &Chunk::process);
    if (own == chunks_.end()) return chunks_.push_back(chunk);
    own->records.insert(own->records.end(), chunk.records.begin(), chunk.records.end());
    own->definitions.insert(own->definitions.end(), chunk.definitions.begin(),
                            chunk.definitions.end());
  }

  void Change(Chunk& chunk) {
    Chunk& other = Any(chunks_);
    std::vector<Record>& records = chunk.records;
    if (Below(12) == 0 && !chunk.definitions.empty()) return Change(Any(chunk.definitions));
    if (records.empty() || other.records.empty()) return;
    const Record model = Any(other.records);
    const auto at = records.begin() + Below(records.size());
    switch (Below(16)) {
      case 0:
        records.erase(at);
        return;
      case 1:
        records.erase(at, records.end());
        return;
      case 2:
      case 3:
        records.insert(at, model);
        return;
      case 4:
        return std::swap(*at, Any(records));
      case 5:
        return Field(chunk.process, other.process);
      case 6:
      case 7:
        at->kind = static_cast<Kind>(Below(64));
        return;
      case 8:
        at->flags ^= Flags{1} << Below(32);
        return;
      default:
        return AnyField(*at, model, &Record::sequence, &Record::time, &Record::object,
                        &Record::stream, &Record::amount, &Record::thread, &Record::stack,
                        &Record::text, &Record::peer, &Record::result, &Record::number,
                        &Record::outer, &Record::flags, &Record::device, &Record::operation,
                        &Record::dtype, &Record::reduction);
    }
  }

  void Change(Definition& definition) {
    if (!definition.stack.empty()) return Field(Any(definition.stack), definition.id);
    std::string& text = definition.text;
    const size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  }

  template <typename... Fields>
  void AnyField(Record& record, const Record& model, Fields... fields) {
    size_t left = Below(sizeof...(fields));
    ((left-- == 0 ? Field(record.*fields, model.*fields) : void()), ...);
  }

  template <typename T>
  void Field(T& field, T model) {
    constexpr std::array<uint64_t, 6> kEdges = {UINT64_MAX, INT64_MAX, uint64_t{1} << 63,
                                                INT32_MAX,  1U << 31,  uint64_t{1} << 48};
    const std::array<uint64_t, 5> values = {static_cast<uint64_t>(model), Below(12),
                                            static_cast<uint64_t>(field) + Below(5) - 2, Below(3),
                                            kEdges[Below(kEdges.size())]};
    field = static_cast<T>(values[Below(values.size())]);
  }

  // Changes the Cap'n Proto message as bytes.
  static std::string Scramble(std::string frame) {
    const std::string packed = frame.substr(sizeof(FramePrefix));
    std::vector<uint8_t> plain(ZSTD_getFrameContentSize(packed.data(), packed.size()));
    ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size());
    LLVMFuzzerMutate(plain.data(), plain.size(), plain.size());
    frame.resize(ZSTD_compressBound(plain.size()));
    const auto size = static_cast<uint32_t>(
        ZSTD_compress(frame.data(), frame.size(), plain.data(), plain.size(), 1));
    const FramePrefix prefix{size, ~size};
    return std::string(reinterpret_cast<const char*>(&prefix), sizeof prefix) +
           frame.substr(0, size);
  }

  std::mt19937 random_;
  std::vector<Chunk> chunks_;
};

}  // namespace
}  // namespace ranktape::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace ranktape::fuzz;
  const std::string changed = Mutator(seed).Change(PartsIn(View(data, size)));
  if (changed.empty() || changed.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(changed, data);
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ranktape::fuzz;
  const std::string tape = Folder() + "/tape";
  std::filesystem::remove_all(tape);
  size_t index = 0;
  for (const std::string& part : PartsIn(View(data, size))) {
    const std::string name = "tape/part-" + std::to_string(index++);
    std::filesystem::create_directories(Folder() + "/" + name);
    Put(name + "/events-000001", part);
  }
  OpenAndUse(tape);
  // Printing each record takes longer than all the rest.
  if (size % 32 != 0) return 0;
  const auto discard = [](const std::string&) { return absl::OkStatus(); };
  ranktape::PrintRecordLines(tape, discard).IgnoreError();
  return 0;
}
