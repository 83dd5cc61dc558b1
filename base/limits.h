// Limits that several readers share. docs/limits.md lists all.
#pragma once

#include <cstdint>

namespace ranktape {

// Over all groups. A few bytes can name a group of a million, so each reader must count them.
// 100,000 ranks could each be in 300 groups.
inline constexpr uint64_t kMaxMembers = 1 << 25;

// Far above today's largest jobs; it bounds what a bad file can make us allocate.
inline constexpr int kMaxRanks = 1 << 20;
// 256 TiB. Sums of such sizes, and a buffer for a whole group, stay within 64 bits.
inline constexpr uint64_t kMaxBytes = uint64_t{1} << 48;

}  // namespace ranktape
