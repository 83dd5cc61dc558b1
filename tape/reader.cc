#include "tape/reader.h"

#include <capnp/any.h>
#include <capnp/serialize.h>
#include <sys/stat.h>
#include <zstd.h>

#include <cstdio>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tape/files.h"
#include "tape/ring_reader.h"
#include "tape/tape.capnp.h"

namespace ranktape {
namespace {

// A chunk holds at most one ring. The limit keeps a damaged file from claiming all memory.
constexpr size_t kMaxFrameBytes = 64 << 20;
constexpr std::string_view kZeroChecksum("\0\0\0\0", 4);

class FrameReader {
 public:
  explicit FrameReader(std::string path)
      : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), Close) {}

  absl::Status ReadMagic() {
    if (!file_) return BadInput(WithErrno(path_));
    std::string magic(kTapeMagic.size(), '\0');
    if (!Fill(magic.data(), magic.size()) || magic != kTapeMagic) {
      return BadInput(path_ + ": not a tape: it does not start with RANKTAPE");
    }
    return absl::OkStatus();
  }

  // Returns false at the end of the file, or where it was cut off.
  absl::StatusOr<bool> Next(const std::function<absl::Status(schema::Frame::Reader)>& use) {
    offset_ = std::ftell(file_.get());
    FramePrefix prefix{};
    if (!Fill(&prefix, sizeof prefix)) return false;
    if (prefix.bytes != ~prefix.inverse || prefix.bytes > kMaxFrameBytes) {
      // The top byte of a true inverse is never zero.
      if (prefix.inverse >> 24 == 0 && RestIsZero()) return false;
      return Damaged("the frame's length is wrong");
    }
    std::string packed(prefix.bytes, '\0');
    if (!Fill(packed.data(), packed.size())) return false;
    const auto broken = [&](const std::string& cause) -> absl::StatusOr<bool> {
      if (packed.ends_with(kZeroChecksum) && RestIsZero()) return false;
      return Damaged(cause);
    };
    const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
    if (size > kMaxFrameBytes || size % sizeof(capnp::word) != 0) {
      return broken("the frame's content size is wrong");
    }
    auto words = kj::heapArray<capnp::word>(size / sizeof(capnp::word));
    const size_t result = ZSTD_decompress(words.begin(), size, packed.data(), packed.size());
    if (ZSTD_isError(result) != 0) return broken(ZSTD_getErrorName(result));
    try {
      capnp::FlatArrayMessageReader message(words, {.traversalLimitInWords = 2 * words.size()});
      RETURN_IF_ERROR(use(message.getRoot<schema::Frame>()));
    } catch (const kj::Exception& error) {
      return Damaged(error.getDescription().cStr());
    }
    return true;
  }

  absl::Status Damaged(const std::string& cause) const {
    return BadInput(absl::StrCat(path_, ": damaged at byte ", offset_, ": ", cause));
  }

 private:
  static void Close(FILE* file) { std::fclose(file); }
  bool Fill(void* data, size_t size) { return std::fread(data, 1, size, file_.get()) == size; }

  // A host that lost power can leave a file with its length and without its last data.
  bool RestIsZero() {
    int byte = 0;
    while (byte == 0) byte = std::fgetc(file_.get());
    return byte == EOF;
  }

  std::string path_;
  std::unique_ptr<FILE, void (*)(FILE*)> file_;
  long offset_ = 0;
};

Header Decode(schema::Header::Reader in) {
  Header header{.host = in.getHost(),
                .program = in.getProgram(),
                .simulated = in.getSimulated(),
                .replay = in.getReplay(),
                .rendezvous = in.getRendezvous(),
                .ring_folder = in.getRingFolder(),
                .session = in.getSession(),
                .own_folder = in.getOwnFolder()};
  for (const auto fault : in.getFaults()) header.faults.emplace_back(fault);
  return header;
}

Chunk Decode(schema::Chunk::Reader in) {
  Chunk chunk{.process = in.getProcess(), .lost = in.getLost()};
  for (const auto record : in.getRecords()) {
    const auto bytes = capnp::AnyStruct::Reader(record).getDataSection();
    KJ_REQUIRE(bytes.size() >= sizeof(Record), "a record is too short");
    std::memcpy(&chunk.records.emplace_back(), bytes.begin(), sizeof(Record));
  }
  for (const auto definition : in.getDefinitions()) {
    Definition& out = chunk.definitions.emplace_back(Definition{.id = definition.getId()});
    if (definition.isText()) {
      const auto text = definition.getText().asChars();
      out.text.assign(text.begin(), text.end());
    } else if (definition.isStack()) {
      for (const uint32_t frame : definition.getStack()) out.stack.push_back(frame);
    }
  }
  return chunk;
}

// Copies what the rings hold. This comes before the file is read to its end, so that whatever a
// live supervisor releases in between is found there.
std::vector<Chunk> ReadRings(const Header& header) {
  std::vector<Chunk> chunks;
  for (const std::string& name : ListFolder(header.ring_folder)) {
    if (!absl::EndsWith(name, std::string(kRingSuffix))) continue;
    auto ring = RingReader::Open(header.ring_folder + "/" + name, header.session, Access::kRead);
    if (!ring.ok()) continue;
    const bool gone = !IsFolder(absl::StrCat("/proc/", PidOf(ring->process())));
    ring->Read(gone, chunks.emplace_back());
  }
  return chunks;
}

}  // namespace

absl::StatusOr<TapeInfo> ReadTape(const std::string& folder,
                                  const std::function<void(const Header&)>& start,
                                  const std::function<void(const Chunk&)>& visit) {
  const std::string path = folder + "/" + std::string(kEventsFile);
  struct stat file {};
  if (stat(path.c_str(), &file) != 0 ? errno == ENOENT : !S_ISREG(file.st_mode)) {
    return BadInput(folder + ": not a tape: the folder has no file named events");
  }
  FrameReader frames(path);
  RETURN_IF_ERROR(frames.ReadMagic());

  TapeInfo info;
  const auto use_header = [&](schema::Frame::Reader frame) {
    if (!frame.isHeader()) return frames.Damaged("the header is missing");
    if (const uint32_t version = frame.getHeader().getVersion(); version > kTapeVersion) {
      return BadInput(absl::StrCat(path, ": format version ", version,
                                   " needs a newer ranktape; this one reads up to version ",
                                   kTapeVersion));
    }
    info.header = Decode(frame.getHeader());
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(bool more, frames.Next(use_header));
  if (!more) return frames.Damaged("the file ends inside its header");

  start(info.header);
  std::vector<Chunk> rings = ReadRings(info.header);
  std::map<ProcessId, uint64_t> newest;
  const auto use_chunk = [&](schema::Frame::Reader frame) {
    if (!frame.isChunk()) return absl::OkStatus();
    Chunk chunk = Decode(frame.getChunk());
    if (!chunk.records.empty()) {
      newest[chunk.process] = chunk.records.back().sequence;
      info.finished = chunk.records.back().kind == Kind::kFinish;
    }
    visit(chunk);
    return absl::OkStatus();
  };
  while (more) {
    ASSIGN_OR_RETURN(more, frames.Next(use_chunk));
  }
  if (info.finished) return info;
  for (Chunk& chunk : rings) {
    const uint64_t seen = newest[chunk.process];
    std::erase_if(chunk.records, [&](const Record& record) { return record.sequence <= seen; });
    visit(chunk);
  }
  return info;
}

}  // namespace ranktape
