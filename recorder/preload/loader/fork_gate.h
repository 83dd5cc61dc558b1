// Keeps the job from forking while another thread is inside our call of dl_iterate_phdr. That call
// holds a lock of the dynamic loader, which libc does not release in the child, so the child's
// first dlopen would never return.
#pragma once

namespace ranktape::preload {

// While one of these exists, a fork on another thread waits. Its constructor in turn waits for a
// fork that is under way. Both waits give up after about half a second.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

}  // namespace ranktape::preload
