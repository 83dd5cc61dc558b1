// A tree of lists, dicts, integers and texts: what the pickle parser and the JSON parser both
// produce, so that one importer reads a dump in either format.
//
// A parser fills a Document with Nodes, and an importer walks it through Values. A field that is
// absent or has another type reads as empty or 0, since every release of PyTorch writes other
// fields. So root.Member("entries")[0].Member("state").Text() needs no checks on the way.
#pragma once

#include <charconv>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

// One stored value. It is packed into 64 bits, since copying these is most of the work of reading a
// large file.
class Node {
 public:
  // A null is a text that begins nowhere.
  enum class Type : uint8_t { kText, kInteger, kList, kDict };

  Node() = default;
  // One outside -2^50 to about 2^62 becomes 0.
  static Node OfInteger(int64_t value) {
    const uint64_t biased = static_cast<uint64_t>(value) + kBias;
    return {Type::kInteger, biased >> 62 == 0 ? biased : kBias};
  }
  // Files are below 2 GiB, so both fit.
  static Node OfText(size_t begin, size_t size) {
    return {Type::kText, (begin + 1) << 30 | size % (1 << 30)};
  }
  static Node OfContainer(Type type, size_t index) { return {type, index}; }

  Type type() const { return static_cast<Type>(bits_ & 3); }
  bool IsNull() const { return bits_ == 0; }
  uint64_t bits() const { return bits_; }
  int64_t integer() const { return static_cast<int64_t>((bits_ >> 2) - kBias); }
  size_t container() const { return bits_ >> 2; }
  std::string_view TextIn(const std::string& bytes) const {
    return {bytes.data() + (bits_ >> 32) - 1, (bits_ >> 2) % (1 << 30)};
  }

 private:
  static constexpr uint64_t kBias = uint64_t{1} << 50;
  Node(Type type, uint64_t content) : bits_(content << 2 | static_cast<uint64_t>(type)) {}

  uint64_t bits_ = 0;
};

// A parsed file. Texts point into `bytes`, and the items of a container lie together in `nodes`.
struct Document {
  struct Container {
    uint32_t begin = 0;
    uint32_t size = 0;  // A dict's keys and values take turns.
    uint32_t room = 0;
  };
  std::string bytes;
  std::vector<Node> nodes;
  std::vector<Container> containers;
  Node root;
  // How many more nodes may be read. A small pickle can refer to one large list any number of
  // times,
  // so each read is charged to this. Once it is negative, everything reads as empty.
  mutable int64_t allowance = INT64_MAX;
};

// A view of one node, valid as long as its document. A pickle's containers can hold themselves, so
// never recurse.
class Value {
 public:
  Value(const Document& document, Node node) : document_(&document), node_(node) {}
  explicit Value(const Document& document) : Value(document, document.root) {}

  bool IsNull() const { return node_.IsNull(); }
  bool IsList() const { return node_.type() == Node::Type::kList; }
  bool IsDict() const { return node_.type() == Node::Type::kDict; }
  // Equal for two uses of one container or text.
  int64_t Identity() const { return static_cast<int64_t>(node_.bits()); }

  std::string_view Text() const {
    if (node_.type() != Node::Type::kText || IsNull()) return {};
    constexpr size_t kFreeBytes = 256;
    const std::string_view text = node_.TextIn(document_->bytes);
    return text.size() <= kFreeBytes || Spend(text.size() / 4) ? text : std::string_view();
  }
  // Also of a boolean, a whole float, or a text of digits.
  int64_t Integer(int64_t otherwise = 0) const {
    if (node_.type() == Node::Type::kInteger) return node_.integer();
    const std::string_view text = Text();
    std::from_chars(text.data(), text.data() + text.size(), otherwise);
    return otherwise;
  }
  uint64_t Count() const { return Integer() > 0 ? Integer() : 0; }

  size_t size() const { return IsList() ? Nodes().size() : 0; }
  Value operator[](size_t index) const {
    return {*document_, index < size() && Spend(1) ? Nodes()[index] : Node{}};
  }
  // For work of about so many nodes. False once the document's allowance is used up.
  bool Spend(size_t nodes) const {
    return (document_->allowance -= static_cast<int64_t>(nodes)) >= 0;
  }

  template <typename Visit>
  void ForEachItem(Visit visit) const {
    if (!IsList() || !Spend(Nodes().size())) return;
    for (const Node item : Nodes()) visit(Value(*document_, item));
  }
  template <typename Visit>
  void ForEachMember(Visit visit) const {
    if (!IsDict() || !Spend(Nodes().size())) return;
    const std::span<const Node> nodes = Nodes();
    for (size_t i = 0; i + 1 < nodes.size(); i += 2)
      visit(Value(*document_, nodes[i]), Value(*document_, nodes[i + 1]));
  }
  Value Member(std::string_view name) const {
    Value found(*document_, {});
    ForEachMember([&](Value key, Value value) {
      if (key.Text() == name) found = value;
    });
    return found;
  }

 private:
  std::span<const Node> Nodes() const {
    const Document::Container& container = document_->containers[node_.container()];
    return {document_->nodes.data() + container.begin, container.size};
  }

  const Document* document_;
  Node node_;
};

}  // namespace ranktape
