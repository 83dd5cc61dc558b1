// The worker's patterns: right data always passes, and wrong data does not.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "replayer/worker/data/call_pattern.h"
#include "replayer/worker/data/file_pattern.h"

namespace ranktape {
namespace {

using Bytes = std::vector<std::byte>;
using Members = std::vector<CallPattern>;

Members Everyone(CallPattern call) {
  Members members;
  for (call.member = 0; call.member < call.group_size; ++call.member) members.push_back(call);
  return members;
}

Bytes InputOf(const CallPattern& call) {
  Bytes input(call.InputBytes());
  call.FillInput(0, input);
  return input;
}

double Combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::kProd) return a * b;
  if (reduction == Reduction::kMax) return std::max(a, b);
  return reduction == Reduction::kMin ? std::min(a, b) : a + b;
}

// Reduces one block as `self` would, rounding to its dtype after every member.
Bytes Reduce(const Members& members, const CallPattern& self, int block) {
  const size_t width = Info(self.dtype).bytes;
  std::vector<double> values(self.count);
  for (const CallPattern& member : members) {
    const Bytes input = InputOf(member);
    for (size_t i = 0; i < self.count; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, &input[block * self.BlockBytes() + i * width], width);
      double value = DecodeElement(self.dtype, bits);
      if (member.member > 0) value = Combine(self.reduction, values[i], value);
      values[i] = DecodeElement(self.dtype, EncodeElement(self.dtype, value));
    }
  }
  Bytes output(self.BlockBytes());
  const int divisor = self.reduction == Reduction::kAvg ? self.group_size : 1;
  for (size_t i = 0; i < self.count; ++i) {
    const uint64_t bits = EncodeElement(self.dtype, values[i] / divisor);
    std::memcpy(&output[i * width], &bits, width);
  }
  return output;
}

// What NCCL's manual says that a member gets.
Bytes OutputOf(const Members& members, const CallPattern& self) {
  Bytes output;
  const auto take = [&](const CallPattern& from, int block) {
    const Bytes input = InputOf(from);
    const std::byte* start = input.data() + block * self.BlockBytes();
    output.insert(output.end(), start, start + self.BlockBytes());
  };
  if (self.OutputBytes() == 0) return output;
  switch (self.operation) {
    case Operation::kAllReduce:
    case Operation::kReduce:
      return Reduce(members, self, 0);
    case Operation::kReduceScatter:
      return Reduce(members, self, self.member);
    case Operation::kBroadcast:
    case Operation::kRecv:
      take(members[self.peer], 0);
      return output;
    case Operation::kScatter:
      take(members[self.peer], self.member);
      return output;
    default:
      for (const CallPattern& from : members) {
        take(from, self.operation == Operation::kAllToAll ? self.member : 0);
      }
      return output;
  }
}

bool AllPass(const Members& members) {
  return std::all_of(members.begin(), members.end(), [&](const CallPattern& self) {
    return self.IsOutput(0, OutputOf(members, self));
  });
}

TEST(Elements, HaveTheirFormatsBits) {
  EXPECT_EQ(EncodeElement(Dtype::kF64, 3), 0x4008000000000000U);
  EXPECT_EQ(EncodeElement(Dtype::kF32, 3), 0x40400000U);
  EXPECT_EQ(EncodeElement(Dtype::kBf16, 3), 0x4040U);
  EXPECT_EQ(EncodeElement(Dtype::kF16, 3), 0x4200U);
  EXPECT_EQ(EncodeElement(Dtype::kF8E4M3, 3), 0x44U);
  EXPECT_EQ(EncodeElement(Dtype::kF8E5M2, 3), 0x42U);
  EXPECT_EQ(DecodeElement(Dtype::kF16, 0x4200), 3);
  EXPECT_EQ(DecodeElement(Dtype::kF8E4M3, 1), 1.0 / 512);
}

TEST(CallPattern, PassesEveryCollectiveInEveryDtypeAndReduction) {
  using enum Operation;
  // Those that OutputOf describes.
  for (const Operation op : {kAllReduce, kBroadcast, kReduce, kAllGather, kReduceScatter, kAllToAll,
                             kGather, kScatter}) {
    const size_t reductions = Info(op).reduces ? kReductions.size() : 1;
    for (size_t dtype = 0; dtype < kDtypes.size(); ++dtype) {
      for (size_t reduction = 0; reduction < reductions; ++reduction) {
        for (const int size : {1, 2, 5}) {
          EXPECT_TRUE(AllPass(Everyone({.operation = op,
                                        .dtype = static_cast<Dtype>(dtype),
                                        .reduction = static_cast<Reduction>(reduction),
                                        .count = 130,
                                        .group_size = size,
                                        .peer = size / 2,
                                        .number = 9})))
              << Info(op).name << " " << kDtypes[dtype].name << " " << kReductions[reduction]
              << " on " << size;
        }
      }
    }
  }
}

TEST(CallPattern, ShowsAMemberThatIsOneCallAheadInASingleElement) {
  for (const Dtype dtype : {Dtype::kU8, Dtype::kF32, Dtype::kBf16, Dtype::kF8E5M2}) {
    for (uint32_t number = 0; number < 300; ++number) {
      for (const Operation op : {Operation::kAllReduce, Operation::kAllGather}) {
        Members members = Everyone(
            {.operation = op, .dtype = dtype, .count = 1, .group_size = 4, .number = number});
        ++members[2].number;
        EXPECT_FALSE(AllPass(members)) << Info(op).name << " " << number;
      }
    }
  }
}

TEST(CallPattern, ShowsAMispairedMessage) {
  Members pair = {
      {.operation = Operation::kSend, .count = 1, .group_size = 2, .member = 0, .peer = 1},
      {.operation = Operation::kRecv, .count = 1, .group_size = 2, .member = 1, .peer = 0}};
  EXPECT_TRUE(AllPass(pair));
  ++pair[0].number;
  EXPECT_FALSE(AllPass(pair));
}

TEST(CallPattern, ShowsDifferingReductionsAndDtypes) {
  const Members agreed = Everyone({.count = 8, .group_size = 4});
  for (const Reduction other :
       {Reduction::kProd, Reduction::kMax, Reduction::kMin, Reduction::kAvg}) {
    Members members = agreed;
    members[1].reduction = other;
    EXPECT_FALSE(AllPass(members)) << Name(other);
  }
  Members members = Everyone({.dtype = Dtype::kI32, .count = 8, .group_size = 4});
  members[1].dtype = Dtype::kU32;
  EXPECT_FALSE(AllPass(members));
}

TEST(CallPattern, ChecksEveryByte) {
  const Members members =
      Everyone({.operation = Operation::kAllToAll, .count = 200, .group_size = 3});
  Bytes output = OutputOf(members, members[1]);
  for (std::byte& byte : output) {
    byte ^= std::byte{1};
    ASSERT_FALSE(members[1].IsOutput(0, output)) << &byte - output.data();
    byte ^= std::byte{1};
  }
}

TEST(CallPattern, IsTheSameInPieces) {
  const Members members =
      Everyone({.operation = Operation::kAllToAll, .count = 200, .group_size = 3});
  const Bytes output = OutputOf(members, members[1]);
  Bytes input(output.size());
  constexpr size_t kPiece = 480;
  for (size_t offset = 0; offset < input.size(); offset += kPiece) {
    members[1].FillInput(offset, std::span(input).subspan(offset, kPiece));
    EXPECT_TRUE(members[1].IsOutput(offset, std::span(output).subspan(offset, kPiece)));
  }
  EXPECT_EQ(input, InputOf(members[1]));
}

std::string Content(uint64_t total, uint64_t generation = 1) {
  std::string content(total, '\0');
  constexpr uint64_t kPiece = 37;
  for (uint64_t offset = 0; offset < total; offset += kPiece) {
    FilePattern{total, generation}.Fill(offset,
                                        {&content[offset], std::min(kPiece, total - offset)});
  }
  return content;
}

bool IsTorn(std::string_view content, bool at_end = true, size_t piece = 50) {
  FileChecker checker;
  for (size_t i = 0; i < content.size(); i += piece) checker.Add(content.substr(i, piece));
  return checker.IsTorn(at_end);
}

TEST(FilePattern, IsTornAtEveryLengthButItsOwn) {
  for (uint64_t total = 1; total <= 140; ++total) {
    const std::string content = Content(total);
    for (const size_t piece : {1, 17, 50, 1000}) {
      ASSERT_FALSE(IsTorn(content, true, piece)) << total;
      for (size_t length = 0; length < total; ++length) {
        ASSERT_TRUE(IsTorn(content.substr(0, length), true, piece)) << length << " of " << total;
        ASSERT_FALSE(IsTorn(content.substr(0, length), false, piece)) << length << " of " << total;
      }
    }
  }
}

TEST(FilePattern, ShowsAFileThatWasRewrittenUnderItsReader) {
  const std::string start = Content(200).substr(0, 100);
  EXPECT_TRUE(IsTorn(start + Content(200, 2).substr(100)));
  EXPECT_TRUE(IsTorn(start + Content(300).substr(100)));
  EXPECT_TRUE(IsTorn(start + std::string(10, '\0') + Content(200).substr(110)));
}

TEST(FilePattern, DoesNotJudgeAppendedOrUpdatedFiles) {
  const std::string added(30, kUncheckedByte);
  EXPECT_FALSE(IsTorn(Content(100) + added));
  EXPECT_FALSE(IsTorn(added + Content(100).substr(30)));
}

}  // namespace
}  // namespace ranktape
