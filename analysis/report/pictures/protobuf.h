// Writes Protocol Buffers' wire format, of which a trace needs only numbers and bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ranktape::pictures {

class Message {
 public:
  Message& Add(int field, uint64_t number) {
    AddVarint(field << 3);
    AddVarint(number);
    return *this;
  }
  Message& Add(int field, std::string_view bytes) {
    AddVarint(field << 3 | 2);
    AddVarint(bytes.size());
    bytes_ += bytes;
    return *this;
  }
  Message& Add(int field, const Message& inner) { return Add(field, inner.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void AddVarint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }

  std::string bytes_;
};

}  // namespace ranktape::pictures
