// Failures from public bug reports, each reduced to a tape, and beside it the same job mended.
// The reductions are model-written, and none was reproduced in the project that reported it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/verdicts.h"

namespace ranktape {
namespace {

using testing::Contains;
using testing::HasSubstr;

// https://github.com/PaddlePaddle/Paddle/pull/21838
TEST(Report, ThreadedExecutorReordersCollectives) {
  const auto tape = [](const std::string& a, const std::string& b, bool swapped) {
    const std::string stats = "  all_reduce f32[128] site=bn:1 thread=" + a + "\n";
    const std::string grad = "  all_reduce f32[4096] site=grad:1 thread=" + b + "\n";
    return "ranks 3\nrank 0,2:\n" + stats + grad + "rank 1:\n" +
           (swapped ? grad + stats : stats + grad);
  };
  const Verdict verdict = Judge(tape("a", "b", true));
  EXPECT_EQ(Brief(verdict), "hang mismatch [] bn:1");
  EXPECT_THAT(verdict.summary, HasSubstr("two threads"));
  EXPECT_EQ(Hazards(tape("a", "b", false)), "mismatch grad:1");
  EXPECT_EQ(Hazards(tape("a", "a", false)), "none");
}

// https://github.com/deepspeedai/DeepSpeed/issues/4808
TEST(Report, ExpertWithNoTokensSkipsItsReduction) {
  const auto tape = [](const std::string& with_tokens) {
    return "ranks 3\nrank 0-2:\n  reduce_scatter f32[64] site=moe:1\n  sync\nrank " + with_tokens +
           ":\n  reduce_scatter f32[64] site=moe:1\n  sync\nrank 0-2:\n  all_reduce f32[1] "
           "site=norm:1\n";
  };
  EXPECT_EQ(Brief(tape("0-1")), "hang missing-call [2] moe:1");
  EXPECT_EQ(Hazards(tape("0-2")), "none");
}

// https://github.com/PaddlePaddle/models/pull/5121
TEST(Report, UnequalBatchCounts) {
  const auto tape = [](const std::string& batches) {
    const std::string loop = ":\n    step\n    all_reduce f32[64] site=t:1\n";
    return "ranks 3\nrank 0-1:\n  repeat 3" + loop + "rank 2:\n  repeat " + batches + loop;
  };
  EXPECT_EQ(Brief(tape("2")), "hang early-exit [2] t:1");
  EXPECT_EQ(Hazards(tape("3")), "none");
}

// https://github.com/huggingface/accelerate/issues/167
TEST(Report, GatheringDifferentlyPaddedTensors) {
  const auto tape = [](int one, int two) {
    const auto gather = [](int length) {
      return "  all_gather i64[8," + std::to_string(length) + "] site=eval:1\n";
    };
    return "ranks 3\nrank 0:\n" + gather(40) + "rank 1:\n" + gather(one) + "rank 2:\n" +
           gather(two);
  };
  EXPECT_EQ(Brief(tape(40, 57)), "hang mismatch [2] eval:1");
  EXPECT_EQ(Brief(tape(33, 57)), "hang mismatch [] eval:1");
  EXPECT_EQ(Hazards(tape(40, 40)), "none");
}

// https://github.com/pytorch/pytorch/issues/172668
TEST(Report, BothPipelineStagesSendFirst) {
  const auto tape = [](const std::string& block) {
    const auto stage = [&](const std::string& peer) {
      return "  " + block + ":\n    send f32[1024,1024] peer=" + peer +
             "\n    recv f32[1024,1024] peer=" + peer + "\n";
    };
    return "ranks 2\nrank 0:\n" + stage("1") + "rank 1:\n" + stage("0");
  };
  EXPECT_EQ(Brief(tape("repeat 1")), "hang deadlock []");
  EXPECT_EQ(Hazards(tape("batch")), "none");
}

// https://github.com/pytorch/pytorch/pull/880
TEST(Report, FreeBetweenTheLaunchesOfTwoGpus) {
  const auto tape = [](const std::string& free, const std::string& launch) {
    return R"(ranks 2
process 0-1
rank 0-1:
  barrier thread=a
rank 0:
  alloc buffer 1MiB
  all_reduce f32[64] thread=a turn=1 site=launch:1
  free buffer thread=b site=gc:1 turn=)" +
           free + "\nrank 1:\n  all_reduce f32[64] thread=a site=launch:1 turn=" + launch;
  };
  const Verdict verdict = Judge(tape("2", "3"));
  EXPECT_EQ(Brief(verdict), "hang deadlock [0] gc:1");
  EXPECT_THAT(verdict.summary, HasSubstr("thread b"));
  EXPECT_EQ(Hazards(tape("3", "2")), "none");
}

// https://github.com/PaddlePaddle/Paddle/pull/68847
TEST(Report, GroupsCreatedInconsistently) {
  const auto tape = [](const std::string& creators) {
    return "ranks 4\ngroup even 0,2\nrank " + creators + R"(:
  split site=new_group:1
rank 0,2:
  init group=even
  all_reduce f32[8] group=even
rank 0-3:
  all_reduce f32[64] site=t:1
  sync)";
  };
  EXPECT_EQ(Brief(tape("0,2")), "hang mismatch [1,3] new_group:1");
  EXPECT_EQ(Hazards(tape("0-3")), "none");
}

// https://github.com/pytorch/pytorch/issues/124714
TEST(Report, BarrierGuessesTheWrongDevice) {
  const auto tape = [](const std::string& second) {
    return "ranks 2\ngroup c1 0-1\ngroup c2 0-1\nrank 0-1:\n  init group=c1\n  barrier group=c1\n"
           "rank 0:\n  all_reduce f32[8] group=c1\nrank 1:\n" +
           second;
  };
  EXPECT_EQ(Brief(tape("  init group=c2 device=0 site=t:2\n  all_reduce f32[8] group=c2")),
            "hang extra-call [1] t:2");
  EXPECT_EQ(Brief(tape("  init group=c2 site=t:2")), "hang extra-call [1] t:2");
  EXPECT_EQ(Hazards(tape("  all_reduce f32[8] group=c1")), "none");
}

// https://github.com/pytorch/pytorch/issues/44353
TEST(Report, OomCaughtAndBatchSkipped) {
  const auto tape = [](const std::string& then) {
    const std::string gather = "  all_gather f32[64] site=bn:1\n";
    return "ranks 3\nrank 0-2:\n" + gather + "rank 1:\n  alloc x 1GiB fails site=t:1\nrank " +
           then + ":\n  all_reduce f32[1000] site=t:2\n  sync\n  step\nrank 0-2:\n" + gather;
  };
  EXPECT_EQ(Brief(tape("0,2")), "hang oom [1] t:1");
  EXPECT_EQ(Hazards(tape("0-2")), "none");
}

// https://github.com/NVIDIA/nccl/issues/582
TEST(Report, OomInsideCommunicatorSetUp) {
  const std::string start = "ranks 2\nrank 0:\n  init\nrank 1:\n  alloc buffers 1GiB site=init:1";
  EXPECT_EQ(Brief(start + " fails\n  stall"), "hang oom [1] init:1");
  EXPECT_EQ(Hazards(start + "\n  init"), "none");
}

// https://github.com/pytorch/pytorch/issues/35901
TEST(Report, SmallBlockPinsALargeSegment) {
  const auto tape = [](const std::string& between) {
    return R"(ranks 2
memory 16GiB
rank 0:
  alloc first 11GiB segment
  alloc A 11GiB tensor site=t:1
  free A
)" + between +
           R"(
  alloc B 0.5GiB tensor site=t:2
  alloc second 11GiB segment site=t:3
  alloc C 11GiB tensor site=t:3
rank 0-1:
  all_reduce f32[64])";
  };
  const Verdict verdict = Judge(tape(""));
  EXPECT_EQ(Brief(verdict), "hang oom [0] t:3");
  const Memory memory = verdict.memory.value_or(Memory{});
  EXPECT_EQ(memory.kind, "fragmentation");
  EXPECT_EQ(memory.live, uint64_t{512} << 20);
  EXPECT_EQ(memory.cached, uint64_t{21} << 29);
  EXPECT_EQ(Hazards(tape("  free first\n  alloc small 0.5GiB segment")), "none");
}

// https://github.com/pytorch/examples/issues/1078
TEST(Report, EveryRankRestoresOntoGpuZero) {
  const auto tape = [](const std::string& place) {
    return "ranks 3\nmemory 16GiB\nrank 0-2:\n  read ckpt 1MiB\n  alloc state 5GiB site=load:1 " +
           place + "\n  barrier\n  alloc activations 3GiB site=t:1\n  barrier";
  };
  const Verdict verdict = Judge(tape("device=0"));
  EXPECT_EQ(Brief(verdict), "hang oom [1-2] load:1");
  EXPECT_EQ(verdict.memory.value_or(Memory{}).kind, "other-rank");
  EXPECT_THAT(verdict.chain, Contains(HasSubstr("rank 0 failed to allocate 3 GiB at t:1")));
  EXPECT_EQ(Hazards(tape("")), "none");
}

// https://github.com/NVIDIA/Megatron-LM/issues/6970
TEST(Report, CheckpointHelperDies) {
  const auto tape = [](const std::string& helper, const std::string& parent) {
    return "ranks 2\nhelper writer of=0:\n  open shard0 write site=save:1\n  write shard0 1MiB\n "
           " " +
           helper + "\nrank 0:\n  " + parent + "\nrank 1:\n  write shard1 2MiB\n  barrier";
  };
  const Verdict verdict = Judge(tape("exit 17", "stall site=poll:1"));
  EXPECT_EQ(Brief(verdict), "hang exception [0] save:1");
  EXPECT_THAT(verdict.summary, HasSubstr("helper 'writer' exited with code 17"));
  EXPECT_EQ(Brief(tape("die", "stall site=poll:1")), "hang rank-death [0] save:1");
  EXPECT_EQ(Hazards(tape("close shard0", "barrier")), "none");
}

// https://github.com/huggingface/transformers/issues/28015
TEST(Report, StagingFolderRenamedUnderAWriter) {
  const std::string first = "ranks 2\nrank 1:\n  write tmp/rng1 1KiB turn=1\n";
  const std::string rename = "rank 1:\n  rename tmp ckpt site=save:9";
  EXPECT_EQ(Brief(first + rename +
                  " turn=2\nrank 0:\n  open tmp/model write fails=ENOENT turn=3\n  exit 1"),
            "crash file-race [1] save:9");
  const std::string model = "rank 0:\n  write tmp/model 1MiB\n";
  EXPECT_EQ(Hazards(first + model + rename), "file-race save:9");
  EXPECT_EQ(Hazards(first + model + "rank 0-1:\n  barrier\n" + rename), "none");
}

// https://github.com/KempnerInstitute/KempnerForge/issues/102
TEST(Report, PointerAdvancedBeforeTheDataExists) {
  const Verdict verdict = Judge(R"(ranks 2
helper train of=0 earlier:
  open step6/0.distcp write
  link step6 latest symbolic site=save:5
  remove step5 site=save:6
  die
helper train of=1 earlier:
  open step6/1.distcp write
  die
rank 0-1:
  open latest/.metadata read fails=ENOENT site=load:1
  exit 1)");
  EXPECT_EQ(Brief(verdict), "crash file-race [0] save:5");
  EXPECT_THAT(verdict.summary, HasSubstr("before step6 was complete"));

  const std::string save =
      "rank 0:\n  write step6/0.distcp 1MiB\nrank 1:\n  write step6/1.distcp 1MiB\nrank 0-1:\n  "
      "barrier\n";
  const std::string publish = "rank 0:\n  link step6 latest symbolic site=save:5\n  remove step5\n";
  EXPECT_EQ(Hazards("ranks 2\n" + publish + save), "file-race save:5");
  EXPECT_EQ(Hazards("ranks 2\n" + save + publish), "none");
}

// https://github.com/Lightning-AI/pytorch-lightning/issues/688
TEST(Report, SaveInPlaceIsInterrupted) {
  const auto tape = [](const std::string& path, const std::string& end) {
    return "ranks 2\nhelper train of=0 earlier:\n  open " + path + " write site=save:1\n  write " +
           path + " 40MiB\n  die\nrank 0-1:\n  read ckpt 40MiB site=load:1\n  " + end;
  };
  const Verdict verdict = Judge(tape("ckpt", "exit 1 message=EOFError"));
  EXPECT_EQ(Brief(verdict), "crash torn-read [0] save:1");
  EXPECT_THAT(verdict.summary, HasSubstr("rank 0 of an earlier run"));
  EXPECT_EQ(Hazards(tape("ckpt.tmp", "barrier")), "none");
}

// https://github.com/NVIDIA-NeMo/Automodel/pull/3390
TEST(Report, QuotaExhaustedAtThePointerUpdate) {
  const auto tape = [](const std::string& pointer, const std::string& save) {
    return "ranks 2\nhelper train of=0 earlier:\n  write out/step7/model.pt 1MiB\n  " + pointer +
           "\nrank 0-1:\n  read out/latest 8B\n  barrier\n  step\nrank 0:\n  " + save +
           "\nrank 1:\n  barrier";
  };
  const Verdict verdict =
      Judge(tape("open out/latest.tmp write fails=EDQUOT site=save:7",
                 "exit 1 site=save:2 message=\"FileExistsError: File exists: 'out/step7'\""));
  EXPECT_EQ(Brief(verdict), "hang io-error [0] save:7");
  EXPECT_THAT(verdict.summary, HasSubstr("quota"));
  EXPECT_EQ(Hazards(tape("write out/latest.tmp 8B\n  rename out/latest.tmp out/latest", "barrier")),
            "none");
}

// https://github.com/KempnerInstitute/KempnerForge/issues/104
TEST(Report, BackgroundSaveSharesTheTrainingGroup) {
  const auto tape = [](const std::string& group) {
    const std::string plan =
        "  all_gather i64[4] thread=saver stream=s site=save:1 group=" + group + "\n";
    const std::string barrier = "  barrier site=t:1\n";
    return "ranks 2\ngroup own 0-1\nrank 0:\n" + plan + barrier + "rank 1:\n" + barrier + plan;
  };
  EXPECT_EQ(Brief(tape("world")), "hang mismatch [] save:1");
  EXPECT_EQ(Hazards(tape("own")), "none");
}

// https://github.com/ByteDance-Seed/VeOmni/pull/1176
TEST(Report, SlowCopyOutlastsTheTimeout) {
  const auto tape = [](const std::string& then) {
    return "ranks 3\nrank 0:\n  open remote/ckpt write site=copy:1\n  write remote/ckpt 90GiB\n  " +
           then + "\nrank 1-2:\n  barrier";
  };
  const Verdict verdict = Judge(tape("stall"));
  EXPECT_EQ(Brief(verdict), "hang stall [0] copy:1");
  EXPECT_THAT(verdict.chain, Contains(HasSubstr("writing 90 GiB of remote/ckpt")));
  EXPECT_EQ(Hazards(tape("close remote/ckpt\n  barrier")), "none");
}

// https://github.com/pytorch/pytorch/pull/104487
TEST(Report, WatchdogPollsDuringACapture) {
  const std::string start =
      "ranks 2\nrank 0-1:\n  barrier\n  all_reduce f32[8] stream=s\n  record end stream=s\n  "
      "sync\n";
  const std::string poll = "  query event=end thread=watchdog site=watchdog:1\n";
  const std::string begin = "  begin_capture site=t:5\n";
  const std::string quiet = poll + begin + "  end_capture\n";
  const Verdict verdict =
      Judge(start + "rank 0:\n" + begin + poll + "  end_capture\nrank 1:\n" + quiet);
  EXPECT_EQ(Brief(verdict), "crash device-error [0] watchdog:1");
  EXPECT_THAT(verdict.chain,
              Contains(HasSubstr("thread watchdog made that call during a graph capture")));
  EXPECT_EQ(Hazards(start + quiet), "none");
}

// https://github.com/NVIDIA/nccl/issues/2079
TEST(Report, PeerTrafficIsBlocked) {
  const std::string tape = "ranks 2\nrank 0-1:\n  all_reduce f32[1024] site=t:1";
  const Verdict verdict = Judge(tape + " lost");
  EXPECT_EQ(Brief(verdict), "hang transport []");
  EXPECT_THAT(verdict.chain, Contains(HasSubstr("all_reduce f32[1024] at t:1")));
  EXPECT_EQ(Hazards(tape), "none");
}

}  // namespace
}  // namespace ranktape
