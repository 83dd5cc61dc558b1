// Keeps a fork from falling inside our use of dl_iterate_phdr. libc does not free that lock in the
// child, whose first dlopen would then never return.
#pragma once

namespace ranktape::preload {

// Its making waits for another thread's fork, and a fork waits for its end. Both soon give up.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

}  // namespace ranktape::preload
