// One sentence for each fact of diagnosis/files/facts.h.

#include "analysis/report/sentences/sentences.h"

namespace ranktape {
namespace {

std::string Word(const Phrases& say, const fact::WroteInPlace& writer) {
  return say.Who(writer.program) + " wrote " + say.Text(writer.path) + " in place" +
         say.At(writer.site) +
         (writer.was_abandoned ? ", and " + say.HowItEnded(writer.program) + " before it was done"
                               : "");
}

std::string Word(const Phrases& say, const fact::ReadPartWritten& reader) {
  return say.Who(reader.program) + " read it" + say.At(reader.site) +
         " while it was only part-written";
}

std::string Word(const Phrases& say, const fact::ReaderFailed& reader) {
  return say.Who(reader.program) + " then " + say.HowItEnded(reader.program);
}

std::string Word(const Phrases& say, const fact::ReadBeforeFailure& reader) {
  return say.Who(reader.program) + " read " + reader.path + say.At(reader.site);
}

std::string Word(const Phrases&, const fact::SaveHalfDone&) {
  return "that left its save half done";
}

std::string Word(const Phrases& say, const fact::PathTakenAway& change) {
  const std::string& path = say.Text(change.path);
  const std::string what = change.new_path == 0
                               ? " removed " + path
                               : " renamed " + path + " to " + say.Text(change.new_path);
  return say.Who(change.program) + what + say.At(change.site) + ", which " +
         say.Who(change.victim) + " still needed";
}

std::string Word(const Phrases& say, const fact::PublishedEarly& early) {
  return say.Who(early.program) + " published " + say.Text(early.path) + say.At(early.site) +
         " before " + early.data + " was complete";
}

std::string Word(const Phrases& say, const fact::CreatedTooLate& late) {
  return say.Who(late.program) + " makes " + late.path + say.At(late.site) + ", and nothing made " +
         say.Who(late.victim) + " wait for that";
}

}  // namespace

std::string Sentence(const Phrases& say, const fact::AboutFiles& any) {
  return std::visit([&](const auto& one) { return Word(say, one); }, any);
}

}  // namespace ranktape
