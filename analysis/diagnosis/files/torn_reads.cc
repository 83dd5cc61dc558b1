#include "analysis/diagnosis/files/torn_reads.h"

#include <algorithm>
#include <map>

#include "analysis/diagnosis/errors/errors.h"
#include "base/file_names.h"

namespace ranktape {
namespace {

struct Sharing {
  std::vector<FileUse> writers;
  std::vector<FileUse> readers;
};

// By the file's identity.
std::map<uint64_t, Sharing> ByFile(const Job& job, const FileUses& files) {
  std::map<uint64_t, Sharing> sharings;
  for (FileUse use : files.uses()) {
    if (use.open.Failed() || (use.Reads() && use.failed)) continue;
    const std::string& path = job.texts[use.open.path()];
    // A checkpoint whose writer was killed, cut off or failed stays part-written.
    const End& end = job.programs[use.where.program].end;
    const bool was_stopped = use.closed == kNever && (end.how != End::How::kExited || end.Failed());
    if (!use.Reads() && was_stopped && !use.failed && (use.held || LooksLikeCheckpoint(path)))
      use.last = kNever;
    if (use.Reads() && end.IsGone() && end.time > use.open.start)
      use.closed = std::min(use.closed, end.time);
    // Files that grow or are updated under a lock are meant to be read at any time.
    if (use.Reads() || use.held || use.open.mode == OpenMode::kWrite ||
        (use.open.mode == OpenMode::kUpdate && LooksLikeCheckpoint(path))) {
      Sharing& sharing = sharings[use.open.file];
      (use.Reads() ? sharing.readers : sharing.writers).push_back(use);
    }
  }
  return sharings;
}

// Whether the program failed with nothing more to show for itself after this read.
bool FailedAfter(const Job& job, const FileUse& reader) {
  const Program& program = job.programs[reader.where.program];
  // A reader that is told to stop, as `tail -f` is, has not failed on what it read.
  if (!program.end.Failed() || WasKilledFromOutside(program.end)) return false;
  for (size_t i = reader.where.action + 1; i < program.actions.size(); ++i) {
    const Action action = program.actions[i];
    if (action.act == Act::kStep || (action.act == Act::kOpen && action.start > reader.closed &&
                                     action.path() == reader.open.path()))
      return false;
  }
  return true;
}

// A reader that failed needs only to have had the file open during the write. One that went on must
// certainly have missed a part.
bool IsTorn(const Job& job, const FileUses& files, const FileUse& writer, const FileUse& reader) {
  if (writer.where.program == reader.where.program || writer.last == 0) return false;
  const uint64_t first = reader.first != 0 ? reader.first : reader.open.end;
  const uint64_t last = reader.first != 0 ? reader.last : reader.closed;
  // An exit code alone may be an answer, as grep's is.
  const End& end = job.programs[reader.where.program].end;
  const bool may_be_answer = end.how == End::How::kExited && end.message == 0 && !HasFailed(job) &&
                             files.MayBeStream(writer);
  if (FailedAfter(job, reader) && !may_be_answer) {
    const bool is_closed_soon = writer.closed != kNever && writer.closed < writer.last + kSecond;
    return reader.open.start < (is_closed_soon ? writer.closed : writer.last) &&
           last > writer.open.start;
  }
  if (!writer.held && LooksLikeLog(job.texts[writer.open.path()])) return false;
  // A reader that began inside the write and read on past its end may have got it all.
  const uint64_t began = writer.open.end;
  if (first > began)
    return last < writer.last && writer.last != kNever && !files.MayBeStream(writer);
  // The file was truncated under the reader.
  return reader.first != 0 && last > began;
}

// The overlap is on the tape, unless the writer had stopped for good before the read. A file that
// is updated in place counts only for its name.
Basis BasisOfTornRead(const FileUse& writer) {
  if (writer.held) return Basis::kObserved;
  if (writer.open.mode == OpenMode::kUpdate) return Basis::kGuessed;
  return writer.last == kNever ? Basis::kInferred : Basis::kObserved;
}

Finding Explain(const Job& job, const FileUse& writer, const FileUse& reader) {
  const bool reader_failed = FailedAfter(job, reader);
  Finding finding = FindingAt(job, writer.where, Cause::kTornRead, BasisOfTornRead(writer));
  const End& end = job.programs[writer.where.program].end;
  const bool was_abandoned = writer.last == kNever && end.Failed() && end.time < reader.open.start;
  finding.chain = {
      fact::WroteInPlace{writer.where.program, writer.open.path(), writer.open.site, was_abandoned},
      fact::ReadPartWritten{reader.where.program, reader.open.site}};
  if (reader_failed) {
    finding.chain.emplace_back(fact::ReaderFailed{reader.where.program});
    if (was_abandoned) finding.victims.push_back(writer.where.program);
    finding.victims.push_back(reader.where.program);
  } else {
    finding.outcome = Outcome::kCorruption;
  }
  return finding;
}

}  // namespace

bool WasReadWhileOpen(const Job& job, const FileUses& files, TextId path) {
  for (const auto& [file, uses] : ByFile(job, files)) {
    for (const FileUse& reader : uses.readers) {
      const auto overlaps = [&](const FileUse& writer) {
        return reader.open.start < writer.closed && reader.closed > writer.open.start;
      };
      if (reader.open.path() == path &&
          std::any_of(uses.writers.begin(), uses.writers.end(), overlaps))
        return true;
    }
  }
  return false;
}

std::vector<Finding> FindTornReads(const Job& job, const FileUses& files) {
  std::vector<Finding> findings;
  for (auto& [file, uses] : ByFile(job, files)) {
    const auto by_start = [](const FileUse& a, const FileUse& b) {
      return a.open.start < b.open.start;
    };
    std::sort(uses.writers.begin(), uses.writers.end(), by_start);
    for (const FileUse& reader : uses.readers) {
      // The write that was under way when it opened the file, and the next one.
      const auto next =
          std::upper_bound(uses.writers.begin(), uses.writers.end(), reader, by_start);
      for (auto writer = next == uses.writers.begin() ? next : next - 1;
           writer != uses.writers.end() && writer <= next; ++writer) {
        if (IsTorn(job, files, *writer, reader)) findings.push_back(Explain(job, *writer, reader));
      }
    }
  }
  return findings;
}

}  // namespace ranktape
