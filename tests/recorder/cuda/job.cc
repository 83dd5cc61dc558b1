// A job that makes CUDA's calls in every way that the recorder must see. Its arguments name scenes.

#include "tests/recorder/cuda/job.h"

#include <functional>
#include <map>

int main(int argc, char** argv) {
  const std::map<std::string, std::function<void()>> scenes = {
      {"allocations", [] { AllocateInEveryFamily(false); }},
      {"refusals", [] { AllocateInEveryFamily(true); }},
      {"mappings", MapAndRelease},
      {"routes", ReachTheDriver},
      {"copies", CopyAndSet},
      {"streams", OrderStreams},
      {"failures", FailRepeatedly},
      {"graphs", LaunchGraphs},
      {"skipped-launch", SkipALaunch}};
  for (int i = 1; i < argc; ++i) {
    scenes.at(argv[i])();
    Part("rest");
  }
}
