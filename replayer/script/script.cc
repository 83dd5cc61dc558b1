// Programs repeat themselves. So both sides keep the same table of recent instruction bodies. An
// instruction is stored as a place in that table, followed by its body only if that place changes.

#include "replayer/script/script.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace ranktape {
namespace {

static_assert(std::has_unique_object_representations_v<InstructionBody>);

constexpr uint16_t kPlaces = 1 << 13;
constexpr uint16_t kNewBody = 1 << 15;
constexpr size_t kBufferBytes = 1 << 16;
constexpr size_t kMostInstructionBytes = sizeof(uint16_t) + sizeof(Instruction);

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

struct Out {
  std::string bytes;
  void Raw(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
};

struct In {
  std::string_view bytes;
  bool is_short = false;
  void Raw(void* data, size_t size) {
    is_short = is_short || size > bytes.size();
    bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  }
};

template <typename Side, typename T>
void Transfer(Side& side, T& value) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    side.Raw(&value, sizeof value);
  } else if constexpr (std::is_same_v<T, WorkerSetup::Membership>) {
    Transfer(side, value.group);
    Transfer(side, value.size);
    Transfer(side, value.members);
  } else {
    auto size = static_cast<uint32_t>(value.size());
    Transfer(side, size);
    value.resize(size);
    for (auto& item : value) Transfer(side, item);
  }
}

template <typename Side>
void TransferSetup(Side& side, WorkerSetup& setup, std::vector<std::string>& texts) {
  const auto all = [&](auto&... values) { (Transfer(side, values), ...); };
  all(setup.settings, setup.ranks, setup.gpus, setup.memberships, setup.helper, setup.role,
      setup.end, texts);
}

}  // namespace

ScriptWriter::ScriptWriter(std::string path, Descriptor fd, WorkerSetup setup, const Texts& texts)
    : path_(std::move(path)),
      fd_(std::move(fd)),
      setup_(std::move(setup)),
      texts_(texts),
      recent_(kPlaces) {}

absl::StatusOr<ScriptWriter> ScriptWriter::Create(const std::string& path, WorkerSetup setup,
                                                  const Texts& texts) {
  Descriptor fd(
      open(InstructionsPath(path).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd) return CannotRun(WithErrno("cannot create " + InstructionsPath(path)));
  return ScriptWriter(path, std::move(fd), std::move(setup), texts);
}

void ScriptWriter::Translate(TextId& id) {
  if (id == 0) return;
  TextId& own = ids_[id];
  if (own == 0) own = setup_.texts.Add(texts_[id]);
  last_id_ = std::max(last_id_, id = own);
}

void ScriptWriter::Add(const Instruction& instruction) {
  InstructionBody body = instruction;
  Action& action = body.action;
  action.start = action.end = action.file = action.stack = 0;
  const auto place = static_cast<uint16_t>(std::hash<std::string_view>()(BytesOf(body)) % kPlaces);
  if (recent_[place] && BytesOf(*recent_[place]) == BytesOf(body)) {
    buffer_ += BytesOf(place);
  } else {
    recent_[place] = body;
    action.ForEachText([&](TextId& id, TextRole) { Translate(id); });
    buffer_ += BytesOf(static_cast<uint16_t>(place | kNewBody));
    buffer_ += BytesOf(body);
  }
  if (action.act == Act::kCall) buffer_ += BytesOf(instruction.number);
  if (setup_.settings.is_paced) buffer_ += BytesOf(instruction.gap);
  if (buffer_.size() >= kBufferBytes) Flush();
}

void ScriptWriter::Flush() {
  if (error_ == 0 && !WriteAll(fd_.get(), buffer_)) error_ = errno;
  buffer_.clear();
}

absl::Status ScriptWriter::Finish() {
  Flush();
  if ((errno = error_) != 0) return CannotRun(WithErrno("cannot write " + InstructionsPath(path_)));
  Translate(setup_.end.message);
  Translate(setup_.end.site);
  std::vector<std::string> texts;
  for (TextId id = 1; id <= last_id_; ++id) texts.push_back(setup_.texts[id]);
  Out out;
  TransferSetup(out, setup_, texts);
  return WriteFile(path_, out.bytes);
}

absl::StatusOr<WorkerSetup> ReadSetup(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  In in{bytes};
  WorkerSetup setup;
  std::vector<std::string> texts;
  TransferSetup(in, setup, texts);
  if (in.is_short || !in.bytes.empty() || setup.ranks.empty())
    return CannotRun(path + " is not a script of this release");
  for (const std::string& text : texts) setup.texts.Add(text);
  return setup;
}

ScriptReader::ScriptReader(const WorkerSetup& setup, std::function<size_t(char*, size_t)> fill)
    : is_paced_(setup.settings.is_paced),
      fill_(std::move(fill)),
      recent_(kPlaces),
      buffer_(kBufferBytes) {}

template <typename T>
void ScriptReader::Take(T& value) {
  std::memcpy(&value, &buffer_[at_], sizeof value);
  at_ += sizeof value;
}

const Instruction* ScriptReader::Next() {
  while (end_ - at_ < kMostInstructionBytes) {
    std::memmove(buffer_.data(), buffer_.data() + at_, end_ - at_);
    end_ -= std::exchange(at_, 0);
    const size_t count = fill_(&buffer_[end_], buffer_.size() - end_);
    if (count == 0) break;
    end_ += count;
  }
  if (at_ == end_) return nullptr;
  uint16_t place = 0;
  Take(place);
  Instruction& instruction = recent_[place % kPlaces];
  if ((place & kNewBody) != 0) {
    InstructionBody body;
    Take(body);
    static_cast<InstructionBody&>(instruction) = body;
  }
  if (instruction.action.act == Act::kCall) Take(instruction.number);
  if (is_paced_) Take(instruction.gap);
  return &instruction;
}

}  // namespace ranktape
