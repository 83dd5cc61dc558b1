/* The annotation API: what a program can tell the recorder beyond its CUDA, NCCL and file calls,
 * such as its rank, its steps and its tensors. The PyTorch adapter and the replay worker both use
 * it. A program that only wants to mark its steps can use include/ranktape.h.
 *
 * The recorder's preload library defines these functions. They are weak, so a program needs
 * nothing to link against, and finds them null when it is not being recorded:
 *
 *   if (ranktape_step) ranktape_step();
 *
 * Strings are copied. A setting for "this thread" stays in force until it is changed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef RANKTAPE_API
#define RANKTAPE_API __attribute__((weak, visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Marks the end of a training step. */
RANKTAPE_API void ranktape_step(void);
/* Marks a step that a framework has detected. These are ignored once the process has called
 * ranktape_step. */
RANKTAPE_API void ranktape_optimizer_step(void);
/* Records the shape of a parameter or of optimizer state, such as "f32[8,4]". `at_first_step` is 0
 * when it is being loaded, and 1 at an optimizer's first step. */
RANKTAPE_API void ranktape_state(const char* name, const char* shape, int at_first_step);

/* Declares this process's global rank. */
RANKTAPE_API void ranktape_declare_rank(int rank, int world_size);
/* Declares the rank of one device, in a process that drives several ranks. Call it after
 * ranktape_declare_rank. */
RANKTAPE_API void ranktape_declare_device(int device, int rank);
/* Declares that this process is not a rank. `owner` is the rank that it works for, or -1. */
enum ranktape_role { RANKTAPE_HELPER, RANKTAPE_COMMAND, RANKTAPE_EARLIER_RUN };
RANKTAPE_API void ranktape_declare_helper(const char* name, int owner, int role);
/* Records an ordering between threads. With a null `name`, this thread has handed work to another,
 * or with `awaits` has waited for one. With a name, it is a text tape's `post` or `await`. */
RANKTAPE_API void ranktape_order(const char* name, int awaits);

/* Supplies the stacks for records, in place of native return addresses. The functions run inside
 * any hook, on any thread, so they must take no lock, not even the GIL. */
struct ranktape_stack_source {
  /* A hash of this thread's stack, or 0 if it has none. */
  uint64_t (*key)(void);
  /* Passes the frames, innermost first, as "file:line\tfunction". Called once for each key. */
  void (*frames)(void (*add)(const char* frame));
  /* The id of the thread that this one works for, or 0 for its own. */
  uint32_t (*caller)(void);
};
RANKTAPE_API void ranktape_set_stack_source(const struct ranktape_stack_source* source);
/* By default, Python frames are read only on the main thread. This extends that to all threads, and
 * returns the stack source, or null if this Python's layout is unknown. The caller must stop it
 * again before the interpreter shuts down, because that frees the frames of running threads. */
RANKTAPE_API const struct ranktape_stack_source* ranktape_start_python_stacks(void);
RANKTAPE_API void ranktape_stop_python_stacks(void);
/* Makes this one frame the stack of this thread's records, or with "" gives them none. Null returns
 * to the usual source. */
RANKTAPE_API void ranktape_set_site(const char* site);

/* Says that this thread's NCCL calls, up to ranktape_end_call, make up one call of a framework, and
 * count as one. `name` is an operation as in text tapes, such as "barrier". `shape` is a text such
 * as "[8,4]". `group` names the communicator. Each may be null. Nested pairs are ignored. */
RANKTAPE_API void ranktape_begin_call(const char* name, const char* shape, const char* group);
RANKTAPE_API void ranktape_end_call(void);
/* The next communicator that this thread joins has this name. */
RANKTAPE_API void ranktape_name_next_group(const char* group);
/* This thread's next NCCL call belongs to the same framework call as its last one. */
RANKTAPE_API void ranktape_continue_call(void);
/* This thread's next NCCL call gets these flags: flagByRank of tape.capnp, and those after it. */
RANKTAPE_API void ranktape_flag_call(uint32_t flags);
/* Records that this process takes part in creating a process group. `name` is what its members look
 * for each other under, and `members` lists their global ranks, as in "0-3,8". */
RANKTAPE_API void ranktape_new_group(const char* name, const char* members);
/* These go around a wait for a key in a framework's store. The second takes what the first has
 * returned, and 0 for success, 1 for a timeout, 2 for a lost connection or 3 for another error. */
RANKTAPE_API uint64_t ranktape_begin_store_wait(const char* key);
RANKTAPE_API void ranktape_end_store_wait(uint64_t wait, int failure);

/* While this is on, the process's device allocations are recorded as segments of a tensor cache. A
 * memory fault then fails a tensor, and never a segment. */
RANKTAPE_API void ranktape_set_segments(int on);

enum ranktape_outcome {
  RANKTAPE_GO_ON,
  RANKTAPE_FAIL,
  RANKTAPE_FAIL_AND_SKIP_STEP,
  RANKTAPE_FAIL_AND_RETRY,
  RANKTAPE_FAIL_AND_HOLD /* Skip the step, and free nothing meanwhile. */
};
/* Call this before allocating a tensor. Unless it returns RANKTAPE_GO_ON, a fault has fired, and
 * the caller must make the allocation fail. */
RANKTAPE_API enum ranktape_outcome ranktape_before_tensor(uint64_t bytes, int device);
/* Returns what a fault did to this thread's last device allocation or tensor, or to a file that the
 * thread has used since. */
RANKTAPE_API enum ranktape_outcome ranktape_last_outcome(void);
/* Records a tensor. A null `pointer` records that its allocation failed. */
RANKTAPE_API void ranktape_tensor_allocated(const void* pointer, uint64_t bytes, int device);
RANKTAPE_API void ranktape_tensor_freed(const void* pointer, int device);
/* While on, this thread's device allocations get the runtime's own out-of-memory error. */
RANKTAPE_API void ranktape_refuse_allocations(int on);

/* While this is on, nothing that this thread does is recorded or can trigger a fault. */
RANKTAPE_API void ranktape_set_quiet(int on);
/* Records all of this thread's file calls as if they used these paths. A replay uses this to show
 * the original job's paths while it works on scratch files. `second` is the new path of a rename.
 * Null for both returns to the real paths. */
RANKTAPE_API void ranktape_alias_paths(const char* first, const char* second);

/* These two record a failure without making the call. `call` is "open", "write", "read", "fsync",
 * "rename" or "remove", and its paths are the aliases. `fd` is for the calls that take a
 * descriptor, and `flags` is for "open". */
RANKTAPE_API void ranktape_file_failed(const char* call, int fd, int flags, int error);
RANKTAPE_API void ranktape_call_failed(const char* function, int result, const char* reason);

/* Records the uncaught error that is ending the process. `frames` has one frame on each line,
 * innermost first. Null takes this thread's stack. */
RANKTAPE_API void ranktape_exception(const char* message, const char* frames);
/* The same, for an error that ends only this thread. */
RANKTAPE_API void ranktape_thread_exception(const char* message, const char* frames);
/* The same, for an error that this thread is handling as it makes its next call. */
RANKTAPE_API void ranktape_handling(const char* message, const char* frames);
/* Records that a handler of the program's own has taken this signal. */
RANKTAPE_API void ranktape_signal_handled(int signal);
/* Gives the stack from which the process is about to exit, or "" if no place in the program is
 * responsible. Only the first call counts. */
RANKTAPE_API void ranktape_exit_site(const char* frames);
/* Records that a buffer or a file did not hold the expected data. */
RANKTAPE_API void ranktape_bad_data(const char* where);
/* Records that a replayed program has run out of actions, on a tape that does not show it ending.
 * `busy` says that the original stayed busy in CPU code for good. */
RANKTAPE_API void ranktape_parked(int busy);
/* Records that a replay leaves out so many steps and calls that came before this point. */
RANKTAPE_API void ranktape_omitted(uint64_t steps, uint64_t calls);
/* Records that something could not be recorded. The verdict repeats the text. */
RANKTAPE_API void ranktape_notice(const char* text);

#ifdef __cplusplus
}
#endif
