// The facts that a finding can state about files that two processes share. The checks in this
// folder fill them in, and report/sentences/files.cc turns each into one sentence. finding.h
// explains the fields that facts have in common.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "tape/job/action.h"

namespace ranktape::fact {

// A program wrote a file under its final name, where a reader could see it incomplete.
struct WroteInPlace {
  size_t program = 0;
  TextId path = 0;
  TextId site = 0;
  bool was_abandoned = false;  // The program failed part-way, before the reader opened the file.
  bool operator==(const WroteInPlace&) const = default;
};

// A program read the file of the fact before this one while it was incomplete.
struct ReadPartWritten {
  size_t program = 0;
  TextId site = 0;
  bool operator==(const ReadPartWritten&) const = default;
};

// The program that had read an incomplete file then failed.
struct ReaderFailed {
  size_t program = 0;
  bool operator==(const ReaderFailed&) const = default;
};

// This is the last file that a program read before it failed.
struct ReadBeforeFailure {
  size_t program = 0;
  std::string path;
  TextId site = 0;
  bool operator==(const ReadBeforeFailure&) const = default;
};

// The storage error of the fact before this one left a save incomplete.
struct SaveHalfDone {
  bool operator==(const SaveHalfDone&) const = default;
};

// A program removed or renamed a path that `victim` still needed.
struct PathTakenAway {
  size_t program = 0;
  TextId path = 0;
  TextId new_path = 0;  // 0 if it was removed.
  TextId site = 0;
  size_t victim = 0;
  bool operator==(const PathTakenAway&) const = default;
};

// A program made `path` visible, such as a link named `latest`, before the `data` that it leads to
// was complete.
struct PublishedEarly {
  size_t program = 0;
  TextId path = 0;
  TextId site = 0;
  std::string data;
  bool operator==(const PublishedEarly&) const = default;
};

// A program creates a path that `victim` looked for too soon.
struct CreatedTooLate {
  size_t program = 0;
  std::string path;
  TextId site = 0;
  size_t victim = 0;
  bool operator==(const CreatedTooLate&) const = default;
};

using AboutFiles = std::variant<WroteInPlace, ReadPartWritten, ReaderFailed, ReadBeforeFailure,
                                SaveHalfDone, PathTakenAway, PublishedEarly, CreatedTooLate>;

}  // namespace ranktape::fact
