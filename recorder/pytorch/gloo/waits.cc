#include "recorder/pytorch/gloo/waits.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

#include "recorder/pytorch/address_map.h"
#include "recorder/pytorch/patch.h"
#include "recorder/shared/gloo_calls.h"

namespace ranktape::pytorch {

// The calls that a reducer has made for its buckets, and waits for in that order. Its own mutex
// guards them.
struct Buckets {
  std::vector<Issued> calls;
  size_t waited = 0;
  uint64_t open_wait = 0;
};

namespace {

constexpr char kWorkVtable[] = "_ZTVN4c10d4WorkE";
constexpr char kEnqueue[] =
    "_ZN4c10d16ProcessGroupGloo7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_"
    "6detail34intrusive_target_default_null_typeIS3_EEEE";
constexpr char kExecute[] =
    "_ZN4c10d16ProcessGroupGloo9AsyncWork7executeERKN3c1013intrusive_ptrIS1_NS2_"
    "6detail34intrusive_target_default_null_typeIS1_EEEE";
constexpr char kFinish[] = "_ZN4c10d16ProcessGroupGloo9AsyncWork14finishWorkGlooEv";
constexpr char kFinishWithError[] =
    "_ZN4c10d16ProcessGroupGloo9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_"
    "ptrE";
constexpr char kReduceBucket[] = "_ZN4c10d7Reducer17all_reduce_bucketERNS0_6BucketE";
constexpr char kFinalizeBackward[] = "_ZN4c10d7Reducer17finalize_backwardEv";
constexpr char kSleep[] = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE";

AddressMap<Buckets> reducers;

AdapterThread& Self() { return ranktape_adapter_thread; }

template <typename T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

void SayOnce(std::atomic<bool>& has_said, const char* gap) {
  if (!has_said.exchange(true)) ranktape_adapter_gap(gap);
}

struct WorkClass {
  std::atomic<void**> vtable;
  void (*destroy)(void* work);
  bool (*wait)(void* work, int64_t timeout);
  bool (*is_completed)(void* work);
};
std::array<WorkClass, 64> classes;
size_t wait_slot;
size_t is_completed_slot;
size_t is_success_slot;

void** VtableOf(const void* object) { return *static_cast<void** const*>(object); }

const WorkClass& ClassOf(const void* work) {
  return *std::ranges::find(classes, VtableOf(work), [](const WorkClass& known) {
    return known.vtable.load(std::memory_order_acquire);
  });
}

void DestroyWork(void* work) {
  ForgetWork(work);
  ClassOf(work).destroy(work);
}

bool Wait(void* work, int64_t timeout) {
  const auto original = ClassOf(work).wait;
  KnownWork* known = Self().is_inside ? nullptr : FindWork(work);
  if (known == nullptr) return original(work, timeout);
  const bool completed = RecordWait(
      known->call, [&] { return original(work, timeout); }, std::max<int64_t>(timeout, 0));
  std::atomic_ref(known->was_seen).store(true, std::memory_order_relaxed);
  return completed;
}

bool IsCompleted(void* work) {
  if (!ClassOf(work).is_completed(work)) return false;
  KnownWork* known = Self().is_inside ? nullptr : FindWork(work);
  const auto is_success = reinterpret_cast<bool (*)(void*)>(VtableOf(work)[is_success_slot]);
  if (known != nullptr && !std::atomic_ref(known->was_seen).exchange(true) && is_success(work)) {
    ranktape_gloo_seen(known->call.sequence);
  }
  return true;
}

bool HookClass(void** vtable) {
  for (WorkClass& known : classes) {
    void** found = known.vtable.load(std::memory_order_acquire);
    if (found == nullptr && known.vtable.compare_exchange_strong(found, vtable)) {
      return HookSlot(vtable + kDeleteSlot, DestroyWork, known.destroy) &&
             HookSlot(vtable + wait_slot, Wait, known.wait) &&
             HookSlot(vtable + is_completed_slot, IsCompleted, known.is_completed);
    }
    if (found == vtable) return true;
  }
  return false;
}

void Watch(const void* work, const Issued& call) {
  if (HookClass(VtableOf(work)) && RememberWork(work, call)) return;
  static std::atomic<bool> has_said;
  SayOnce(has_said, "some waits for Gloo are not recorded: too many calls were under way");
}

void (*original_enqueue)(void* backend, void** work);
void (*original_execute)(void** work);
void (*original_finish)(void* work);
void (*original_finish_with_error)(void* work, const std::exception_ptr& error);
void (*original_reduce_bucket)(void* reducer, void* bucket);
void (*original_finalize_backward)(void* reducer);
void (*original_sleep)(void* condition, void* lock);

// The work may finish before its method returns, so it has to be known by now.
void Enqueue(void* backend, void** work) {
  if (Self().issuing != nullptr) {
    Self().issuing->Enqueued(*work);
  } else if (!Self().is_inside) {
    static std::atomic<bool> has_said;
    SayOnce(has_said, "some calls on Gloo groups are not recorded: their method is unknown");
  }
  original_enqueue(backend, work);
}

// A barrier waits here for the group's earlier works, which is not the job's doing.
void Execute(void** work) {
  Self().is_inside = true;  // For good, since only Gloo's own threads come here.
  original_execute(work);
}

// These run the future's callbacks, which are the job's own code again.
void Finish(void* work) {
  if (const KnownWork* known = FindWork(work)) SetOutcome(known->call.ticket, GlooFailure::kNone);
  const Scoped outside(Self().is_inside, false);
  original_finish(work);
}

void FinishWithError(void* work, const std::exception_ptr& error) {
  if (const KnownWork* known = FindWork(work)) {
    try {
      std::rethrow_exception(error);
    } catch (const std::exception& thrown) {
      SetOutcome(known->call.ticket, Classify(thrown.what()));
    } catch (...) {
      SetOutcome(known->call.ticket, GlooFailure::kOther);
    }
  }
  const Scoped outside(Self().is_inside, false);
  original_finish_with_error(work, error);
}

void ReduceBucket(void* reducer, void* bucket) {
  Buckets* buckets = reducers.Find(reducer);
  const Scoped filling(Self().filling, buckets != nullptr ? buckets : &reducers.Add(reducer));
  original_reduce_bucket(reducer, bucket);
}

// Records the waits for the calls that have ended, up to one that has not or that failed. Each is a
// `sync` whether it blocked or not, so that a tape does not depend on timing.
void CatchUp(Buckets& buckets) {
  while (buckets.waited < buckets.calls.size()) {
    const Issued& call = buckets.calls[buckets.waited];
    const std::optional<GlooFailure> outcome = OutcomeOf(call.ticket);
    if (!outcome) return;
    EndWait(buckets.open_wait != 0 ? buckets.open_wait : BeginWait(call), call, *outcome);
    buckets.open_wait = 0;
    buckets.waited = outcome == GlooFailure::kNone ? buckets.waited + 1 : buckets.calls.size();
  }
}

void Sleep(void* condition, void* lock) {
  Buckets* buckets = Self().is_inside ? nullptr : Self().awaiting;
  if (buckets == nullptr) return original_sleep(condition, lock);
  CatchUp(*buckets);
  if (buckets->open_wait == 0 && buckets->waited < buckets->calls.size()) {
    buckets->open_wait = BeginWait(buckets->calls[buckets->waited]);
  }
  original_sleep(condition, lock);
  CatchUp(*buckets);
}

void FinalizeBackward(void* reducer) {
  Buckets* buckets = reducers.Find(reducer);
  if (buckets == nullptr) return original_finalize_backward(reducer);
  const struct Settle {
    Buckets& buckets;
    ~Settle() {
      CatchUp(buckets);
      // Still open only if a communication hook made a call that its future does not depend on.
      ranktape_gloo_returned(buckets.open_wait, GlooFailure::kOther, nullptr);
      buckets.calls.clear();
      buckets.waited = buckets.open_wait = 0;
    }
  } settle{*buckets};
  const Scoped awaiting(Self().awaiting, buckets);
  original_finalize_backward(reducer);
}

bool FindWorkSlots(void* library) {
  const std::vector<VirtualFunction> functions =
      VtableAround(dlsym(library, kWorkVtable)).functions;
  const auto find = [&](std::string_view signature, size_t& slot) {
    slot = std::ranges::find(functions, signature, &VirtualFunction::signature) - functions.begin();
    return slot < functions.size();
  };
  return find("c10d::Work::wait(std::chrono::duration<long, std::ratio<1l, 1000l> >)", wait_slot) &&
         find("c10d::Work::isCompleted()", is_completed_slot) &&
         find("c10d::Work::isSuccess() const", is_success_slot) &&
         functions[kDeleteSlot].signature == "c10d::Work::~Work()";
}

}  // namespace

bool HookWaits(void* library) {
  return FindWorkSlots(library) && HookImport(library, kExecute, Execute, original_execute) &&
         HookImport(library, kFinish, Finish, original_finish) &&
         HookImport(library, kFinishWithError, FinishWithError, original_finish_with_error) &&
         HookImport(library, kSleep, Sleep, original_sleep) &&
         HookImport(library, kFinalizeBackward, FinalizeBackward, original_finalize_backward) &&
         HookImport(library, kReduceBucket, ReduceBucket, original_reduce_bucket) &&
         HookImport(library, kEnqueue, Enqueue, original_enqueue);
}

bool IsInsideGloo() { return Self().is_inside; }
InsideGloo::InsideGloo() { Self().is_inside = true; }
InsideGloo::~InsideGloo() { Self().is_inside = false; }

Issuing::Issuing(const Issued& call) : call_(call) { Self().issuing = this; }
Issuing::~Issuing() { Self().issuing = nullptr; }

void Issuing::Enqueued(void* work) {
  enqueued_ = work;
  call_.ticket = NewTicket();
  Watch(work, call_);
}

void Issuing::Returned(void* work) {
  if (work == enqueued_) {
    if (Self().filling != nullptr) Self().filling->calls.push_back(call_);
  } else if (work != nullptr) {
    Watch(work, call_);
  }
  ranktape_gloo_returned(call_.sequence, GlooFailure::kNone, nullptr);
}

// Anything but a lost connection is a refusal of the arguments, which is no error of Gloo's.
void Issuing::Threw(const std::exception& error) const {
  const GlooFailure failure = Classify(error.what());
  if (failure != GlooFailure::kOther) return EndWait(call_.sequence, call_, failure);
  ranktape_gloo_returned(call_.sequence, failure, nullptr);
}

uint64_t BeginWait(const Issued& call, uint64_t timeout_ms) {
  return ranktape_gloo_wait(call.sequence, call.stack, timeout_ms);
}

void EndWait(uint64_t sequence, const Issued& call, GlooFailure failure) {
  if (failure == GlooFailure::kNone) return ranktape_gloo_returned(sequence, failure, nullptr);
  std::array<char, 32> function;
  std::snprintf(function.data(), function.size(), "gloo:%s", Info(call.operation).name.data());
  ranktape_gloo_returned(sequence, failure, function.data());
}

}  // namespace ranktape::pytorch
