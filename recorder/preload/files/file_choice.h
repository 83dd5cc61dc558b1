// Which uses of files are worth recording.
//
// Every file that the job changes is. A read is if the job wrote that file, if its name suggests a
// checkpoint, or if a fault names it. A place in the program that uses files without pause, as a
// data loader or a logger may, is only sampled. --files replaces all these rules by its patterns.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>

namespace ranktape::preload {

// Longer paths are not recorded. The hooks run on the job's stacks, which can be small.
inline constexpr size_t kMaxPath = 1024;
using Path = char[kMaxPath];

// False where the recorder must keep still: in a child of vfork, or on a crash handler's stack.
bool CanRecordPaths();
// Makes `name` absolute. `alias` says which of the thread's aliases would stand for it.
bool Absolute(int folder, const char* name, int alias, Path& out);
// Devices, caches and the recorder's own files, which are never recorded.
bool IsPlumbing(const char* path);

uint64_t IdentityOf(const struct stat& info);
// Remembers for the whole job that this path was changed, and this file unless `identity` is 0.
void NoteChanged(const char* path, uint64_t identity = 0);

uint64_t KeyOf(const char* path);
// Likewise, that a hook saw this path renamed or removed.
void NoteMovedAway(const char* path);
bool WasMovedAway(uint64_t key);

// Whether a read could be wanted, before its path is made absolute. `info` is null if it failed.
bool MayWantRead(const char* name, const struct stat* info);
// Each of these uses up a part of the allowance of the place in the program, which is `stack`.
bool WantsChange(const char* path, uint32_t stack);
bool WantsFailure(const char* path, uint32_t stack);
// This one finds the stack itself, since most reads need none.
bool WantsRead(const char* path, const struct stat* info, uint32_t& stack);
// Whether --files was given.
bool HasFileGlobs();

// In a forked child, whose stacks have new numbers.
void ResetAllowances();

}  // namespace ranktape::preload
