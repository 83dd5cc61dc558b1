# The tape format. docs/tape-format.md describes the files that hold these messages.
#
# Fields and enumerants are only ever added. A reader skips what it does not know, and refuses
# only a `Header.version` above its own.

@0xd3a1c7e45b9f2a61;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("ranktape::schema");

struct Frame {
  # One compressed message of an events file. The first is a header, and the rest are chunks.
  union {
    header @0 :Header;
    chunk @1 :Chunk;
  }
}

struct Header {
  version @0 :UInt32;
  host @1 :Text;
  program @2 :Text;        # The command's first word. Its arguments may hold secrets.
  faults @3 :List(Text);   # Records name a fault by its index here.
  simulated @4 :Bool;      # The simulator stood in for CUDA and NCCL.
  replay @5 :Bool;         # The processes were replay workers.
  rendezvous @6 :Bool;     # No send finished before its receiver started.
  ringFolder @7 :Text;     # Where an unfinished tape's newest records may still lie.
  session @8 :UInt64;      # A ring belongs to this tape only if it carries the same number.
  ownFolder @9 :Text;      # ranktape's own code: frames under it are never a site.
  previousBytes @10 :UInt64;  # This file goes on from the one before only if that has this size.
  recordsBefore @11 :UInt64;  # In all earlier files, restated ones aside.
  part @12 :Part;          # Set where several supervisors recorded one job.
  machine @13 :UInt64;     # Equal where the kernel was the same, and so the identities of files.
  sharedFolders @14 :List(Text);  # Where network file systems were mounted.
  wallClock @15 :Int64;    # CLOCK_REALTIME less CLOCK_MONOTONIC at the start. Only a first guess.
}

struct Part {
  job @0 :Text;            # Equal in all parts of a run.
  index @1 :UInt32;
  count @2 :UInt32;
  isUnique @3 :Bool;       # No other run has this `job`.
  isElastic @4 :Bool;      # There may be more than `count`.
  tookAnyIndex @5 :Bool;   # No launcher gave the index, so parts on different disks may share one.
}

struct Chunk {
  # Consecutive records of one process.
  process @0 :UInt64;      # Unique on the host: start time << 32 | pid. 0 is the supervisor.
  records @1 :List(Record);
  definitions @2 :List(Definition);  # Those that no earlier chunk of this file has.
  lost @3 :UInt64;         # Records that the process has dropped so far.
  restates @4 :Bool;       # It stands for the earlier files. Whoever has read those skips it.
  oldestFile @5 :UInt64;   # The number of the oldest file that the writer still kept, or 0 if it
                           # does not say. That of a finished tape's last chunk must be there.
}

struct Definition {
  id @0 :UInt32;           # Per process, from 1. A record's 0 means none.
  union {
    text @1 :Data;         # A frame is "file:line", then optionally a tab and the function.
                           # Inlined calls make several such lines, innermost first.
    stack @2 :List(UInt32);  # Texts of frames, innermost first.
  }
}

struct Record {
  # Exactly 80 bytes with no pointers, so that a job can store one in place. `Kind` says what
  # each field means; the rest are zero.
  sequence @0 :UInt64;     # Per process, from 1, rising.
  time @1 :UInt64;         # CLOCK_MONOTONIC of the host, in nanoseconds.
  object @2 :UInt64;
  stream @3 :UInt64;
  amount @4 :UInt64;
  thread @5 :UInt32;       # An autograd thread carries the id of its caller.
  stack @6 :UInt32;
  text @7 :UInt32;
  peer @8 :Int32;
  result @9 :Int32;
  number @10 :UInt32;
  kind @11 :Kind;
  outer @12 :Operation;
  flags @13 :UInt32;       # The flag... constants below.
  device @14 :Int16;
  operation @15 :Operation;
  dtype @16 :Dtype;
  reduction @17 :Reduction;
}

enum Kind {
  # A kind marked "opens" is written before the call is made. A `returned` record follows it,
  # unless the call never came back.
  none @0;            # From the supervisor of a part, once a second: its host was still there.
  returned @1;        # object: the opening record's sequence; result; amount: a new pointer.
                      # A quick NCCL call, allocation or free may have the time of its start.
  defineText @2;      # In rings only; a chunk holds a Definition instead.
  defineStack @3;     # Likewise.

  start @4;           # Also after exec. object: parent's pid; text: program; peer: the launcher's
                      # rank or -1; amount: its world size or 0; number: its count of restarts.
  exit @5;            # result: exit code.
  reaped @6;          # object: a child's pid; result: its wait status.
  signalled @7;       # peer: kill()'s pid argument; result: signal.
  exception @8;       # text: type and message of what is ending the process, or with flagThread
                      # only the thread.
  rank @9;            # peer: global rank, or with flagHelper its owner's or -1; amount: world
                      # size; text: a helper's name.
  parked @10;         # A replay ran out of program. flagWasBusy: the original's host was busy,
                      # or a fault froze the process.

  init @11;           # Opens. object: communicator identity, equal on all ranks; peer: rank in
                      # it; amount: its size; number: global rank. flagGloo. flagMay: the
                      # communicator is non-blocking.
  split @12;          # Opens. object: the parent. An `init` follows for the child.
  destroy @13;        # Opens. object. flagKeeps: only finalised.
  abort @14;          # object. flagKeeps: only revoked.
  groupName @15;      # object; text.
  batchBegin @16;     # The outermost ncclGroupStart.
  batchEnd @17;       # Opens. The outermost ncclGroupEnd.
  call @18;           # Opens. object; stream; operation; dtype; reduction; amount: NCCL's count;
                      # peer: root or peer, in the communicator; number: of the call within it;
                      # outer and text: the framework's call and shape. flagContinues, flagInGraph.
                      # With flagGloo, stream is a p2p call's tag, and a peer of -1 is any.

  streamCreate @19;   # stream; flagBlocking.
  eventRecord @20;    # object: event; stream.
  eventWait @21;      # object: event; stream.
  sync @22;           # Opens. flagDevice, or flagEvent with object, or else stream. flagMay.
                      # With flagGloo, object is the sequence of a call, and amount the wait's own
                      # timeout in milliseconds or 0. It can fail with a GlooFailure.
  query @23;          # As sync; result 0: the work was done. flagWaited.

  alloc @24;          # Opens. amount: bytes; flagSegment, flagPinned, or flagPooled with stream.
                      # With flagTensor it does not open, and has object: pointer; result.
  free @25;           # Opens, unless it has flagTensor. object: pointer; flags as alloc.
  capacity @26;       # amount: the device's bytes, or 0 if the thread has only selected it.
  step @27;

  open @28;           # text: absolute path; number: handle; object: file identity; peer: OpenMode;
                      # result: errno; amount: nanoseconds that it took. A failed one has no handle.
  write @29;          # number: handle; amount: bytes since the last such record; result: errno.
                      # time: that of the latest write.
  read @30;           # Likewise. flagMapped: the file was mapped, and amount is the length.
  fsync @31;          # number: handle; result: errno.
  close @32;          # number: handle.
  rename @33;         # text: old path; number: text of the new one; result: errno.
  remove @34;         # text; result: errno.
  sharedMemory @35;   # text: the name of a POSIX shared-memory object that the process created.

  error @36;          # text: the failed function; result; flagNccl, flagGloo, or else CUDA.
  badData @37;        # A replay found a wrong pattern. text: where.
  fault @38;          # number: index of the fault that fired; peer: FaultKind, or 0 in an older
                      # tape. flagSkips, flagKills.
  notice @39;         # text: something that could not be recorded. flagGap.

  gone @40;           # Supervisor. object: the process whose end it noticed.
  launched @41;       # Supervisor. object: pid of the command.
  ending @42;         # Supervisor, about to end the job. result: Ending.
  unsupported @43;    # Supervisor. text: a call that the simulator lacks.
  finish @44;         # Supervisor. The last record of a whole tape.
  stalled @45;        # Supervisor. object: a process that stands still; text: its frames, one on
                      # each line.

  library @46;        # text: its path, or with result 1 the name that was not found; number: text
                      # of its version.
  sameGroup @47;      # object and amount: two identities of one communicator.
  other @48;          # Opens. text: an NCCL function that may block and is not modelled; object.
  graph @49;          # peer: GraphEvent; object: the graph; stream; amount: the calls in it. Calls
                      # are recorded at each launch, right after this, and not while captured.
  state @50;          # text: a parameter or optimizer state; number: text such as "f32[8,4]";
                      # peer: StateMoment.
  link @51;           # text: the existing path; number: text of the new one; result: errno.
                      # flagSymbolic.
  interpreter @52;    # object, stream and amount: where the supervisor finds Python's stack.
  omitted @53;        # Stands for history that is left out: `amount` steps and `stream` calls of the
                      # thread. With object, `amount` is NCCL calls on that communicator, after the
                      # first, which is kept. operation: none for collectives, barrier for splits,
                      # or send or recv with peer, and number: the tag.
  order @54;          # The thread has started another, or with flagWaited has waited for one. With
                      # text, it is a replay's `post` or `await` of that name.
}

enum Operation {
  none @0; allReduce @1; broadcast @2; reduce @3; allGather @4; reduceScatter @5; allToAll @6;
  gather @7; scatter @8; send @9; recv @10; barrier @11;
}

enum Dtype {
  # As ncclDataType_t.
  i8 @0; u8 @1; i32 @2; u32 @3; i64 @4; u64 @5; f16 @6; f32 @7; f64 @8; bf16 @9; f8e4m3 @10;
  f8e5m2 @11;
}

enum Reduction {
  # As ncclRedOp_t. Every handle that a job made itself is `custom`.
  sum @0; prod @1; max @2; min @3; avg @4; custom @5;
}

enum OpenMode { read @0; write @1; append @2; update @3; }

enum GlooFailure { none @0; timeout @1; peerLost @2; other @3; }

enum GraphEvent { captureBegan @0; captureEnded @1; launched @2; }

enum StateMoment { loaded @0; firstStep @1; }

enum FaultKind {
  oom @0; kill @1; readDuringWrite @2; capacity @3; fragment @4; leak @5; initOom @6; freeze @7;
  exit @8; killHost @9; writeDuringRead @10; removeBeforeOpen @11; diskFull @12; ioError @13;
  slowWrite @14; straggler @15; skipCall @16; extraCall @17; swapCalls @18; changeCall @19;
  cudaError @20; ncclError @21; abortComm @22; noNccl @23;
}

enum Ending {
  hang @0;            # The waits proved that the job could not finish.
  atRest @1;          # A replay had nothing left to do.
  stalled @2;         # Nothing moved for too long.
  interrupted @3;     # ranktape was told to stop, or its deadline passed.
  leftovers @4;       # The command had ended.
}

const flagContinues :UInt32 = 0x1;   # Belongs to the same framework call as the call before it.
const flagBlocking :UInt32 = 0x2;    # The stream synchronises with the legacy default stream.
const flagDevice :UInt32 = 0x4;
const flagEvent :UInt32 = 0x8;
const flagWaited :UInt32 = 0x10;     # The thread polls in order to wait.
const flagTensor :UInt32 = 0x20;     # From a framework's cache.
const flagSegment :UInt32 = 0x40;    # For a framework's cache, which retries a failure.
const flagPooled :UInt32 = 0x80;     # Stream-ordered: freeing it waits for nothing.
const flagNccl :UInt32 = 0x100;
const flagHelper :UInt32 = 0x200;
const flagCommand :UInt32 = 0x400;   # This helper's exit status is the job's.
const flagWasBusy :UInt32 = 0x800;
const flagKeeps :UInt32 = 0x1000;
const flagSkips :UInt32 = 0x2000;    # The replay drops the rest of the step.
const flagKills :UInt32 = 0x4000;
const flagGap :UInt32 = 0x8000;      # Calls are missing from the tape, so it cannot show `ok`.
const flagGloo :UInt32 = 0x10000;  # Of a Gloo group, whose calls run on host threads.
const flagMay :UInt32 = 0x20000;     # The call can wait for that, so its return proves nothing.
const flagInGraph :UInt32 = 0x40000;
const flagThread :UInt32 = 0x80000;
const flagMapped :UInt32 = 0x100000;
const flagSymbolic :UInt32 = 0x200000;
const flagPinned :UInt32 = 0x400000;  # Host memory, which takes none of the device's.
const flagEarlier :UInt32 = 0x800000;  # This helper stands for a process of an earlier run.
