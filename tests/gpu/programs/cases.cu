// Each case checks its own results. The tests say where its launches should run, and what should move.
#include <cooperative_groups.h>

#include <numeric>
#include <thread>

#include "../../frontends/programs/cases.h"

constexpr int kInts = 1 << 20, kBytes = kInts * sizeof(int), kThreads = 256, kBlocks = kInts / kThreads;

__device__ int index_of_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void add(int* to, const int* from) { to[index_of_thread()] += from[index_of_thread()]; }
__global__ void increment(int* values) { ++values[index_of_thread()]; }
__global__ void add_through(int* const* arrays) {
  arrays[0][index_of_thread()] += arrays[1][index_of_thread()];
}

int* counting_array(int count = kInts) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1);
  int* array = device_array(count);
  OK(cudaMemcpy(array, values.data(), count * sizeof(int), cudaMemcpyHostToDevice));
  return array;
}

template <class Expected>
void expect_all(const int* array, int count, Expected expected) {
  std::vector<int> values(count);
  OK(cudaMemcpy(values.data(), array, count * sizeof(int), cudaMemcpyDefault));
  for (int i = 0; i < count; ++i) EXPECT_EQ(values[i], expected(i));
}

// Four launches add a constant array to another, beside a third that nothing uses. All are then read twice.
CASE(sums) {
  int *given[] = {counting_array(), counting_array()}, *unused = counting_array(),
      **arrays = device_array<int*>(2);
  OK(cudaMemcpy(arrays, given, sizeof given, cudaMemcpyHostToDevice));
  for (int i = 0; i < 4; ++i) add_through<<<kBlocks, kThreads>>>(arrays);
  for (int again = 0; again < 2; ++again) {
    expect_all(given[0], kInts, [](int i) { return 5 * (i + 1); });
    for (int* array : {given[1], unused}) expect_all(array, kInts, [](int i) { return i + 1; });
  }
}

// Four launches each change a few words of a large array.
CASE(corner) {
  int* values = counting_array();
  for (int i = 0; i < 4; ++i) increment<<<1, 32>>>(values + kInts / 2);
  expect_all(values, kInts, [](int i) { return i + 1 + 4 * (i >= kInts / 2 && i < kInts / 2 + 32); });
}

// More launches than the queue holds, with fills and copies within the GPU between them.
CASE(long_run) {
  int *sum = counting_array(64), *step = device_array(64), *copy = device_array(64);
  for (int i = 0; i < 700; ++i) {
    OK(cudaMemsetAsync(step, 0, 64 * sizeof(int)));
    increment<<<2, 32>>>(step);
    OK(cudaMemcpyAsync(copy, step, 64 * sizeof(int), cudaMemcpyDeviceToDevice));
    add<<<2, 32>>>(sum, copy);
  }
  expect_all(sum, 64, [](int i) { return i + 701; });
}

CASE(boxes) {
  constexpr int kRow = 128 * sizeof(int);
  int *from = counting_array(128 * 8), *to = counting_array(128 * 8), patch[2] = {-1, -2};
  increment<<<4, 256>>>(to);
  OK(cudaMemcpy2D(to + 4, kRow, from, kRow, 8, 8, cudaMemcpyDeviceToDevice));
  OK(cudaMemset2D(to + 16, kRow, 1, 4, 3));
  OK(cudaMemcpy2D(to + 32, kRow, patch, 4, 4, 2, cudaMemcpyHostToDevice));
  increment<<<4, 256>>>(to);
  expect_all(to, 128 * 8, [](int i) {
    const int x = i % 128, y = i / 128;
    return x == 4 || x == 5 ? i - 2 : x == 16 && y < 3 ? 0x01010102 : x == 32 && y < 2 ? -y : i + 3;
  });
}

// The address of a freed array is used again, and must hold zeros.
CASE(reuse) {
  int* kept = counting_array();
  for (int round = 0; round < 3; ++round) {
    int* fresh = device_array(kInts);
    add<<<kBlocks, kThreads>>>(fresh, kept);
    increment<<<kBlocks, kThreads>>>(kept);
    expect_all(fresh, kInts, [&](int i) { return i + 1 + round; });
    OK(cudaFree(fresh));
  }
}

CASE(threads) {
  std::vector<std::thread> threads;
  for (int t = 0; t < 3; ++t)
    threads.emplace_back([t] {
      const cudaStream_t stream = new_stream(cudaStreamNonBlocking);
      std::vector<int> values(1 << 16);
      int* array = device_array(values.size());
      for (int round = 0; round < 20; ++round) {
        std::fill(values.begin(), values.end(), 100 * t + round);
        OK(cudaMemcpyAsync(array, values.data(), 4 << 16, cudaMemcpyHostToDevice, stream));
        increment<<<256, 256, 0, stream>>>(array);
        OK(cudaMemcpyAsync(values.data(), array, 4 << 16, cudaMemcpyDeviceToHost, stream));
        OK(cudaStreamSynchronize(stream));
        for (int value : values) EXPECT_EQ(value, 100 * t + round + 1);
      }
    });
  for (std::thread& thread : threads) thread.join();
}

__constant__ int coefficients[4] = {1, 2, 3, 4};
__global__ void scale(int* values) { values[threadIdx.x] *= coefficients[threadIdx.x % 4]; }

CASE(constants) {
  int *values = counting_array(32), *address, fives[4] = {5, 5, 5, 5};
  scale<<<1, 32>>>(values);
  OK(cudaMemcpyToSymbol(coefficients, fives, sizeof fives));
  scale<<<1, 32>>>(values);
  OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), coefficients));
  increment<<<1, 4>>>(address);
  scale<<<1, 32>>>(values);
  expect_all(values, 32, [](int i) { return (i + 1) * (i % 4 + 1) * 5 * 6; });
}

// The host writes to one half of a page while a kernel has the other. A second buffer is reached through
// data.
CASE(pinned) {
  int *page, *far, **arrays = device_array<int*>(2);
  OK(cudaMallocHost(&page, 4096));
  OK(cudaMallocHost(&far, 4096));
  std::fill_n(page, 1024, 0), std::fill_n(far, 1024, 7);
  int* given[] = {page, far};
  OK(cudaMemcpy(arrays, given, sizeof given, cudaMemcpyHostToDevice));
  for (int round = 1; round <= 3; ++round) {
    increment<<<2, 256>>>(page);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    page[600] = round;
    add_through<<<2, 256>>>(arrays);
    page[700] = round;
    OK(cudaDeviceSynchronize());
    EXPECT(page[0] == 8 * round && page[511] == 8 * round && page[600] == round && page[700] == round);
  }
}

// The very first launch finds pinned memory through a table that is itself pinned.
CASE(pinned_table) {
  int **table, **arrays = device_array<int*>(2), *far, *values = counting_array(32);
  OK(cudaMallocHost(&table, 2 * sizeof(int*)));
  OK(cudaMallocHost(&far, kBytes));
  std::fill_n(far, kInts, 7);
  table[0] = far + kInts - 32, table[1] = values;
  add_through<<<1, 32>>>(table);
  OK(cudaMemcpy(arrays, table, 2 * sizeof(int*), cudaMemcpyDefault));
  add_through<<<1, 32>>>(arrays);
  OK(cudaDeviceSynchronize());
  EXPECT_EQ(far[kInts - 1], 7 + 2 * 32);
}

// A pointer in data does not change, but its buffer is a new one each time.
CASE(pinned_again) {
  int **table, *values = counting_array(32);
  OK(cudaMallocHost(&table, 2 * sizeof(int*)));
  table[1] = values;
  for (int round = 0; round < 3; ++round) {
    OK(cudaMallocHost(&table[0], 32 * sizeof(int)));
    std::fill_n(table[0], 32, 10 * round);
    add_through<<<1, 32>>>(table);
    OK(cudaDeviceSynchronize());
    EXPECT_EQ(table[0][1], 10 * round + 2);
    OK(cudaFreeHost(table[0]));
  }
}

__global__ void wait_for(volatile int* flag) {
  while (!*flag) {
  }
}
__global__ void release(volatile int* flag) { *flag = 1; }
__global__ void read_clock(long long* out) { *out = clock64(); }
__global__ void count_sms(long long* out) {
  asm("{ .reg .u32 n; mov.u32 n, %%nsmid; cvt.u64.u32 %0, n; }" : "=l"(*out));
}
__global__ void say(const int* value) { printf("%d\n", *value); }
__global__ void take_work(int* next, int* done) {
  for (int item; (item = atomicAdd(next, 1)) < 1000;) done[item] = 1;
}

CASE(obstacles) {
  long long* out = device_array<long long>(1);
  int *flag = device_array(1), *next = device_array(1), *done = device_array(1000), sms;
  read_clock<<<1, 1>>>(out);
  count_sms<<<1, 1>>>(out);
  OK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  EXPECT_EQ(fetch(out), sms);
  take_work<<<4, 64>>>(next, done);
  say<<<1, 1>>>(done + 999);
  OK(cudaDeviceSynchronize());
  wait_for<<<2, 1, 0, new_stream(cudaStreamNonBlocking)>>>(flag);
  release<<<1, 1, 0, new_stream(cudaStreamNonBlocking)>>>(flag);
  OK(cudaDeviceSynchronize());
}

CASE(deadlock) {
  wait_for<<<2, 1>>>(device_array(1));
  OK(cudaDeviceSynchronize());
}

__global__ void reverse(int* values, int count) {
  extern __shared__ int staged[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = staged[count - 1 - i];
}

__global__ void pass_on(int* values) {
  const int mine = values[index_of_thread()], count = gridDim.x * blockDim.x;
  cooperative_groups::this_grid().sync();
  values[(index_of_thread() + 32) % count] = mine;
}

__global__ void sum_warp(int* values) { values[threadIdx.x] = __reduce_add_sync(~0u, values[threadIdx.x]); }

// Each of these needs what an A100 has.
CASE(demands) {
  constexpr int kCount = 160 << 8;
  int *values = counting_array(kCount), *ring = counting_array(216 * 512), *few = counting_array(32);
  OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * kCount));
  reverse<<<1, 256, 4 * kCount>>>(values, kCount);
  void* arguments[] = {&ring};
  OK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(pass_on), 216, 512, arguments));
  sum_warp<<<1, 32>>>(few);
  increment<<<1, 32>>>(few);
  expect_all(values, kCount, [](int i) { return kCount - i; });
  expect_all(ring, 216 * 512, [](int i) { return (i + 216 * 512 - 32) % (216 * 512) + 1; });
  EXPECT_EQ(fetch(few), 32 * 33 / 2 + 1);
}

// With 96 values live, ptxas would give each thread more registers than a block of 1,024 can have.
__global__ void crowd(int* values, int rounds) {
  int live[96];
  for (int i = 0; i < 96; ++i) live[i] = values[i * 1024 + threadIdx.x];
  for (int round = 0; round < rounds; ++round)
    for (int i = 0; i < 96; ++i) live[i] += live[(i + 1) % 96] & round;
  for (int i = 0; i < 96; ++i) values[i * 1024 + threadIdx.x] = live[i] + 1;
}

CASE(crowded) {
  int* values = counting_array(96 * 1024);
  crowd<<<1, 1024>>>(values, 1);
  expect_all(values, 96 * 1024, [](int i) { return i + 2; });
}

// For a while, there are 100 MiB.
CASE(outgrowing) {
  int* values = counting_array();
  increment<<<kBlocks, kThreads>>>(values);
  int* large = device_array(25 << 20);
  add<<<kBlocks, kThreads>>>(large, values);
  add<<<kBlocks, kThreads>>>(values, large);
  OK(cudaFree(large));
  increment<<<kBlocks, kThreads>>>(values);
  expect_all(values, kInts, [](int i) { return 2 * (i + 2) + 1; });
}

__global__ void write_wildly(int* pointer) { *pointer = 1; }

// Either the result is there, or the wait says that it is not.
CASE(later_fault) {
  int* result;
  OK(cudaMallocHost(&result, sizeof(int)));
  *result = 6;
  const cudaEvent_t done = new_event();
  increment<<<1, 1>>>(result);
  OK(cudaEventRecord(done));
  write_wildly<<<1, 1>>>(nullptr);
  EXPECT(cudaEventSynchronize(done) == cudaErrorIllegalAddress || *result == 7);
}

CASE(fault) {
  int* values = counting_array(32);
  for (int i = 0; i < 3; ++i) increment<<<1, 32>>>(values);
  write_wildly<<<1, 1>>>(nullptr);
  for (int i = 0; i < 3; ++i) increment<<<1, 32>>>(values);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  OK(cudaDeviceReset());
  values = counting_array(32);
  increment<<<1, 32>>>(values);
  EXPECT_EQ(fetch(values), 2);
}
