#include "analysis/import/json.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"

namespace ranktape {
namespace {

using Element = simdjson::dom::element;
using Type = Node::Type;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view TextOf(Element object, const char* key) {
  std::string_view text;
  return object[key].get(text) == simdjson::SUCCESS ? text : "";
}

// The parser bounds the depth.
class Converter {
 public:
  Converter(Document& document, EventFilter keep) : document_(document), keep_(keep) {}

  Node Convert(Element element, std::string_view key = "") {
    const size_t first = pending_.size();
    switch (element.type()) {
      case simdjson::dom::element_type::ARRAY:
        for (const Element item : simdjson::dom::array(element)) {
          if (key != "traceEvents" || keep_(TextOf(item, "name"), TextOf(item, "cat")))
            pending_.push_back(Convert(item));
        }
        return Close(Type::kList, first);
      case simdjson::dom::element_type::OBJECT:
        for (const auto [name, member] : simdjson::dom::object(element)) {
          pending_.push_back(Text(name));
          pending_.push_back(Convert(member, name));
        }
        return Close(Type::kDict, first);
      case simdjson::dom::element_type::STRING:
        return Text(std::string_view(element));
      case simdjson::dom::element_type::BOOL:
        return Node::OfInteger(bool(element) ? 1 : 0);
      case simdjson::dom::element_type::NULL_VALUE:
        return {};
      default:
        return Number(element, key == "ts" || key == "dur" ? 1000 : 1);
    }
  }

 private:
  static Node Number(Element element, int scale) {
    constexpr long double kLargest = 9e18L;
    const long double value =
        scale * (element.is_int64() ? static_cast<long double>(int64_t(element)) : double(element));
    return Node::OfInteger(std::abs(value) < kLargest ? static_cast<int64_t>(value) : 0);
  }

  Node Text(std::string_view text) {
    const auto [entry, is_new] = texts_.try_emplace(text, document_.bytes.size());
    if (is_new) document_.bytes += text;
    return Node::OfText(entry->second, text.size());
  }

  Node Close(Type type, size_t first) {
    document_.containers.push_back({.begin = static_cast<uint32_t>(document_.nodes.size()),
                                    .size = static_cast<uint32_t>(pending_.size() - first)});
    document_.nodes.insert(document_.nodes.end(), pending_.begin() + first, pending_.end());
    pending_.resize(first);
    return Node::OfContainer(type, document_.containers.size() - 1);
  }

  Document& document_;
  EventFilter keep_;
  std::vector<Node> pending_;
  absl::flat_hash_map<std::string_view, int64_t> texts_;
};

}  // namespace

bool LooksLikeJson(std::string_view bytes) {
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  if (first == bytes.npos || (bytes[first] != '{' && bytes[first] != '[')) return false;
  // A log's lines often begin with a bracket too.
  const size_t second = bytes.find_first_not_of(" \t\r\n", first + 1);
  return second != bytes.npos &&
         std::string_view(bytes[first] == '{' ? "\"}" : "[{").find(bytes[second]) != bytes.npos;
}

absl::Status ParseJson(Document& document, EventFilter keep) {
  std::string text = std::exchange(document, {}).bytes;
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  simdjson::dom::parser parser;
  Element root;
  simdjson::error_code error = parser.parse(text).get(root);
  // The profiler writes the names of threads and operators as they come, whatever their bytes.
  if (error == simdjson::UTF8_ERROR || error == simdjson::UNESCAPED_CHARS) {
    for (char& c : text) c = static_cast<signed char>(c) < ' ' ? ' ' : c;
    error = parser.parse(text).get(root);
  }
  if (error != simdjson::SUCCESS) {
    return BadInput(std::string("the JSON is damaged or cut short: ") +
                    simdjson::error_message(error));
  }
  document.root = Converter(document, keep).Convert(root);
  return absl::OkStatus();
}

}  // namespace ranktape
