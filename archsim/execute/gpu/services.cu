// archsim's own kernels on the real GPU. Every argument is a word, and queue.py gives the sizes of blocks.
#include "digest.hpp"

using archsim::Word;

// Follows each launch, as one block. It hands the host the sums of the counters, and then the launch's
// number.
extern "C" __global__ void report(Word* counters, Word count, Word rows, Word row_words, Word* sums,
                                  volatile Word* finished, Word number) {
  for (Word at = threadIdx.x; at < count; at += blockDim.x) {
    Word sum = 0;
    for (Word row = 0; row < rows; ++row) {
      sum += counters[row * row_words + at];
      counters[row * row_words + at] = 0;
    }
    sums[at] = sum;
  }
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *finished = number;
}

// A block for each piece, which is a start and an end.
extern "C" __global__ void digest(const Word* pieces, Word* digests) {
  __shared__ Word start, end, total;
  if (threadIdx.x == 0) start = pieces[2 * blockIdx.x], end = pieces[2 * blockIdx.x + 1], total = 0;
  __syncthreads();
  Word sum = 0;
  for (Word address = start / 8 * 8 + 8 * threadIdx.x; address < end; address += 8 * blockDim.x)
    sum += archsim::digest_word(*reinterpret_cast<const Word*>(address), address, start, end);
  atomicAdd(&total, sum);
  __syncthreads();
  if (threadIdx.x == 0) digests[blockIdx.x] = total;
}

// Writes items of 1, 2 or 4 bytes to a box, `width` of them in a row.
extern "C" __global__ void fill(char* box, Word row_pitch, Word slice_pitch, Word width, Word rows,
                                Word items, Word item_bytes, Word value) {
  for (Word at = Word{blockIdx.x} * blockDim.x + threadIdx.x; at < items;
       at += Word{gridDim.x} * blockDim.x) {
    const Word row = at / width;
    char* item = box + row / rows * slice_pitch + row % rows * row_pitch + at % width * item_bytes;
    for (Word byte = 0; byte < item_bytes; ++byte) item[byte] = value >> 8 * byte;
  }
}

// Keeps the GPU busy while the host queues a launch between two events, so that they time the launch alone.
extern "C" __global__ void delay(Word cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) __nanosleep(1000);
}
