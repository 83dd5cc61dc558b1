// One sentence for each hazard of diagnosis/hazards.h.

#include "absl/strings/str_join.h"
#include "analysis/report/sentences/sentences.h"

namespace ranktape {
namespace {

std::string Word(const Phrases& say, const fact::DeadlockUnderRule& deadlock) {
  const char* lead = deadlock.needs_large_buffers
                         ? "this can work on one node and hang on two, since NVLink buffers more "
                           "than a network does: if "
                         : "if ";
  return lead + DescribeRule(deadlock.rule) + ", then " +
         absl::StrJoin(DescribeWaits(say, deadlock.waits), "; ");
}

std::string Word(const Phrases& say, const fact::WrongRanksMayMeet& race) {
  return Sentence(say, fact::AboutCalls(race.groups)) + ", so the wrong ranks may meet";
}

std::string Word(const Phrases& say, const fact::ThreadsMayRace& race) {
  return "two threads of " + say.Who(race.rank) + " make " + say.Call(race.first) + " and " +
         say.Call(race.second) + " with no recorded ordering, so another rank may swap them";
}

std::string Word(const Phrases& say, const fact::ReadMayOverlapWrite& race) {
  return say.Who(race.write.program) + " writes " + say.Text(race.write.path) + " in place" +
         say.At(race.write.site) + ", and " + say.Who(race.read.program) + " reads it" +
         say.At(race.read.site) + " with no recorded ordering";
}

std::string Word(const Phrases& say, const fact::OverwritesOnlyCheckpoint& save) {
  return "a kill" + say.At(save.write.site) + " destroys the only checkpoint, since " +
         say.Who(save.write.program) + " writes " + say.Text(save.write.path) + " in place";
}

std::string Word(const Phrases& say, const fact::RivalChanges& race) {
  using Change = fact::RivalChanges::Change;
  const char* verb = race.change == Change::kWrite    ? "write "
                     : race.change == Change::kRemove ? "remove "
                                                      : "rename ";
  return say.Who(race.first) + " and " + say.Who(race.second) + " both " + verb +
         say.Text(race.path) + say.At(race.site) + " with no recorded ordering";
}

std::string Word(const Phrases& say, const fact::PathMayVanish& race) {
  using Change = fact::PathMayVanish::Change;
  const std::string& path = say.Text(race.removal.path);
  const std::string what = race.change == Change::kReplace  ? " replaces " + path + " in two steps"
                           : race.change == Change::kRemove ? " removes " + path
                                                            : " renames " + path;
  return say.Who(race.removal.program) + what + say.At(race.removal.site) + ", and " +
         say.Who(race.use.program) + (race.is_read ? " reads " : " writes ") +
         (race.use.path == race.removal.path ? "it" : say.Text(race.use.path)) +
         say.At(race.use.site) + " with no recorded ordering";
}

std::string Word(const Phrases& say, const fact::MayPublishEarly& race) {
  return say.Who(race.publication.program) + " publishes " + say.Text(race.publication.path) +
         say.At(race.publication.site) + ", with no recorded ordering after " +
         say.Who(race.write.program) + " has written " + say.Text(race.write.path) +
         say.At(race.write.site);
}

}  // namespace

std::string Sentence(const Phrases& say, const fact::AboutHazard& any) {
  return std::visit([&](const auto& one) { return Word(say, one); }, any);
}

}  // namespace ranktape
