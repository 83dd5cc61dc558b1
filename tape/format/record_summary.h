// Stands in for the older records of one process, in bounded space.
//
// Its restatement is a part of those records, in their order, and counts for the rest. It keeps
// what later records rest on: communicators, streams, live allocations, open files and calls that
// have not returned. It also keeps the first call of each channel, because that one blocks until
// NCCL has connected, and a replay would otherwise block in a call that did not.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tape/format/record.h"

namespace ranktape {

class RecordSummary {
 public:
  // Background records, tensors and the rest may each lag behind, as long as each keep their order.
  void Absorb(const Record& record);
  // In no order. Of allocations and files, it gives at most `limit` each.
  std::vector<Record> Restate(size_t limit) const;

 private:
  struct Channel {
    Record first;  // Its kind is kNone until there is one.
    Record last;
    uint64_t slots = 0;
    uint64_t calls = 0;  // As the framework counts them.
  };
  struct Communicator {
    std::vector<Record> kept;
    absl::flat_hash_map<std::tuple<Operation, int32_t, uint32_t>, Channel> channels;
  };
  using CommunicatorKey = std::pair<uint64_t, int16_t>;
  struct Allocation {
    Record record;
    Record returned;
  };
  struct Counts {
    uint64_t steps = 0;
    uint64_t calls = 0;
    Record last;
  };
  // A rare record, and how many steps its thread had finished.
  struct Dated {
    Record record;
    uint64_t steps;
  };
  struct Sample {
    std::vector<Dated> first;
    std::deque<Dated> last;
  };

  void Returned(const Record& returned);
  // `brackets` are the records that it needs beside it: its return, or those of its batch.
  void Settle(const Record& record, std::span<const Record> brackets);
  void Count(Communicator& communicator, const Record& call, std::span<const Record> brackets);
  void Leave(const Record& record, std::span<const Record> brackets);
  void KeepSample(const Record& record);
  Counts& CountsOf(uint32_t thread);
  void RestateCommunicators(std::vector<Record>& out) const;
  void RestateSamples(std::vector<Record>& out) const;

  Record newest_;  // Only its sequence and time are set.
  std::vector<Record> open_;
  std::map<uint32_t, std::vector<Record>> batches_;  // By thread.
  absl::flat_hash_map<CommunicatorKey, Communicator> communicators_;
  std::deque<CommunicatorKey> left_;
  absl::flat_hash_map<std::pair<uint64_t, bool>, Allocation> allocations_;
  std::map<uint32_t, Record> files_;
  std::map<std::pair<Kind, uint64_t>, Record> latest_;
  std::map<uint32_t, Counts> counts_;  // By thread.
  std::map<Kind, Sample> samples_;
};

}  // namespace ranktape
