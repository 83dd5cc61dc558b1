#include "recorder/preload/stacks/stacks.h"

#include <cstring>

namespace ranktape::preload {
namespace {

constexpr size_t kMaxFrames = 256;

struct Frames {
  uint32_t ids[kMaxFrames];
  size_t count = 0;
  bool has_lost_one = false;

  void Add(const char* frame, size_t size = SIZE_MAX) {
    const uint32_t id = count < kMaxFrames ? TextId(frame, size) : 0;
    if (id != 0) ids[count++] = id;
    if (id == 0 && count < kMaxFrames && size != 0 && frame != nullptr && *frame != '\0')
      has_lost_one = true;
  }

  // Without one of its frames, a stack would name the wrong site for as long as it is known.
  uint32_t Define(uint64_t key) const { return has_lost_one ? 0 : DefineStack(key, ids, count); }
};

std::atomic<const ranktape_stack_source*> source{nullptr};
constinit thread_local Frames* collecting __attribute__((tls_model("initial-exec"))) = nullptr;

}  // namespace

std::atomic<bool> has_stack_source{false};

uint32_t GivenStack() {
  if (thread.has_site) return thread.site;
  const ranktape_stack_source* given = source.load();
  const uint64_t key = given != nullptr ? given->key() : 0;
  if (key == 0) return 0;
  if (const uint32_t id = KnownStack(key)) return id;
  Frames frames;
  Frames* outer = collecting;
  collecting = &frames;
  given->frames([](const char* frame) { collecting->Add(frame); });
  collecting = outer;
  return frames.Define(key);
}

uint32_t StackOfText(const char* text) {
  const uint64_t key = Hash(text, std::strlen(text));
  if (const uint32_t id = KnownStack(key)) return id;
  Frames frames;
  while (*text != '\0') {
    const size_t size = std::strcspn(text, "\n");
    frames.Add(text, size);
    text += size + (text[size] != '\0' ? 1 : 0);
  }
  return frames.Define(key);
}

void SetStackSource(const ranktape_stack_source* given) {
  source = given;
  has_stack_source = given != nullptr;
  find_caller_thread = given != nullptr ? given->caller : nullptr;
}

}  // namespace ranktape::preload
