#include "analysis/torn_reads.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/errors.h"
#include "tape/file_names.h"
#include "tape/files.h"

namespace ranktape {
namespace {

// One program's use of a file, from opening to closing.
struct Use {
  Position where;
  const Action* open;
  uint64_t first = 0;  // Of its reads or writes. 0 if none was seen.
  uint64_t last = 0;
  uint64_t closed = kNever;
  bool held = false;  // By a fault.
};

struct FileUses {
  std::vector<Use> writers;
  std::vector<Use> readers;
};

void CollectUses(const Job& job, size_t index, std::map<uint64_t, FileUses>& files) {
  const Program& program = job.programs[index];
  std::map<uint32_t, Use> uses;
  Use* newest_writer = nullptr;
  for (size_t i = 0; i < program.actions.size(); ++i) {
    const Action& action = program.actions[i];
    if (action.act == Act::kFault && newest_writer != nullptr) newest_writer->held = true;
    if (!action.IsFile() || action.error != 0) continue;
    if (action.act == Act::kOpen) {
      Use& use = uses[action.handle] = {{index, i}, &action};
      if (action.mode != OpenMode::kRead) newest_writer = &use;
    }
    const auto use = uses.find(action.handle);
    if (use == uses.end()) continue;
    if (action.act == Act::kClose) use->second.closed = action.start;
    if (action.act != (use->second.open->mode == OpenMode::kRead ? Act::kRead : Act::kWrite))
      continue;
    if (use->second.first == 0) use->second.first = action.start;
    use->second.last = action.start;
  }
  for (auto& [handle, use] : uses) {
    const bool reads = use.open->mode == OpenMode::kRead;
    const std::string& path = job.texts[use.open->name];
    // A checkpoint whose writer was killed or cut off stays part-written.
    const bool was_stopped = use.closed == kNever && program.end.how != End::How::kExited;
    if (!reads && was_stopped && (use.held || LooksLikeCheckpoint(path))) {
      use.last = kNever;
    }
    // Files that grow or are updated under a lock are meant to be read at any time.
    if (reads || use.held || use.open->mode == OpenMode::kWrite ||
        (use.open->mode == OpenMode::kUpdate && LooksLikeCheckpoint(path))) {
      FileUses& file = files[use.open->file];
      (reads ? file.readers : file.writers).push_back(use);
    }
  }
}

std::map<uint64_t, FileUses> CollectUses(const Job& job) {
  std::map<uint64_t, FileUses> files;
  for (size_t program = 0; program < job.programs.size(); ++program)
    CollectUses(job, program, files);
  return files;
}

// Whether the program failed with nothing more to show for itself after this read.
bool FailedAfter(const Job& job, const Use& reader) {
  const Program& program = job.programs[reader.where.program];
  const auto later = program.actions.begin() + reader.where.action + 1;
  return program.end.Failed() &&
         std::none_of(later, program.actions.end(), [&](const Action& action) {
           return action.act == Act::kStep ||
                  (action.act == Act::kOpen && action.start > reader.closed &&
                   action.name == reader.open->name);
         });
}

// A reader that failed needs only to have had the file open during the write. One that went on must
// certainly have missed a part.
bool IsTorn(const Job& job, const Use& writer, const Use& reader) {
  if (writer.where.program == reader.where.program || writer.last == 0) return false;
  const uint64_t first = reader.first != 0 ? reader.first : reader.open->end;
  const uint64_t last = reader.first != 0 ? reader.last : reader.closed;
  if (FailedAfter(job, reader)) {
    const bool is_closed_soon = writer.closed != kNever && writer.closed < writer.last + kSecond;
    return reader.open->start < (is_closed_soon ? writer.closed : writer.last) &&
           last > writer.open->start;
  }
  if (!writer.held && LooksLikeLog(job.texts[writer.open->name])) return false;
  // A reader that began inside the write and read on past its end may have got it all.
  const uint64_t began = writer.open->end;
  return first > began ? last < writer.last && writer.last != kNever
                       : reader.first != 0 && last > began;
}

Finding Explain(const Job& job, const Use& writer, const Use& reader) {
  Finding finding = FindingAt(job, writer.where, Cause::kTornRead);
  const std::string who = job.NameOf(reader.where.program);
  finding.summary = absl::StrCat(BaseName(job.texts[writer.open->name]), " was read while ",
                                 job.NameOf(writer.where.program), " was still writing it",
                                 At(job, writer.open->site));
  finding.chain = {
      absl::StrCat(job.NameOf(writer.where.program), " wrote ", job.texts[writer.open->name],
                   " in place", At(job, writer.open->site)),
      absl::StrCat(who, " read it", At(job, reader.open->site), " while it was only part-written")};
  if (FailedAfter(job, reader)) {
    finding.chain.push_back(who + " then " +
                            DescribeEnd(job, job.programs[reader.where.program].end));
    finding.victims = {reader.where.program};
  } else {
    finding.outcome = Outcome::kCorruption;
  }
  return finding;
}

}  // namespace

bool WasReadWhileOpen(const Job& job, TextId path) {
  for (const auto& [file, uses] : CollectUses(job)) {
    for (const Use& reader : uses.readers) {
      const auto overlaps = [&](const Use& writer) {
        return reader.open->start < writer.closed && reader.closed > writer.open->start;
      };
      if (reader.open->name == path &&
          std::any_of(uses.writers.begin(), uses.writers.end(), overlaps))
        return true;
    }
  }
  return false;
}

std::vector<Finding> FindTornReads(const Job& job) {
  std::map<uint64_t, FileUses> files = CollectUses(job);
  std::vector<Finding> findings;
  for (auto& [file, uses] : files) {
    const auto by_start = [](const Use& a, const Use& b) { return a.open->start < b.open->start; };
    std::sort(uses.writers.begin(), uses.writers.end(), by_start);
    for (const Use& reader : uses.readers) {
      // The write that was under way when it opened the file, and the next one.
      const auto next =
          std::upper_bound(uses.writers.begin(), uses.writers.end(), reader, by_start);
      for (auto writer = next == uses.writers.begin() ? next : next - 1;
           writer != uses.writers.end() && writer <= next; ++writer) {
        if (IsTorn(job, *writer, reader)) findings.push_back(Explain(job, *writer, reader));
      }
    }
  }
  return findings;
}

}  // namespace ranktape
