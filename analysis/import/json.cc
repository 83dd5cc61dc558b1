#include "analysis/import/json.h"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "base/characters.h"

namespace ranktape {
namespace {

using Element = simdjson::dom::element;
using Type = Node::Type;

constexpr size_t kEscapeBytes = std::string_view("\\uXXXX").size();

std::string_view TextOf(Element object, const char* key) {
  std::string_view text;
  return object[key].get(text) == simdjson::SUCCESS ? text : "";
}

// Copies simdjson's tree into a Document. It may recurse, because simdjson limits the nesting.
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

// Whether `text` has a \uXXXX escape at `at` that lies in the 1,024 surrogates from `first` on.
bool HasSurrogateEscape(std::string_view text, size_t at, unsigned first) {
  const std::string_view escape = text.substr(at, kEscapeBytes);
  unsigned code = 0;
  if (escape.starts_with("\\u")) std::from_chars(escape.begin() + 2, escape.end(), code, 16);
  return code >= first && code < first + 0x400;
}

// Python's json module writes a path's invalid byte as half of a surrogate pair, such as \udce9.
void ReplaceLoneSurrogates(std::string& text) {
  constexpr unsigned kHigh = 0xD800;
  constexpr unsigned kLow = 0xDC00;
  for (size_t at = 0; (at = text.find('\\', at)) != text.npos; at += 2) {
    const bool is_high = HasSurrogateEscape(text, at, kHigh);
    if (is_high && HasSurrogateEscape(text, at + kEscapeBytes, kLow)) {
      at += kEscapeBytes;
    } else if (is_high || HasSurrogateEscape(text, at, kLow)) {
      text.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
}

// PyTorch's profiler writes the names of threads and operators unescaped, whatever their bytes, and
// simdjson refuses the whole file over one of them.
void RepairStrings(std::string& text) {
  text = WithValidUtf8(text);
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' '; }, ' ');
  ReplaceLoneSurrogates(text);
}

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
  if (error == simdjson::UTF8_ERROR || error == simdjson::UNESCAPED_CHARS ||
      error == simdjson::STRING_ERROR) {
    RepairStrings(text);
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
