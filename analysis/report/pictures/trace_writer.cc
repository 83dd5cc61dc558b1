#include "analysis/report/pictures/trace_writer.h"

#include <protozero/pbf_writer.hpp>

namespace ranktape::pictures {
namespace {

// It appends fields to the string that it is given. One made from another writer and a field number
// writes a nested message, which ends when that writer is destroyed.
using protozero::pbf_writer;

// The field numbers and enum values of Perfetto's perfetto_trace.proto, by message.
enum TraceField { kPacket = 1 };
enum PacketField {
  kTimestamp = 8,
  kSequence = 10,
  kTrackEvent = 11,
  kInternedData = 12,
  kSequenceFlags = 13,
  kTrackDescriptor = 60,
};
enum SequenceFlag { kStateCleared = 1, kNeedsState = 2 };
enum DescriptorField { kUuid = 1, kTrackName = 2, kProcess = 3, kParent = 5, kCounter = 8 };
enum ProcessField { kPid = 1, kProcessName = 6 };
enum CounterField { kUnit = 3 };
enum CounterUnit { kBytes = 3 };
enum EventField {
  kCategoryId = 3,
  kAnnotation = 4,
  kType = 9,
  kNameId = 10,
  kTrackUuid = 11,
  kCounterValue = 30,
};
enum EventType { kSliceBegin = 1, kSliceEnd = 2, kInstant = 3, kCount = 4 };
enum AnnotationField { kAnnotationNameId = 1, kNumber = 3, kStringId = 17 };
enum InternedTable { kCategories = 1, kNames = 2, kAnnotationNames = 3, kStrings = 29 };
enum InternedField { kId = 1, kText = 2 };

constexpr size_t kFlushBytes = 1 << 20;

std::string ChildDescriptor(TraceWriter::Track parent, std::string_view name) {
  std::string descriptor;
  pbf_writer fields(descriptor);
  fields.add_uint64(kParent, parent);
  fields.add_string(kTrackName, name.data(), name.size());
  return descriptor;
}

}  // namespace

TraceWriter::TraceWriter(Write write) : write_(std::move(write)) {
  std::string packet;
  pbf_writer(packet).add_uint32(kSequenceFlags, kStateCleared);
  EmitPacket(std::move(packet));
}

TraceWriter::Track TraceWriter::AddProcess(int pid, std::string_view name) {
  std::string process;
  pbf_writer fields(process);
  fields.add_int32(kPid, pid);
  fields.add_string(kProcessName, name.data(), name.size());
  std::string descriptor;
  pbf_writer(descriptor).add_message(kProcess, process);
  return EmitTrack(std::move(descriptor));
}

TraceWriter::Track TraceWriter::AddTrack(Track parent, std::string_view name) {
  return EmitTrack(ChildDescriptor(parent, name));
}

TraceWriter::Track TraceWriter::AddByteCounter(Track parent, std::string_view name) {
  std::string descriptor = ChildDescriptor(parent, name);
  pbf_writer fields(descriptor);
  pbf_writer(fields, kCounter).add_enum(kUnit, kBytes);
  return EmitTrack(std::move(descriptor));
}

TraceWriter::Label TraceWriter::MakeLabel(std::string_view category, const std::string& name) {
  Label label;
  pbf_writer event(label.encoded);
  event.add_uint64(kCategoryId, Intern(kCategories, std::string(category)));
  event.add_uint64(kNameId, Intern(kNames, name));
  return label;
}

void TraceWriter::Annotate(Label& label, const std::string& name, const std::string& value) {
  pbf_writer event(label.encoded);
  pbf_writer annotation(event, kAnnotation);
  annotation.add_uint64(kAnnotationNameId, Intern(kAnnotationNames, name));
  annotation.add_uint64(kStringId, Intern(kStrings, value));
}

void TraceWriter::Annotate(Label& label, const std::string& name, uint64_t value) {
  pbf_writer event(label.encoded);
  pbf_writer annotation(event, kAnnotation);
  annotation.add_uint64(kAnnotationNameId, Intern(kAnnotationNames, name));
  annotation.add_uint64(kNumber, value);
}

void TraceWriter::Instant(Track track, uint64_t time, Label label) {
  EmitEvent(track, time, kInstant, std::move(label.encoded));
}

void TraceWriter::Begin(Track track, uint64_t time, Label label) {
  EmitEvent(track, time, kSliceBegin, std::move(label.encoded));
}

void TraceWriter::End(Track track, uint64_t time) { EmitEvent(track, time, kSliceEnd, ""); }

void TraceWriter::Count(Track track, uint64_t time, uint64_t value) {
  std::string event;
  pbf_writer(event).add_int64(kCounterValue, static_cast<int64_t>(value));
  EmitEvent(track, time, kCount, std::move(event));
}

absl::Status TraceWriter::Flush() {
  if (status_.ok()) status_ = write_(buffer_);
  buffer_.clear();
  return status_;
}

uint64_t TraceWriter::Intern(int table, const std::string& text) {
  const auto [known, is_new] = text_ids_.try_emplace({table, text}, text_ids_.size() + 1);
  if (is_new) {
    pbf_writer tables(new_texts_);
    pbf_writer entry(tables, table);
    entry.add_uint64(kId, known->second);
    entry.add_string(kText, text);
  }
  return known->second;
}

TraceWriter::Track TraceWriter::EmitTrack(std::string descriptor) {
  pbf_writer(descriptor).add_uint64(kUuid, ++last_track_);
  std::string packet;
  pbf_writer(packet).add_message(kTrackDescriptor, descriptor);
  EmitPacket(std::move(packet));
  return last_track_;
}

void TraceWriter::EmitEvent(Track track, uint64_t time, int type, std::string event) {
  pbf_writer event_fields(event);
  event_fields.add_enum(kType, type);
  event_fields.add_uint64(kTrackUuid, track);
  std::string packet;
  pbf_writer fields(packet);
  fields.add_uint64(kTimestamp, time);
  fields.add_uint32(kSequenceFlags, kNeedsState);
  if (!new_texts_.empty()) fields.add_message(kInternedData, std::exchange(new_texts_, {}));
  fields.add_message(kTrackEvent, event);
  EmitPacket(std::move(packet));
}

void TraceWriter::EmitPacket(std::string packet) {
  pbf_writer(packet).add_uint32(kSequence, 1);
  pbf_writer(buffer_).add_message(kPacket, packet);
  if (buffer_.size() >= kFlushBytes) Flush().IgnoreError();
}

}  // namespace ranktape::pictures
