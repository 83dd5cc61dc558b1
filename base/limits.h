// Upper limits that the readers of tapes and imported files share. They keep a damaged file from
// making ranktape allocate without bound. docs/limits.md lists every limit for users.
#pragma once

#include <cstdint>

namespace ranktape {

// The most members that all process groups of a job may have together: enough for 100,000 ranks in
// 300 groups each. Text as short as `0-999999` names a million, so every reader must keep count.
inline constexpr uint64_t kMaxMembers = 1 << 25;

// The most ranks in a job. It is far above the largest real jobs.
inline constexpr int kMaxRanks = 1 << 20;
// The largest size of a buffer, an allocation or a file: 256 TiB. It leaves room to add up many
// such sizes in 64 bits.
inline constexpr uint64_t kMaxBytes = uint64_t{1} << 48;

}  // namespace ranktape
