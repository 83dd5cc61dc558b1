// What becomes of calls that do not match. NCCL leaves it undefined, so these rules are choices.

#include "tests/gpu/pair.h"

namespace ranktape::conformance {
namespace {

class Mismatch : public WarmPair {
 protected:
  // Both ranks first make both calls in step, so that neither has to connect.
  void SeeMeeting(const Call& of_rank_0, const Call& of_rank_1, std::string_view rule) const {
    WarmUp(of_rank_0);
    WarmUp(of_rank_1);
    EXPECT_OK(Leads() ? of_rank_0() : of_rank_1());
    Meet();
    SeeResult("its call", rule);
  }

  void SeeMessage(size_t sent, size_t received) const {
    EXPECT_OK(Transfer(Leads() ? sent : received));
    Meet();
    SeeResult(Leads() ? "the send" : "the receive", Leads() ? kCompletes : kHangs);
  }

  // No data is right after a mismatch, and which rank computes it depends on the algorithm.
  void SeeResult(std::string_view what, std::string_view rule) const {
    if (SeeStream(what, rule)) Note("first integer", std::to_string(First()));
  }
};

TEST_F(Mismatch, Kind) {
  SeeMeeting([this] { return AllReduce(); }, [this] { return Broadcast(0); }, kHangs);
}

TEST_F(Mismatch, CountByOne) {
  SeeMeeting([this] { return AllReduce(kSmall); }, [this] { return AllReduce(kSmall - 1); },
             kHangs);
}

// As when a barrier meets a bucket of gradients.
TEST_F(Mismatch, CountByFar) {
  SeeMeeting([this] { return AllReduce(1 << 20); }, [this] { return AllReduce(1); }, kHangs);
}

TEST_F(Mismatch, ElementSize) {
  SeeMeeting([this] { return AllReduce(); },
             [this] { return AllReduce(kSmall, ncclSum, ncclInt64); }, kHangs);
}

TEST_F(Mismatch, TwoRoots) {
  SeeMeeting([this] { return Broadcast(0); }, [this] { return Broadcast(1); },
             ByRule(Rule::kRoots, kHangs, kCompletes));
}

TEST_F(Mismatch, NoRoot) {
  SeeMeeting([this] { return Broadcast(1); }, [this] { return Broadcast(0); }, kHangs);
}

TEST_F(Mismatch, Reduction) {
  SeeMeeting([this] { return AllReduce(); }, [this] { return AllReduce(kSmall, ncclMax); },
             kCompletes);
}

TEST_F(Mismatch, TypeOfEqualWidth) {
  SeeMeeting([this] { return AllReduce(kSmall, ncclProd); },
             [this] { return AllReduce(kSmall, ncclProd, ncclFloat32); }, kCompletes);
}

TEST_F(Mismatch, MessageTooShort) { SeeMessage(kSmall, 2 * kSmall); }
TEST_F(Mismatch, MessageTooLong) { SeeMessage(2 * kSmall, kSmall); }

}  // namespace
}  // namespace ranktape::conformance
