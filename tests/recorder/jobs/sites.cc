// Marks steps from places that are hard to name. The test finds a line by the comment at its end.

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "recorder/shared/annotate.h"

// After a call, this keeps it from becoming a jump, which would leave no frame.
#define KEEP_FRAME() asm volatile("" ::: "memory")

namespace job {

[[gnu::always_inline]] inline void Inner() {
  ranktape_step();  // inner
  KEEP_FRAME();
}

[[gnu::always_inline]] inline void Outer() {
  Inner();  // outer
}

[[gnu::noinline]] void Wrapper() {
  ranktape_step();  // wrapper
  KEEP_FRAME();
}

[[gnu::noinline]] void Middle() {
  Wrapper();  // middle
  KEEP_FRAME();
}

[[gnu::noinline]] void WithRoom(size_t bytes) {
  void* room = alloca(bytes);
  asm volatile("" : : "r"(room) : "memory");
  Wrapper();  // with room
  KEEP_FRAME();
}

void Paths() {
  // The second round finds the stacks that the first has cached.
  for (volatile int round = 0; round < 2; round = round + 1) {
    Outer();    // inlined
    Wrapper();  // first
    Wrapper();  // second
    Middle();   // third
    Middle();   // fourth
    const auto lambda = []() __attribute__((noinline)) {
      Inner();  // lambda
    };
    lambda();
  }
}

void Elsewhere() {
  const auto run = [](void*) -> void* {
    Wrapper();  // thread
    return nullptr;
  };
  pthread_t thread{};
  pthread_create(&thread, nullptr, run, nullptr);
  pthread_join(thread, nullptr);
  std::signal(SIGUSR1, [](int) {
    Wrapper();  // handler
    KEEP_FRAME();
  });
  std::raise(SIGUSR1);
  // The child comes by the very path that its parent has cached.
  for (volatile pid_t child = -1;; child = fork()) {
    if (child > 0) return void(waitpid(child, nullptr, 0));
    Wrapper();  // both sides
    if (child == 0) _exit(0);
  }
}

}  // namespace job

// Loads each library in turn, calls it and unloads it.
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    if (library == nullptr) return 1;
    const auto run = reinterpret_cast<void (*)()>(dlsym(library, "Run"));
    run();  // library
    ranktape_tensor_freed(reinterpret_cast<void*>(run), 0);
    dlclose(library);
  }
  if (argc > 1) return 0;
  job::Paths();
  job::Elsewhere();
  // More stack pointers than the cache has room for.
  for (size_t i = 1; i <= 5000; ++i) job::WithRoom(16 * i);  // many
  job::Middle();                                             // last
  KEEP_FRAME();
  return 0;
}
