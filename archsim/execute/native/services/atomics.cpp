// `atom`, `red` and `mbarrier`. Lanes take their turns in order.
#include <algorithm>
#include <atomic>
#include <utility>

#include "execute/native/block.hpp"
#include "execute/native/ledger.hpp"
#include "execute/native/services/number_formats.hpp"
#include "execute/native/services/reach.hpp"

namespace archsim {
namespace {

// Finds where all the lanes' atomics lie, or else the first one's. Returns which.
[[gnu::noinline, gnu::flatten]] uint32_t take_lanes(Reach& reach, Warp& warp, const Addresses& addresses,
                                                    uint32_t mask, uint32_t bytes) {
  if (!std::has_single_bit(mask) && Survey(warp, addresses, mask, bytes).find_reach(reach) &&
      reach.space != kLocal)
    return mask;
  const int lane = __builtin_ctz(mask);
  uint64_t address = addresses[lane];
  reach.space = narrow_space(addresses.form.space(), address);
  if (reach.space > kShared) warp.fail(FaultKind::kInvalidAddressSpace, "an atomic on local memory", lane);
  reach.origin = locate(warp, reach.space, address, bytes, lane);
  std::ranges::fill(reach.offsets, Words{});
  return 1u << lane;
}

// What generated code says of an atomic.
constexpr uint32_t kNoResult = 1;

template <class T>
using Combiner = T (*)(T old, T a, T b, bool global);

// Replaces a value by `change(value)`. It is contended if another thread may be doing the same.
template <class T>
[[gnu::always_inline]] inline void update(T* place, bool contended, auto change) {
  T old = *place, fresh = change(old);
  if (!contended) return void(*place = fresh);
  while (std::memcmp(&fresh, &old, sizeof old) &&
         !std::atomic_ref<T>(*place).compare_exchange_weak(old, fresh))
    fresh = change(old);
}

// With `kResult`, `old` receives the old values.
template <class T, Combiner<T> Combine, bool kResult, bool kGlobal>
void perform(const Reach& reach, uint32_t mask, const T* a, const T* b, T* old, bool contended) {
  // Local copies, which the stores cannot alias.
  char* const origin = reach.origin;
  const uint32_t* const offsets = reach.stored_offsets();
  auto take_turn = [&](T value, int lane) {
    if (kResult) old[lane] = value;
    return Combine(value, a[lane], b[lane], kGlobal);
  };
  auto update_own = [&](int lane, bool by_others) {
    update(reinterpret_cast<T*>(origin + offsets[lane]), by_others,
           [&](T value) { return take_turn(value, lane); });
  };
  if (reach.is_one_place()) {
    update(reach.at<T>(0), contended, [&](T value) {
      for_lanes(mask, [&](int lane) { value = take_turn(value, lane); });
      return value;
    });
  } else if (kGlobal && contended) {
    for (int lane : Lanes{mask}) update_own(lane, true);
  } else if (kGlobal && !kResult && mask == kAllLanes && reach.is_row(sizeof(T))) {
    T* const row = reach.at<T>(0);
#pragma GCC ivdep
    for (int lane = 0; lane < kWarpSize; ++lane) row[lane] = take_turn(row[lane], lane);
  } else {
    for_lanes(mask, [&](int lane) { update_own(lane, false); });
  }
}

template <class T, Combiner<T> Combine>
[[gnu::noinline, gnu::flatten]] void reduce_global(const Reach& reach, uint32_t mask, T* a, const T* b,
                                                   bool contended) {
  perform<T, Combine, false, true>(reach, mask, a, b, nullptr, contended);
}

template <class T, Combiner<T> Combine>
void perform_deferred(Deferred& deferred) {
  T* operands = deferred.operands.as<T>();
  reduce_global<T, Combine>(deferred.reach, deferred.mask, operands, operands, deferred.contended);
}

// Now, or once the earlier blocks' atomics have been performed.
template <class T, Combiner<T> Combine>
void update_global(Warp& warp, const Reach& reach, uint32_t lanes, Slot* slots, bool has_result) {
  T *a = slots[1].as<T>(), *b = slots[2].as<T>();
  // The host sees the arena's upper half.
  const bool host_sees = reach.at<char>(0) >= warp.arena + kArenaBytes / 2;
  Daybook* daybook = warp.block().daybook;
  if (daybook && !daybook->has_turn()) {
    Deferred& deferred = daybook->add(reach);
    deferred.perform = perform_deferred<T, Combine>, deferred.mask = lanes, deferred.contended = host_sees;
    std::memcpy(&deferred.operands, a, kWarpSize * sizeof(T));
    return;
  }
  const bool contended = host_sees || (!daybook && warp.grid().concurrent);
  has_result ? perform<T, Combine, true, true>(reach, lanes, a, b, slots[3].as<T>(), contended)
             : reduce_global<T, Combine>(reach, lanes, a, b, contended);
}

// Slots 1 and 2 hold the operands, and slot 3 receives the old values.
template <class T, Combiner<T> Combine>
[[gnu::noinline, gnu::flatten]] void atomic(Warp* warp, Form form, uint32_t mask, uint64_t base,
                                            uint64_t scale, Slot* slots) {
  const Addresses addresses{form, base, scale, slots};
  observe(*warp, addresses, mask, sizeof(T), Use::kAtomic);
  T *a = slots[1].as<T>(), *b = slots[2].as<T>();
  const bool has_result = !(form.detail() & kNoResult);
  T* old = slots[3].as<T>();
  for (uint32_t left = mask, lanes; left; left ^= lanes) {
    Reach reach;
    lanes = take_lanes(reach, *warp, addresses, left, sizeof(T));
    if (reach.space == kShared) {
      has_result ? perform<T, Combine, true, false>(reach, lanes, a, b, old, false)
                 : perform<T, Combine, false, false>(reach, lanes, a, b, nullptr, false);
      continue;
    }
    update_global<T, Combine>(*warp, reach, lanes, slots, has_result);
  }
}

constexpr float kNan = std::bit_cast<float>(0x7FFFFFFF);

// For a whole warp whose offsets have been checked. Two lanes share a load of those, and a test for NaN.
template <class T>
void add_to_each(char* origin, const uint32_t* offsets, auto operand) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kWarpSize; lane += 2) {
    uint64_t pair;
    std::memcpy(&pair, offsets + lane, sizeof pair);
    T &first = *reinterpret_cast<T*>(origin + uint32_t(pair)),
      &second = *reinterpret_cast<T*>(origin + (pair >> 32));
    const T one = first += operand(lane), other = second += operand(lane + 1);
    if constexpr (std::is_floating_point_v<T>)
      if (std::isunordered(one, other)) [[unlikely]] {
        if (std::isnan(one)) first = kNan;
        if (std::isnan(other)) second = kNan;
      }
  }
}

// For an addition in shared memory that has no result, and that nothing observes. With `kOneOperand`, all
// lanes add the same.
template <class T, Combiner<T> Combine, bool kOneOperand = false>
[[gnu::flatten]] void reduce_shared(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t scale,
                                    Slot* slots) {
  const Addresses addresses{{kShared}, 0, 1, slots};
  const uint32_t* offsets = slots->as<uint32_t>();
  const T* operands = slots[1].as<T>();
  // Lanes that all add to one place are better summed in a register.
  const bool may_be_one_place = !((offsets[0] ^ offsets[kHalfWarp]) | (offsets[0] ^ offsets[kWarpSize - 1]));
  if (Reach unused; mask == kAllLanes && !may_be_one_place &&
                    Survey(*warp, addresses, kAllLanes, sizeof(T)).find_reach(unused))
    return add_to_each<T>(warp->shared, offsets, [=, first = operands[0]](int lane) {
      return kOneOperand ? first : operands[lane];
    });
  Reach reach;
  if (!mask || !Survey(*warp, addresses, mask, sizeof(T)).find_reach(reach))
    return atomic<T, Combine>(warp, form, mask, base, scale, slots);
  perform<T, Combine, false, false>(reach, mask, operands, slots[2].as<T>(), nullptr, false);
}

// For an addition to a global array that has no result, and that nothing observes.
template <class T, Combiner<T> Combine>
[[gnu::flatten]] void reduce_array(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t scale,
                                   Slot* slots) {
  const Addresses addresses{{kGlobal | (form.index() & kSignedIndex) << 4}, base, sizeof(T), slots};
  Reach reach;
  if (!mask || !Survey(*warp, addresses, mask, sizeof(T)).find_reach(reach))
    return atomic<T, Combine>(warp, form, mask, base, scale, slots);
  update_global<T, Combine>(*warp, reach, mask, slots, false);
}

float flush(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  // Branches keep these tests off the path from one lane's sum to the next.
  if (__builtin_expect_with_probability((bits & 0x7FFFFFFF) - 1 < 0x7FFFFF, true, 0))
    return std::bit_cast<float>(bits & 0x80000000);
  return x;
}

// In global memory, subnormal inputs and results are flushed; in shared memory they are kept.
float add_f32(float old, float a, float, bool global) {
  const float sum = global ? flush(old) + flush(a) : old + a;
  if (__builtin_expect_with_probability(std::isnan(sum), true, 0)) return kNan;
  return global ? flush(sum) : sum;
}

uint64_t add_f64(uint64_t old, uint64_t a, uint64_t, bool) {
  return std::bit_cast<uint64_t>(std::bit_cast<double>(old) + std::bit_cast<double>(a));
}

uint16_t add_f16(uint16_t old, uint16_t a, uint16_t, bool) { return to_half(from_half(old) + from_half(a)); }
uint16_t add_bf16(uint16_t old, uint16_t a, uint16_t, bool) {
  return to_bfloat(from_bfloat(old) + from_bfloat(a));
}

template <auto Add>
uint32_t add_pair(uint32_t old, uint32_t a, uint32_t, bool) {
  return Add(old, a, 0, false) | uint32_t{Add(old >> 16, a >> 16, 0, false)} << 16;
}

// clang-format off
template <class T> T add(T old, T a, T, bool) { return old + a; }
template <class T> T minimum(T old, T a, T, bool) { return std::min(old, a); }
template <class T> T maximum(T old, T a, T, bool) { return std::max(old, a); }
template <class T> T bit_and(T old, T a, T, bool) { return old & a; }
template <class T> T bit_or(T old, T a, T, bool) { return old | a; }
template <class T> T bit_xor(T old, T a, T, bool) { return old ^ a; }
template <class T> T exchange(T, T a, T, bool) { return a; }
template <class T> T compare_and_swap(T old, T a, T b, bool) { return old == a ? b : old; }
uint32_t increment(uint32_t old, uint32_t a, uint32_t, bool) { return old >= a ? 0 : old + 1; }
uint32_t decrement(uint32_t old, uint32_t a, uint32_t, bool) { return old == 0 || old > a ? a : old - 1; }
// clang-format on

// The 64 bits of an `mbarrier` object, which PTX leaves opaque.
struct MemoryBarrier {
  uint64_t expected : 21, pending : 21, : 21, phase : 1;
};

enum BarrierOperation : uint32_t {
  kInitialise,
  kArrive,
  kArriveAndDrop,
  kTestState,
  kTestParity,
  kLeaveAlone
};

// Slot 1 holds a count, state or parity, and receives the state or the answer.
void memory_barrier(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t scale, Slot* slots) {
  const Addresses addresses{form, base, scale, slots};
  for (int lane : Lanes{mask}) {
    uint64_t& value = slots[1].as<uint64_t>()[lane];
    auto barrier = read_lane<MemoryBarrier>(*warp, form.space(), addresses[lane], lane);
    switch (form.detail()) {
      case kInitialise:
        barrier = {};
        barrier.expected = barrier.pending = value;
        break;
      case kArriveAndDrop:
        barrier.expected -= value;
        [[fallthrough]];
      case kArrive:
        barrier.pending -= std::exchange(value, std::bit_cast<uint64_t>(barrier));
        if (!barrier.pending) barrier.pending = barrier.expected, barrier.phase ^= 1;
        break;
      case kTestState:
        value = value >> 63 != barrier.phase;
        break;
      case kTestParity:
        value = (value & 1) != barrier.phase;
        break;
    }
    write_lane(*warp, form.space(), addresses[lane], lane, &barrier, sizeof barrier);
  }
}

template <class U, class S>
bool register_integer_atomics(const std::string& bits) {
  const Service entries[] = {
      {"atomic_add_u" + bits, &atomic<U, add>},
      {"atomic_add_s" + bits, &atomic<U, add>},
      {"atomic_min_u" + bits, &atomic<U, minimum>},
      {"atomic_min_s" + bits, &atomic<S, minimum>},
      {"atomic_max_u" + bits, &atomic<U, maximum>},
      {"atomic_max_s" + bits, &atomic<S, maximum>},
      {"atomic_and_b" + bits, &atomic<U, bit_and>},
      {"atomic_or_b" + bits, &atomic<U, bit_or>},
      {"atomic_xor_b" + bits, &atomic<U, bit_xor>},
      {"atomic_exch_b" + bits, &atomic<U, exchange>},
      {"atomic_cas_b" + bits, &atomic<U, compare_and_swap>},
  };
  return std::size(entries);
}

const bool registered =
    register_integer_atomics<uint32_t, int32_t>("32") && register_integer_atomics<uint64_t, int64_t>("64");

const Service entries[] = {
    {"atomic_cas_b16", &atomic<uint16_t, compare_and_swap>},
    {"atomic_inc_u32", &atomic<uint32_t, increment>},
    {"atomic_dec_u32", &atomic<uint32_t, decrement>},
    {"reduce_shared_u32", &reduce_shared<uint32_t, add>},
    {"count_shared", &reduce_shared<uint32_t, add, true>},
    {"reduce_shared_f32", &reduce_shared<float, add_f32>},
    {"reduce_array_u32", &reduce_array<uint32_t, add>},
    {"reduce_array_f32", &reduce_array<float, add_f32>},
    {"atomic_add_f32", &atomic<float, add_f32>},
    {"atomic_add_f64", &atomic<uint64_t, add_f64>},
    {"atomic_add_f16", &atomic<uint16_t, add_f16>},
    {"atomic_add_bf16", &atomic<uint16_t, add_bf16>},
    {"atomic_add_f16x2", &atomic<uint32_t, add_pair<add_f16>>},
    {"atomic_add_bf16x2", &atomic<uint32_t, add_pair<add_bf16>>},
    {"memory_barrier", &memory_barrier},
};

}  // namespace
}  // namespace archsim
