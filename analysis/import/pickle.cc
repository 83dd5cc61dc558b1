#include "analysis/import/pickle.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace ranktape {
namespace {

using Type = Node::Type;

// Numbered as in Python's pickletools.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kBytes4 = 'B',
  kBytes1 = 'C',
  kFloat = 'G',
  kInt4 = 'J',
  kInt1 = 'K',
  kInt2 = 'M',
  kNone = 'N',
  kString4 = 'T',
  kString1 = 'U',
  kUnicode4 = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kGlobal = 'c',
  kAppends = 'e',
  kGet1 = 'h',
  kGet4 = 'j',
  kPut1 = 'q',
  kPut4 = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong1 = 0x8a,
  kUnicode1 = 0x8c,
  kUnicode8 = 0x8d,
  kBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

class Unpickler {
 public:
  explicit Unpickler(Document& document)
      : document_(document),
        begin_(document.bytes.data()),
        end_(begin_ + document.bytes.size()),
        at_(begin_) {
    document.nodes.clear();
    document.containers.clear();
  }

  [[gnu::flatten]] absl::Status Run() {
    while (error_ == nullptr) {
      RunMemoOpcodes();
      const char* began = at_;
      const auto opcode = static_cast<Opcode>(Unsigned<1>());
      if (opcode == kStop && stack_.size() == 1) {
        document_.root = stack_[0];
        return absl::OkStatus();
      }
      if (error_ == nullptr) Execute(opcode);
      if (error_ != nullptr) at_ = began;
    }
    return BadInput(absl::StrCat("the pickle ", error_, ", at byte ", at_ - begin_));
  }

 private:
  static constexpr const char* kCut = "is cut short";
  static constexpr const char* kBroken = "is damaged";

  // Most of a dump's opcodes are these, and a branch for each is predicted better than the switch.
  void RunMemoOpcodes() {
    const char* at = at_;
    while (end_ - at > 5) {
      uint32_t index = 0;
      std::memcpy(&index, at + 1, sizeof index);
      if (*at == kGet1 && (index & 0xff) < memo_.size()) {
        stack_.push_back(memo_[index & 0xff]);
        at += 2;
      } else if (*at == kPut4 && index == memo_.size() && !stack_.empty()) {
        memo_.push_back(stack_.back());
        at += 5;
      } else {
        break;
      }
    }
    at_ = at;
  }

  void Execute(Opcode opcode) {
    switch (opcode) {
      case kGet1:
        return Get(Unsigned<1>());
      case kGet4:
        return Get(Unsigned<4>());
      case kPut1:
        return Put(Unsigned<1>());
      case kPut4:
        return Put(Unsigned<4>());
      case kMemoize:
        return Put(memo_.size());
      case kMark:
        return marks_.push_back(stack_.size());
      case kNone:
        return stack_.push_back({});
      case kTrue:
      case kFalse:
        return PushInteger(opcode == kTrue ? 1 : 0);
      case kInt1:
        return PushInteger(Unsigned<1>());
      case kInt2:
        return PushInteger(Unsigned<2>());
      case kInt4:
        return PushInteger(static_cast<int32_t>(Unsigned<4>()));
      case kLong1:
        return PushLong(Unsigned<1>());
      case kFloat:
        return PushFloat(std::bit_cast<double>(__builtin_bswap64(Unsigned<8>())));
      case kUnicode1:
      case kString1:
      case kBytes1:
        return PushText(Unsigned<1>());
      case kUnicode4:
      case kString4:
      case kBytes4:
        return PushText(Unsigned<4>());
      case kUnicode8:
      case kBytes8:
        return PushText(Unsigned<8>());
      case kEmptyList:
      case kEmptyTuple:
      case kEmptySet:
        return stack_.push_back(NewContainer(Type::kList));
      case kEmptyDict:
        return stack_.push_back(NewContainer(Type::kDict));
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return MakeTuple(stack_.size() - (opcode - kTuple1 + 1));
      case kTuple:
      case kFrozenSet:
        return MakeTuple(PopMark());
      case kAppend:
        return Extend(stack_.size() - 1, Type::kList);
      case kAppends:
      case kAddItems:
        return Extend(PopMark(), Type::kList);
      case kSetItem:
        return Extend(stack_.size() - 2, Type::kDict);
      case kSetItems:
        return Extend(PopMark(), Type::kDict);
      case kProtocol:
        Skip(1);
        return;
      case kFrame:
        Skip(8);
        return;
      case kGlobal:
      case kStackGlobal:
        return Fail("holds Python objects, and only plain data is read");
      case kPop:
        return stack_.empty() ? Fail(kBroken) : stack_.pop_back();
      default:
        return Fail(kBroken);
    }
  }

  void Fail(const char* fault) { error_ = error_ != nullptr ? error_ : fault; }

  bool Skip(uint64_t count) {
    if (count > static_cast<uint64_t>(end_ - at_)) return Fail(kCut), false;
    at_ += count;
    return true;
  }

  template <size_t kBytes>
  uint64_t Unsigned() {
    uint64_t value = 0;
    if (Skip(kBytes)) std::memcpy(&value, at_ - kBytes, kBytes);
    return value;
  }

  void PushInteger(int64_t value) { stack_.push_back(Node::OfInteger(value)); }

  void PushFloat(double value) {
    constexpr double kLargest = 9e18;
    PushInteger(std::abs(value) < kLargest ? static_cast<int64_t>(value) : 0);
  }

  // Of a longer one, such as an address with its top bit set, the low 64 bits are kept.
  void PushLong(size_t size) {
    if (!Skip(size)) return;
    int64_t value = size > 0 && static_cast<int8_t>(at_[-1]) < 0 ? -1 : 0;
    std::memcpy(&value, at_ - size, std::min(size, sizeof value));
    PushInteger(value);
  }

  void PushText(uint64_t size) {
    if (Skip(size)) stack_.push_back(Node::OfText(at_ - size - begin_, size));
  }

  void Get(size_t index) { index < memo_.size() ? stack_.push_back(memo_[index]) : Fail(kBroken); }

  // Picklers number their entries in turn, so an index is below the bytes that came before it.
  void Put(size_t index) {
    if (stack_.empty() || index > static_cast<size_t>(at_ - begin_)) return Fail(kBroken);
    if (index == memo_.size()) return memo_.push_back(stack_.back());
    if (index > memo_.size()) memo_.resize(index + 1);
    memo_[index] = stack_.back();
  }

  size_t PopMark() {
    if (marks_.empty()) return SIZE_MAX;
    const size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }

  Node NewContainer(Type type) {
    document_.containers.emplace_back();
    return Node::OfContainer(type, document_.containers.size() - 1);
  }

  void MakeTuple(size_t first) {
    if (first > stack_.size()) return Fail(kBroken);
    const Node tuple = NewContainer(Type::kList);
    MoveInto(tuple, first);
    stack_.push_back(tuple);
  }

  void Extend(size_t first, Type type) {
    if (first == 0 || first > stack_.size() || stack_[first - 1].type() != type)
      return Fail(kBroken);
    MoveInto(stack_[first - 1], first);
  }

  // A container that outgrows its place moves to the end, with as much room again.
  void MoveInto(Node target, size_t first) {
    Document::Container& container = document_.containers[target.container()];
    std::vector<Node>& nodes = document_.nodes;
    const size_t size = container.size + (stack_.size() - first);
    if (nodes.size() + 2 * size > UINT32_MAX) return Fail("is too large");
    if (container.size == 0) {
      container.begin = nodes.size();
      container.room = size;
      for (size_t i = first; i < stack_.size(); ++i) nodes.push_back(stack_[i]);
    } else {
      if (size > container.room) {
        const size_t begin = nodes.size();
        nodes.resize(begin + (container.room = 2 * size));
        std::copy_n(&nodes[container.begin], container.size, &nodes[begin]);
        container.begin = begin;
      }
      std::copy(stack_.begin() + first, stack_.end(),
                nodes.begin() + container.begin + container.size);
    }
    container.size = size;
    stack_.resize(first);
  }

  Document& document_;
  const char* begin_;
  const char* end_;
  const char* at_;
  const char* error_ = nullptr;
  std::vector<Node> stack_;
  std::vector<Node> memo_;
  std::vector<size_t> marks_;
};

}  // namespace

bool LooksLikePickle(std::string_view bytes) {
  return bytes.size() >= 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

absl::Status ParsePickle(Document& document) { return Unpickler(document).Run(); }

}  // namespace ranktape
