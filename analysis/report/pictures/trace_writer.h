// Writes tracks and their events in Perfetto's own format, with each text stored once.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "analysis/report/pictures/protobuf.h"
#include "base/status.h"

namespace ranktape::pictures {

class TraceWriter {
 public:
  using Track = uint64_t;
  using Write = std::function<absl::Status(std::string_view)>;

  explicit TraceWriter(Write write);

  Track AddProcess(int pid, std::string_view name);
  Track AddTrack(Track parent, std::string_view name);
  Track AddByteCounter(Track parent, std::string_view name);

  // What an event says. It can be used for any number of them. Texts must be valid UTF-8.
  Message Label(std::string_view category, const std::string& name);
  void Annotate(Message& label, const std::string& name, const std::string& value);
  void Annotate(Message& label, const std::string& name, uint64_t value);

  void Instant(Track track, uint64_t time, Message label);
  void Begin(Track track, uint64_t time, Message label);
  void End(Track track, uint64_t time);
  void Count(Track track, uint64_t time, uint64_t value);

  // Returns the first error of any write.
  absl::Status Flush();

 private:
  uint64_t Intern(int table, const std::string& text);
  Track Describe(Message descriptor);
  void Emit(Track track, uint64_t time, int type, Message event);
  void Emit(Message packet);

  Write write_;
  absl::Status status_;
  Message trace_;
  Message new_texts_;
  absl::flat_hash_map<std::pair<int, std::string>, uint64_t> texts_;
  Track tracks_ = 0;
};

}  // namespace ranktape::pictures
