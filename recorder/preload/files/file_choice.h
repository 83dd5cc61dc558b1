// Decides which of a job's file operations are recorded.
//
// Every file that the job changes is recorded. A read is recorded if the job wrote that file, if
// its name suggests a checkpoint, or if a fault names it. Each place in the program has a rate
// limit, so one that uses files without pause, such as a data loader or a logger, is only sampled.
// The patterns of --files replace these rules.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Longer paths are not recorded. The hooks run on the job's stacks, which can be small.
inline constexpr size_t kMaxPath = 1024;
using Path = char[kMaxPath];

// False where the recorder must do nothing: in a child of vfork, or on a crash handler's stack.
bool CanRecordPaths();
// Writes the absolute path of `name`, which is relative to the descriptor `folder`. If the thread
// has set aliases (ranktape_alias_paths), it writes the one with index `alias` instead.
bool Absolute(int folder, const char* name, int alias, Path& out);
// Whether the path is a device, a cache or one of the recorder's own files. These are never
// recorded.
bool IsIgnoredPath(const char* path);

// Returns a hash of the file's device and inode.
uint64_t IdentityOf(const struct stat& info);
// Tells all processes of the session that this path was changed, and with an `identity`, this file.
void NoteChanged(const char* path, uint64_t identity = 0);

// Returns a hash of the path.
uint64_t KeyOf(const char* path);
// Tells all processes of the session that a hook saw this path renamed or removed.
void NoteMovedAway(const char* path);
bool WasMovedAway(uint64_t key);

// A quick test, before the path is made absolute, of whether WantsRead could be true. `info` is
// null if the open failed.
bool MayWantRead(const char* name, const struct stat* info);
// These say whether to record a change or a failure. Each counts against the rate limit of `stack`.
bool WantsChange(const char* path, uint32_t stack);
bool WantsFailure(const char* path, uint32_t stack);
// The same for a read. It takes the stack itself and stores it in `stack`, because most reads are
// rejected without one.
bool WantsRead(const char* path, const struct stat* info, uint32_t& stack);
// Whether --files was given.
bool HasFileGlobs();

// Resets the rate limits. A forked child needs that, because its stacks have new ids.
void ResetAllowances();

}  // namespace ranktape::preload
