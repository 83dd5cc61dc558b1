// Converts between a string of bytes and a Cap'n Proto message of messages.capnp. mailbox.cc uses
// it for a file's envelope, and messages.cc for the message inside.
#pragma once

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace ranktape {

// Returns the bytes of a message whose root `fill` has filled in.
template <typename Root, typename Fill>
std::string SerializeMessage(Fill fill) {
  capnp::MallocMessageBuilder message;
  fill(message.initRoot<Root>());
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  return {words.asChars().begin(), words.asChars().size()};
}

// Passes the root of the message at the start of `bytes` to `read`, which returns a std::optional.
// Returns nothing if the message is cut short or malformed. Cap'n Proto checks each pointer only
// when it is followed, so `read` must copy out all that it needs.
template <typename Root, typename Read>
auto ParseMessage(std::string_view bytes, Read read) -> decltype(read(typename Root::Reader())) {
  // Copied, because a string need not be aligned for words.
  auto words = kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word));
  if (words.size() == 0) return std::nullopt;
  std::memcpy(words.asBytes().begin(), bytes.data(), words.asBytes().size());
  try {
    capnp::FlatArrayMessageReader message(words, {.traversalLimitInWords = 2 * words.size()});
    return read(message.getRoot<Root>());
  } catch (const kj::Exception&) {
    return std::nullopt;
  }
}

}  // namespace ranktape
