// Encodes a trace in Perfetto's protobuf format. perfetto.cc decides what is drawn; this class
// knows only the format.
//
// A trace has tracks, which are the rows of Perfetto's timeline, and events on them. The writer
// interns text: it stores each distinct string once, and events refer to it by number. All text
// must be valid UTF-8, and all times are nanoseconds.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"

namespace ranktape::pictures {

class TraceWriter {
 public:
  using Track = uint64_t;
  // Receives the encoded trace, in pieces of up to about 1 MiB.
  using Write = std::function<absl::Status(std::string_view)>;
  // An event's category, name and annotations. One label can be copied to any number of events.
  struct Label {
    std::string encoded;  // Fields of a TrackEvent message.
  };

  explicit TraceWriter(Write write);

  // A process is the heading under which Perfetto groups tracks. Pass it as their `parent`.
  Track AddProcess(int pid, std::string_view name);
  Track AddTrack(Track parent, std::string_view name);
  // A track that Perfetto draws as a graph of bytes over time. Count() adds its points.
  Track AddByteCounter(Track parent, std::string_view name);

  Label MakeLabel(std::string_view category, const std::string& name);
  // Adds a name and a value that Perfetto shows when the event is selected.
  void Annotate(Label& label, const std::string& name, const std::string& value);
  void Annotate(Label& label, const std::string& name, uint64_t value);

  // An event with no duration.
  void Instant(Track track, uint64_t time, Label label);
  // An event with a duration. End() closes the latest one that is open on the track.
  void Begin(Track track, uint64_t time, Label label);
  void End(Track track, uint64_t time);
  void Count(Track track, uint64_t time, uint64_t value);

  // Writes what is buffered. Returns the first error of this or any earlier write.
  absl::Status Flush();

 private:
  uint64_t Intern(int table, const std::string& text);
  Track EmitTrack(std::string descriptor);
  void EmitEvent(Track track, uint64_t time, int type, std::string event);
  void EmitPacket(std::string packet);

  Write write_;
  absl::Status status_;
  std::string buffer_;     // Encoded packets that are not yet written.
  std::string new_texts_;  // The InternedData message that goes out with the next event.
  absl::flat_hash_map<std::pair<int, std::string>, uint64_t> text_ids_;  // By table and text.
  Track last_track_ = 0;
};

}  // namespace ranktape::pictures
