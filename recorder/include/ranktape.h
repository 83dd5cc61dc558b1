/* Marks training steps for ranktape, in C or C++. Copy this file into your project.
 *
 *   ranktape_step();   after each step
 *
 * It does nothing unless the program is being recorded, and needs no library of ranktape's. With
 * glibc before 2.34, link with -ldl. */
#ifndef RANKTAPE_H_
#define RANKTAPE_H_

#include <dlfcn.h>
#include <string.h>

/* A macro, so that the step's site is the caller's line. */
#define ranktape_step() (ranktape_find_step_()())

/* NOLINTBEGIN(modernize-*): this is C as well. */
typedef void (*ranktape_function_)(void);

static inline void ranktape_nothing_(void) {}

/* A weak symbol would not do: linking with -no-pie settles it as absent for good. */
static inline ranktape_function_ ranktape_find_step_(void) {
  static ranktape_function_ known;
  ranktape_function_ step = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!step) {
    void* found = dlsym(NULL /* RTLD_DEFAULT */, "ranktape_step");
    step = ranktape_nothing_;
    if (found) {
      memcpy(&step, &found, sizeof step);
    } else {
      (void)dlerror();
    }
    __atomic_store_n(&known, step, __ATOMIC_RELAXED);
  }
  return step;
}
/* NOLINTEND(modernize-*) */

#endif
