/* What a program can tell the recorder beyond its CUDA, NCCL and file calls. The PyTorch adapter
 * and the replay worker both speak through this.
 *
 * The recorder's preload library defines these functions. They are weak, so a program needs
 * nothing to link against, and finds them null when it is not being recorded:
 *
 *   if (ranktape_step) ranktape_step();
 *
 * Strings are copied. "This thread" settings stay until they are changed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef RANKTAPE_API
#define RANKTAPE_API __attribute__((weak, visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A training step has finished. Users' programs have include/ranktape.h for this. */
RANKTAPE_API void ranktape_step(void);
/* A framework thinks so. It counts only until the process first calls ranktape_step. */
RANKTAPE_API void ranktape_optimizer_step(void);
/* A parameter or optimizer state has this shape, such as "f32[8,4]": as it is loaded, or else at a
 * first step. */
RANKTAPE_API void ranktape_state(const char* name, const char* shape, int at_first_step);

/* This process is that global rank. */
RANKTAPE_API void ranktape_declare_rank(int rank, int world_size);
/* After that, for a process that drives several ranks: this device is that one. */
RANKTAPE_API void ranktape_declare_device(int device, int rank);
/* This process is no rank. `owner` is the rank that it works for, or -1. */
enum ranktape_role { RANKTAPE_HELPER, RANKTAPE_COMMAND, RANKTAPE_EARLIER_RUN };
RANKTAPE_API void ranktape_declare_helper(const char* name, int owner, int role);
/* With a null `name`: this thread has handed work to another, or with `awaits` has waited for one.
 * Otherwise, a text tape's `post` or `await`. */
RANKTAPE_API void ranktape_order(const char* name, int awaits);

/* Where stacks come from, in place of return addresses. The functions run inside any hook, on any
 * thread, so they must take no lock, the GIL included. */
struct ranktape_stack_source {
  /* A hash of this thread's stack, or 0 if it has none. */
  uint64_t (*key)(void);
  /* Passes the frames, innermost first, as "file:line\tfunction". Called once for each key. */
  void (*frames)(void (*add)(const char* frame));
  /* The id of the thread that this one works for, or 0 for its own. */
  uint32_t (*caller)(void);
};
RANKTAPE_API void ranktape_set_stack_source(const struct ranktape_stack_source* source);
/* CPython's frames are the source by themselves, but only on its main thread. This extends that to
 * all threads, and returns the source, or null if this Python's layout is unknown. The caller must
 * stop it again before the interpreter shuts down, and frees the frames of running threads. */
RANKTAPE_API const struct ranktape_stack_source* ranktape_start_python_stacks(void);
RANKTAPE_API void ranktape_stop_python_stacks(void);
/* This thread's stack is this one frame; "" for none. Null returns to the usual source. */
RANKTAPE_API void ranktape_set_site(const char* site);

/* This thread's NCCL calls, up to ranktape_end_call, are one call of a framework, and count as
 * one. `name` is as in text tapes, such as "barrier". `shape` is such as "[8,4]". `group` names
 * the communicator. Each may be null. Nested pairs are ignored. */
RANKTAPE_API void ranktape_begin_call(const char* name, const char* shape, const char* group);
RANKTAPE_API void ranktape_end_call(void);
/* The next communicator that this thread joins has this name. */
RANKTAPE_API void ranktape_name_next_group(const char* group);
/* This thread's next NCCL call belongs to the same framework call as its last one. */
RANKTAPE_API void ranktape_continue_call(void);

/* While on, this process's device allocations are segments of a tensor cache. A fault then fails
 * a tensor and never a segment. */
RANKTAPE_API void ranktape_set_segments(int on);

enum ranktape_outcome {
  RANKTAPE_GO_ON,
  RANKTAPE_FAIL,
  RANKTAPE_FAIL_AND_SKIP_STEP,
  RANKTAPE_FAIL_AND_RETRY,
  RANKTAPE_FAIL_AND_HOLD /* Skip the step, and free nothing meanwhile. */
};
/* Ask before allocating a tensor. Unless told to go on, make the allocation fail. */
RANKTAPE_API enum ranktape_outcome ranktape_before_tensor(uint64_t bytes, int device);
/* What a fault did to this thread's last device allocation or tensor, or since then to a file. */
RANKTAPE_API enum ranktape_outcome ranktape_last_outcome(void);
/* A null `pointer` records that the allocation failed. */
RANKTAPE_API void ranktape_tensor_allocated(const void* pointer, uint64_t bytes, int device);
RANKTAPE_API void ranktape_tensor_freed(const void* pointer, int device);
/* While on, this thread's device allocations get the runtime's own out-of-memory error. */
RANKTAPE_API void ranktape_refuse_allocations(int on);

/* While on, nothing that this thread does is recorded or meets a fault. */
RANKTAPE_API void ranktape_set_quiet(int on);
/* This thread's file calls are recorded under these paths, whatever their own, and always.
 * `second` is a rename's new path. Null for both returns to the real ones. */
RANKTAPE_API void ranktape_alias_paths(const char* first, const char* second);

/* Failures to put on the tape without making the call. `call` is "open", "write", "read",
 * "fsync", "rename" or "remove"; paths are the aliases; `fd` is for those that take one, and
 * `flags` for open. */
RANKTAPE_API void ranktape_file_failed(const char* call, int fd, int flags, int error);
RANKTAPE_API void ranktape_call_failed(const char* function, int result);

/* An uncaught error is ending the process. `frames` are innermost first, one on each line; null
 * takes this thread's stack. */
RANKTAPE_API void ranktape_exception(const char* message, const char* frames);
/* The same, for what ends only this thread. */
RANKTAPE_API void ranktape_thread_exception(const char* message, const char* frames);
/* The process is about to exit because of this place; "" if it is none. The first call holds. */
RANKTAPE_API void ranktape_exit_site(const char* frames);
/* A buffer or file did not hold what it should. */
RANKTAPE_API void ranktape_bad_data(const char* where);
/* A replayed program has no more actions, and no end. `busy`: its host was busy for good. */
RANKTAPE_API void ranktape_parked(int busy);
/* So many steps and calls came before here, and are not acted out. */
RANKTAPE_API void ranktape_omitted(uint64_t steps, uint64_t calls);
/* Something could not be recorded. The verdict repeats it. */
RANKTAPE_API void ranktape_notice(const char* text);

#ifdef __cplusplus
}
#endif
