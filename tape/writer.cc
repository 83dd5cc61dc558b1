#include "tape/writer.h"

#include <capnp/any.h>
#include <capnp/message.h>
#include <capnp/serialize.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <filesystem>

#include "tape/tape.capnp.h"

namespace ranktape {
namespace {

std::string Compress(capnp::MessageBuilder& message) {
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  const kj::ArrayPtr<const char> plain = words.asChars();
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);

  std::string frame(sizeof(FramePrefix) + ZSTD_compressBound(plain.size()), '\0');
  const auto bytes = static_cast<uint32_t>(
      ZSTD_compress2(context.get(), frame.data() + sizeof(FramePrefix),
                     frame.size() - sizeof(FramePrefix), plain.begin(), plain.size()));
  const FramePrefix prefix{bytes, ~bytes};
  std::memcpy(frame.data(), &prefix, sizeof prefix);
  frame.resize(sizeof prefix + bytes);
  return frame;
}

std::string Encode(const Header& header) {
  capnp::MallocMessageBuilder message;
  schema::Header::Builder out = message.initRoot<schema::Frame>().initHeader();
  out.setVersion(kTapeVersion);
  out.setHost(header.host);
  out.setProgram(header.program);
  auto faults = out.initFaults(header.faults.size());
  for (size_t i = 0; i < header.faults.size(); ++i) faults.set(i, header.faults[i]);
  out.setSimulated(header.simulated);
  out.setReplay(header.replay);
  out.setRendezvous(header.rendezvous);
  out.setRingFolder(header.ring_folder);
  out.setSession(header.session);
  out.setOwnFolder(header.own_folder);
  return Compress(message);
}

std::string Encode(const Chunk& chunk) {
  capnp::MallocMessageBuilder message;
  schema::Chunk::Builder out = message.initRoot<schema::Frame>().initChunk();
  out.setProcess(chunk.process);
  out.setLost(chunk.lost);
  auto records = out.initRecords(chunk.records.size());
  for (size_t i = 0; i < chunk.records.size(); ++i) {
    std::memcpy(capnp::AnyStruct::Builder(records[i]).getDataSection().begin(), &chunk.records[i],
                sizeof(Record));
  }
  auto definitions = out.initDefinitions(chunk.definitions.size());
  for (size_t i = 0; i < chunk.definitions.size(); ++i) {
    const Definition& definition = chunk.definitions[i];
    definitions[i].setId(definition.id);
    if (definition.stack.empty()) {
      definitions[i].setText(
          kj::arrayPtr(definition.text.data(), definition.text.size()).asBytes());
    } else {
      definitions[i].setStack(kj::arrayPtr(definition.stack.data(), definition.stack.size()));
    }
  }
  return Compress(message);
}

}  // namespace

absl::StatusOr<TapeWriter> TapeWriter::Create(const std::string& folder, const Header& header) {
  const absl::Status exists = BadInput(
      folder +
      " already exists, and a tape is never overwritten. Remove it, or name another with -o");
  std::filesystem::path place(folder);
  if (!place.has_filename()) place = place.parent_path();
  std::error_code ignored;
  std::filesystem::create_directories(place.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) != 0) {
    if (errno != EEXIST) return BadInput(WithErrno("cannot create the tape " + folder));
    if (!IsFolder(folder) || !ListFolder(folder).empty()) return exists;
  }
  const std::string path = folder + "/" + std::string(kEventsFile);
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd) return errno == EEXIST ? exists : BadInput(WithErrno("cannot create " + path));
  TapeWriter writer(std::move(fd), path);
  RETURN_IF_ERROR(writer.Write(std::string(kTapeMagic) + Encode(header)));
  return writer;
}

absl::Status TapeWriter::Append(const Chunk& chunk) { return Write(Encode(chunk)); }

absl::Status TapeWriter::Write(std::string_view bytes) {
  if (failure_.ok() && !WriteAll(fd_.get(), bytes)) {
    failure_ = CannotRun(WithErrno("cannot write " + path_));
  }
  return failure_;
}

}  // namespace ranktape
