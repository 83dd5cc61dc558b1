// Scenes about CUDA graphs, with two ranks on a thread each.

#include <nccl.h>

#include <functional>
#include <thread>

#include "tests/recorder/cuda/job.h"

extern "C" {
decltype(cudaStreamBeginCapture) cudaStreamBeginCapture_ptsz;
decltype(cudaStreamEndCapture) cudaStreamEndCapture_ptsz;
decltype(cudaGraphLaunch) cudaGraphLaunch_ptsz;
}

namespace {

struct Rank {
  int rank;
  ncclComm_t comms[2];
  cudaStream_t main;
  cudaStream_t side;
  cudaStream_t launching;
  cudaEvent_t event;
  int* data;

  void Sum(size_t count, cudaStream_t stream, int comm = 0) const {
    OK(ncclAllReduce(data + 8 * comm, data + 8 * comm, count, ncclInt, ncclSum, comms[comm],
                     stream));
  }

  void Follow(cudaStream_t later, cudaStream_t earlier) const {
    OK(cudaEventRecord(event, earlier));
    OK(cudaStreamWaitEvent(later, event, 0));
  }

  cudaGraph_t Capture(const std::function<void()>& body) const {
    cudaGraph_t graph = nullptr;
    OK(cudaStreamBeginCapture(main, cudaStreamCaptureModeThreadLocal));
    body();
    OK(cudaStreamEndCapture(main, &graph));
    return graph;
  }

  static cudaGraphExec_t Instantiate(cudaGraph_t graph) {
    cudaGraphExec_t made = nullptr;
    OK(cudaGraphInstantiate(&made, graph, 0));
    OK(cudaGraphDestroy(graph));
    return made;
  }

  void Launch(cudaGraphExec_t graph) const { OK(cudaGraphLaunch(graph, launching)); }

  int First() const {
    int value = 0;
    OK(cudaMemcpyAsync(&value, data, sizeof value, cudaMemcpyDeviceToHost, launching));
    return value;
  }
};

void OnTwoRanks(const std::function<void(const Rank&)>& body) {
  ncclUniqueId ids[2];
  for (ncclUniqueId& id : ids) OK(ncclGetUniqueId(&id));
  const auto run = [&](int rank) {
    Rank own = {rank};
    OK(cudaSetDevice(rank));
    for (const int i : {0, 1}) OK(ncclCommInitRank(&own.comms[i], 2, ids[i], rank));
    for (cudaStream_t* stream : {&own.main, &own.side, &own.launching}) {
      OK(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    }
    OK(cudaEventCreate(&own.event));
    OK(cudaMalloc(reinterpret_cast<void**>(&own.data), 64));
    const int one = 1;
    OK(cudaMemcpy(own.data, &one, sizeof one, cudaMemcpyHostToDevice));
    body(own);
    OK(cudaDeviceSynchronize());
  };
  const std::jthread other(run, 1);
  run(0);
}

}  // namespace

void LaunchGraphs() {
  OnTwoRanks([](const Rank& r) {
    r.Sum(1, r.launching);
    Part("capture");
    cudaGraphExec_t graph = Rank::Instantiate(r.Capture([&] {
      static int pageable[2];
      void* scratch = nullptr;
      r.Sum(2, r.main);
      r.Follow(r.side, r.main);
      OK(ncclGroupStart());
      OK(ncclSend(r.data + 4, 1, ncclInt, 1 - r.rank, r.comms[0], r.side));
      OK(ncclRecv(r.data + 5, 1, ncclInt, 1 - r.rank, r.comms[0], r.side));
      OK(ncclGroupEnd());
      r.Follow(r.main, r.side);
      OK(cudaMallocAsync(&scratch, 4, r.main));
      OK(cudaFreeAsync(scratch, r.main));
      OK(cudaMemcpyAsync(&pageable[r.rank], r.data, 4, cudaMemcpyDeviceToHost, r.main));
      r.Sum(3, r.main);
    }));
    Part("launch twice");
    r.Launch(graph);
    r.Launch(graph);
    Part("rest");
    EXPECT(r.First(), 32);

    Part("beside a capture");
    cudaGraph_t empty = r.Capture([&] {
      r.Sum(4, r.launching);
      OK(cudaEventRecord(r.event, nullptr));
    });
    Part("launch without calls");
    r.Launch(Rank::Instantiate(empty));

    Part("rest");
    r.Sum(1, r.launching, 1);
    graph = Rank::Instantiate(r.Capture([&] {
      r.Follow(r.side, r.main);
      r.Sum(5, r.main, r.rank);
      r.Sum(5, r.side, 1 - r.rank);
      r.Follow(r.main, r.side);
    }));
    Part("launch branches");
    r.Launch(graph);

    Part("rest");
    graph = Rank::Instantiate(r.Capture([&] { r.Sum(6, r.main); }));
    cudaGraph_t clone = nullptr;
    cudaGraphExecUpdateResultInfo info{};
    OK(cudaGraphClone(&clone, r.Capture([&] { r.Sum(7, r.main); })));
    OK(cudaGraphExecUpdate(graph, clone, &info));
    Part("launch updated");
    r.Launch(graph);

    Part("rest");
    cudaGraph_t parent = r.Capture([] {});
    cudaGraphNode_t node = nullptr;
    const auto add_sum = [&](cudaGraph_t existing) {
      OK(cudaStreamBeginCaptureToGraph(r.side, existing, nullptr, nullptr, 0,
                                       cudaStreamCaptureModeRelaxed));
      r.Sum(2, r.side, 1);
      OK(cudaStreamEndCapture(r.side, nullptr));
    };
    OK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, r.Capture([&] { r.Sum(1, r.main); })));
    add_sum(parent);
    Part("launch assembled");
    OK(cudaGraphInstantiateWithFlags(&graph, parent, 0));
    r.Launch(graph);
    Part("nested capture");
    if (r.rank == 0) r.Capture([&] { add_sum(parent); });

    Part("broken capture");
    OK(cudaStreamBeginCapture(r.main, cudaStreamCaptureModeThreadLocal));
    r.Sum(8, r.main);
    EXPECT(cudaStreamQuery(r.main), cudaErrorStreamCaptureUnsupported);
    EXPECT(cudaStreamEndCapture(r.main, &clone), cudaErrorStreamCaptureInvalidated);
    r.Sum(1, r.main);

    Part("per thread");
    OK(cudaStreamBeginCapture_ptsz(nullptr, cudaStreamCaptureModeThreadLocal));
    r.Sum(2, cudaStreamPerThread);
    OK(cudaStreamEndCapture_ptsz(nullptr, &clone));
    OK(cudaGraphLaunch_ptsz(Rank::Instantiate(clone), nullptr));

    Part("by driver");
    OK(cuStreamBeginCapture(r.main, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    r.Sum(3, r.main);
    OK(cuStreamEndCapture(r.main, &clone));
    OK(cuGraphInstantiate(&graph, clone, 0));
    OK(cuGraphLaunch(graph, r.launching));
    Part("failed launch");
    EXPECT(cuGraphLaunch(graph, reinterpret_cast<CUstream>(r.data)), CUDA_ERROR_INVALID_HANDLE);
    Part("rest");
  });
}

void SkipALaunch() {
  OnTwoRanks([](const Rank& r) {
    cudaGraphExec_t graph = Rank::Instantiate(r.Capture([&] { r.Sum(1, r.main); }));
    for (int step = 0; step < 3; ++step) {
      if (r.rank == 0 || step != 1) r.Launch(graph);
      ranktape_step();
    }
    r.Sum(1, r.launching, 1);
    r.First();
  });
}
