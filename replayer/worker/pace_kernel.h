// The GPU kernel that stands in for a job's compute in a paced replay (pacer.h). It only waits. It
// is written in PTX, which the driver compiles for whichever GPU is there, so that building
// ranktape needs no nvcc.
#pragma once

namespace ranktape {

// pace(uint64_t* last, uint64_t gap) runs until `gap` nanoseconds after the time in `*last`, and
// stores its own end there for the next launch. Time that the stream spent in between, waiting for
// peers, therefore counts towards the gap, as it did in the recorded job.
inline constexpr char kPaceKernel[] = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry pace(.param .u64 last, .param .u64 gap) {
  .reg .u64 %at, %gap, %now, %due;
  .reg .pred %p;
  ld.param.u64 %at, [last];
  ld.param.u64 %gap, [gap];
  mov.u64 %now, %globaltimer;
  ld.global.u64 %due, [%at];
  setp.eq.u64 %p, %due, 0;
  @%p mov.u64 %due, %now;
  add.u64 %due, %due, %gap;
  max.u64 %due, %due, %now;
  st.global.u64 [%at], %due;
WAIT:
  mov.u64 %now, %globaltimer;
  setp.ge.u64 %p, %now, %due;
  @%p ret;
  nanosleep.u32 10000;
  bra WAIT;
}
)";

}  // namespace ranktape
