#include "analysis/load/recorded.h"

#include <utility>
#include "analysis/load/join.h"
#include "analysis/load/part_reader.h"
#include "tape/format/parts.h"
#include "tape/format/reader.h"
#include "tape/format/window.h"

namespace ranktape {
namespace {

// `readings` has one for each part.
absl::StatusOr<RecordedRun> LoadParts(const TapeParts& parts, const std::vector<Reading>& readings,
                                      const Selection& selection) {
  TapeContext context;
  PartReader reader(parts.found.size(), context);
  for (uint32_t i = 0; i < readings.size(); ++i)
    RETURN_IF_ERROR(reader.Read(parts.found[i].folder, i, readings[i]));
  std::vector<PartLog> logs = std::move(reader).TakeParts();
  // A tape of one file has nothing to go on with after its damage.
  if (const TapeInfo& only = logs[0].info;
      readings.size() == 1 && only.ends_in_damage && only.last_file == 1 &&
      readings[0].last_file == UINT64_MAX && only.flaws.size() == 1)
    return BadInput(only.flaws[0]);
  return JoinParts(
      std::move(logs), std::move(context),
      {.attempt = selection.attempt.value_or(0), .unreadable_parts = parts.unreadable});
}

std::vector<Reading> ReadingsOf(const TapeParts& parts, const Selection& selection,
                                bool expects_damage) {
  const size_t count = parts.found.size();
  return {count,
          Reading{.max_records = selection.max_records / count, .expects_damage = expects_damage}};
}

}  // namespace

absl::StatusOr<RecordedRun> LoadRecorded(const std::string& folder, const Selection& selection) {
  const absl::StatusOr<TapeParts> parts = FindParts(folder);
  if (absl::IsDataLoss(parts.status())) {
    RecordedRun nothing{.history = {.engine = "cpu"}};
    nothing.history.job.SetRanks(0);
    EnterGaps({{.kind = Caveat::Kind::kNoHeader, .quote = MessageOf(parts.status())}},
              nothing.history);
    return nothing;
  }
  RETURN_IF_ERROR(parts.status());
  // Damage is rare, and looking for it first takes another pass.
  absl::StatusOr<RecordedRun> run =
      LoadParts(*parts, ReadingsOf(*parts, selection, false), selection);
  if (run.ok()) return run;
  return LoadParts(*parts, ReadingsOf(*parts, selection, true), selection);
}

absl::StatusOr<RecordedRun> LoadBeforeBreak(const std::string& folder, const Selection& selection) {
  ASSIGN_OR_RETURN(const TapeParts parts, FindParts(folder));
  std::vector<Reading> readings = ReadingsOf(parts, selection, true);
  bool is_broken = false;
  for (size_t i = 0; i < readings.size(); ++i) {
    ASSIGN_OR_RETURN(const TapeInfo info, SurveyTape(parts.found[i].folder, readings[i]));
    if (info.start != TapeInfo::Start::kBroken) continue;
    readings[i].last_file = info.first_file - 1;
    is_broken = true;
  }
  if (!is_broken) return CannotRun(folder + " has no file before a break");
  return LoadParts(parts, readings, selection);
}

RecordedRun LoadWindow(const Header& header, const Window& window) {
  TapeContext context;
  PartReader reader(1, context);
  reader.StartPart(header, 0);
  window.Restate([&](const Chunk& chunk) { reader.AddFromWindow(chunk); });
  reader.EndPart();
  return *JoinParts(std::move(reader).TakeParts(), std::move(context), {.is_live = true});
}

absl::StatusOr<RecordedRun> LoadWindows(std::vector<PartSoFar> parts) {
  if (parts.empty()) return CannotRun("there is no part");
  TapeContext context;
  PartReader reader(parts.size(), context);
  for (PartSoFar& part : parts) {
    if (!part.folder.empty()) {
      RETURN_IF_ERROR(reader.Read(part.folder, part.header.part.index, {.max_records = 0}));
      continue;
    }
    reader.StartPart(part.header, part.header.part.index);
    for (const Chunk& chunk : std::exchange(part.window, {})) reader.AddFromWindow(chunk);
    reader.EndPart();
  }
  return JoinParts(std::move(reader).TakeParts(), std::move(context), {.is_live = true});
}

}  // namespace ranktape
