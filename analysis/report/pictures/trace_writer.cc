#include "analysis/report/pictures/trace_writer.h"

namespace ranktape::pictures {
namespace {

// The numbers of perfetto_trace.proto, by message.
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

}  // namespace

TraceWriter::TraceWriter(Write write) : write_(std::move(write)) {
  Emit(Message().Add(kSequenceFlags, kStateCleared));
}

TraceWriter::Track TraceWriter::AddProcess(int pid, std::string_view name) {
  return Describe(Message().Add(kProcess, Message().Add(kPid, pid).Add(kProcessName, name)));
}

TraceWriter::Track TraceWriter::AddTrack(Track parent, std::string_view name) {
  return Describe(Message().Add(kParent, parent).Add(kTrackName, name));
}

TraceWriter::Track TraceWriter::AddByteCounter(Track parent, std::string_view name) {
  const Message counter = Message().Add(kUnit, kBytes);
  return Describe(Message().Add(kParent, parent).Add(kTrackName, name).Add(kCounter, counter));
}

Message TraceWriter::Label(std::string_view category, const std::string& name) {
  Message label;
  label.Add(kCategoryId, Intern(kCategories, std::string(category)));
  return label.Add(kNameId, Intern(kNames, name));
}

void TraceWriter::Annotate(Message& label, const std::string& name, const std::string& value) {
  Message annotation = Message().Add(kAnnotationNameId, Intern(kAnnotationNames, name));
  label.Add(kAnnotation, annotation.Add(kStringId, Intern(kStrings, value)));
}

void TraceWriter::Annotate(Message& label, const std::string& name, uint64_t value) {
  label.Add(kAnnotation,
            Message().Add(kAnnotationNameId, Intern(kAnnotationNames, name)).Add(kNumber, value));
}

void TraceWriter::Instant(Track track, uint64_t time, Message label) {
  Emit(track, time, kInstant, std::move(label));
}

void TraceWriter::Begin(Track track, uint64_t time, Message label) {
  Emit(track, time, kSliceBegin, std::move(label));
}

void TraceWriter::End(Track track, uint64_t time) { Emit(track, time, kSliceEnd, {}); }

void TraceWriter::Count(Track track, uint64_t time, uint64_t value) {
  Emit(track, time, kCount, Message().Add(kCounterValue, value));
}

absl::Status TraceWriter::Flush() {
  if (status_.ok()) status_ = write_(trace_.bytes());
  trace_ = {};
  return status_;
}

uint64_t TraceWriter::Intern(int table, const std::string& text) {
  const auto [known, is_new] = texts_.try_emplace({table, text}, texts_.size() + 1);
  if (is_new) new_texts_.Add(table, Message().Add(kId, known->second).Add(kText, text));
  return known->second;
}

TraceWriter::Track TraceWriter::Describe(Message descriptor) {
  Emit(Message().Add(kTrackDescriptor, descriptor.Add(kUuid, ++tracks_)));
  return tracks_;
}

void TraceWriter::Emit(Track track, uint64_t time, int type, Message event) {
  Message packet;
  packet.Add(kTimestamp, time).Add(kSequenceFlags, kNeedsState);
  if (!new_texts_.bytes().empty()) packet.Add(kInternedData, std::exchange(new_texts_, {}));
  packet.Add(kTrackEvent, event.Add(kType, type).Add(kTrackUuid, track));
  Emit(std::move(packet));
}

void TraceWriter::Emit(Message packet) {
  trace_.Add(kPacket, packet.Add(kSequence, 1));
  if (trace_.bytes().size() >= kFlushBytes) Flush().IgnoreError();
}

}  // namespace ranktape::pictures
