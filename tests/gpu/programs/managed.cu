// Kernels and the host take turns with a managed array and a managed variable.
#include <numeric>

#include "../../frontends/programs/cases.h"

constexpr int kInts = 1 << 20, kBytes = kInts * sizeof(int), kThreads = 256, kBlocks = kInts / kThreads;

__global__ void increment(int* values) { ++values[blockIdx.x * blockDim.x + threadIdx.x]; }

__managed__ int rounds_seen;
__global__ void count_round() { ++rounds_seen; }

CASE(managed) {
  int* values;
  OK(cudaMallocManaged(&values, kBytes));
  std::iota(values, values + kInts, 0);
  for (int round = 1; round <= 4; ++round) {
    increment<<<kBlocks / 4, kThreads>>>(values);
    count_round<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
    EXPECT_EQ(rounds_seen, round);
    EXPECT_EQ(values[5], 5 + round + 10 * (round - 1));
    values[5] += 10;
  }
  for (int i = 6; i < kInts; ++i) EXPECT_EQ(values[i], i + 4 * (i < kInts / 4));
}
