// Built for sm_120: what Thrust and CUB use there, and archsim runs.
#include <algorithm>

#include "expect.cuh"

using Word = unsigned long long;
constexpr int kThreads = 48;

// The load overwrites its own address with its first element.
__global__ void reverse_longs(const Word* in, Word* out) {
  cudaGridDependencySynchronize();
  Word a = reinterpret_cast<Word>(in + 4 * threadIdx.x), b, c, d;
  asm volatile("ld.global.v4.b64 {%0, %1, %2, %3}, [%0];" : "+l"(a), "=l"(b), "=l"(c), "=l"(d));
  asm volatile("st.global.v4.b64 [%0], {%4, %3, %2, %1};" ::"l"(out + 4 * threadIdx.x), "l"(a), "l"(b),
               "l"(c), "l"(d));
  cudaTriggerProgrammaticLaunchCompletion();
}

__global__ void pick_words(const unsigned* in, unsigned* out) {
  unsigned a, b;
  asm volatile("ld.global.v8.b32 {_, %0, _, _, _, _, _, %1}, [%2+32];"
               : "=r"(a), "=r"(b)
               : "l"(in + 8 * threadIdx.x));
  asm volatile("st.global.v8.b32 [%0], {%1, %1, %1, %2, %2, %2, %2, %1};" ::"l"(out + 8 * threadIdx.x),
               "r"(a), "r"(b));
}

#define APPLY(row, name) \
  asm(name " %0, %1, %2;" : "=r"(out[row * kThreads + i]) : "r"(scramble(i)), "r"(scramble(~i)))

__global__ void pairs(unsigned* out) {
  const int i = threadIdx.x;
  APPLY(0, "add.s16x2");
  APPLY(1, "min.s16x2");
  APPLY(2, "max.u16x2");
  APPLY(3, "max.s16x2.relu");
  APPLY(4, "min.relu.s32");
}

template <typename Half, typename Operation>
auto on_halves(Operation operation) {
  return [=](int i) {
    const unsigned a = scramble(i), b = scramble(~i);
    return (operation(Half(a), Half(b)) & 0xffffu) | unsigned(operation(Half(a >> 16), Half(b >> 16))) << 16;
  };
}

int main() {
  unsigned *in = managed<unsigned>(8 * kThreads + 8), *out = managed<unsigned>(8 * kThreads);
  for (int i = 0; i < 8 * kThreads + 8; ++i) in[i] = scramble(i);
  Word *longs = reinterpret_cast<Word*>(in), *reversed = managed<Word>(4 * kThreads);
  reverse_longs<<<1, kThreads>>>(longs, reversed);
  expect("v4.b64", reversed, 4 * kThreads, [&](int i) { return longs[i ^ 3]; });
  pick_words<<<1, kThreads>>>(in, out);
  expect("v8.b32", out, 8 * kThreads, [&](int i) { return in[i / 8 * 8 + ((i + 1) % 8 < 4 ? 9 : 15)]; });

  pairs<<<1, kThreads>>>(out);
  expect("add", out, kThreads, on_halves<short>([](int a, int b) { return a + b; }));
  expect("min", out + kThreads, kThreads, on_halves<short>([](int a, int b) { return std::min(a, b); }));
  expect("max", out + 2 * kThreads, kThreads, on_halves<ushort>([](int a, int b) { return std::max(a, b); }));
  expect("max.relu", out + 3 * kThreads, kThreads,
         on_halves<short>([](int a, int b) { return std::max({a, b, 0}); }));
  expect("min.relu", out + 4 * kThreads, kThreads,
         [](int i) { return std::max(0, std::min<int>(scramble(i), scramble(~i))); });
  return verdict();
}
