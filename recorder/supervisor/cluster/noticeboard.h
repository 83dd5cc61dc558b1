// The folder in a tape through which the supervisors of its parts talk.
//
// It asks little of the file system: that creating a name is exclusive, and that opening a file
// shows what was written before another host closed it. There are no locks, mappings or times.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ranktape {

class Noticeboard {
 public:
  explicit Noticeboard(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string PathOf(const std::string& name) const { return folder_ + "/" + name; }

  bool Has(const std::string& name) const;
  // Of all that try, one succeeds. The others get EEXIST.
  bool Claim(const std::string& name) const;
  // In place, so that the folder does not change, which every host would have to learn.
  bool Put(const std::string& name, std::string_view bytes) const;
  // None if it is missing, or is just being written.
  std::optional<std::string> Get(const std::string& name) const;

 private:
  std::string folder_;
};

// Notices hold plain structs as bytes. All supervisors of a job are the same program.
template <typename T>
std::string Pack(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Takes it from the front of `bytes`.
template <typename T>
bool Unpack(std::string_view& bytes, T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  if (bytes.size() < sizeof value) return false;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

template <typename T>
std::optional<T> GetAs(const Noticeboard& board, const std::string& name) {
  const std::optional<std::string> notice = board.Get(name);
  if (!notice) return std::nullopt;
  std::string_view bytes = *notice;
  T value{};
  return Unpack(bytes, value) && bytes.empty() ? std::optional(value) : std::nullopt;
}

}  // namespace ranktape
