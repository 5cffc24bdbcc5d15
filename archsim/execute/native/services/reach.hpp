// Checks a whole warp's addresses at once, so that the loop over its lanes need not.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <bit>

#include "execute/native/services/addressing.hpp"

namespace archsim {

template <class T>
struct VectorOf {
  using Type [[gnu::vector_size(32)]] = T;
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using Words = Vector<uint32_t>;

inline constexpr int kWordVectors = kWarpSize / 8, kHalfWarp = kWarpSize / 2;
inline constexpr Words kEightLanes = {0, 1, 2, 3, 4, 5, 6, 7};

inline bool none(Words bits) { return _mm256_testz_si256(__m256i(bits), __m256i(bits)); }
inline Words maximum(Words a, Words b) { return Words(_mm256_max_epu32(__m256i(a), __m256i(b))); }
inline int last_lane(uint32_t mask) { return kWarpSize - 1 - __builtin_clz(mask); }

// Puts the bit of each of eight lanes, from `first` on, at the top of its word.
inline Words lane_bits(uint32_t mask, int first) { return (Words{} + mask) << (31 - first - kEightLanes); }

inline Words select(Words top_bits, Words chosen, Words otherwise) {
  return Words(_mm256_blendv_ps(__m256(otherwise), __m256(chosen), __m256(top_bits)));
}

// As a loop, a copy would become `memcpy`, whose narrow stores stall the wide loads that follow.
[[gnu::always_inline]] inline void for_word_vectors(auto visit) { visit(0), visit(1), visit(2), visit(3); }

// Turns each half of four vectors, as a 4 by 4 matrix.
inline void transpose_quads(__m256 (&rows)[4]) {
  __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
  __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
  rows[0] = _mm256_shuffle_ps(low01, low23, 0x44), rows[1] = _mm256_shuffle_ps(low01, low23, 0xEE);
  rows[2] = _mm256_shuffle_ps(high01, high23, 0x44), rows[3] = _mm256_shuffle_ps(high01, high23, 0xEE);
}

// Where each lane's access lies. Inactive lanes repeat an active one, so every lane is safe to read through.
struct Reach {
  char* origin;
  Space space;
  Words offsets[kWordVectors];

  uint32_t offset(int lane) const { return reinterpret_cast<const uint32_t*>(offsets)[lane]; }

  // Makes the compiler load them one by one, which is quicker than taking them out of vector registers.
  const uint32_t* stored_offsets() const {
    const auto* stored = reinterpret_cast<const uint32_t*>(offsets);
    asm("" : "+r"(stored) : "m"(offsets));
    return stored;
  }

  template <class T>
  T* at(int lane) const {
    return reinterpret_cast<T*>(origin + offset(lane));
  }

  bool is_one_place() const {
    const uint32_t first = offset(0);
    return first == offset(kWarpSize - 1) &&
           none((offsets[0] ^ first) | (offsets[1] ^ first) | (offsets[2] ^ first) | (offsets[3] ^ first));
  }

  // Whether each lane's element of so many bytes follows the one before.
  bool is_row(uint32_t bytes) const {
    const uint32_t first = offset(0);
    if (offset(kWarpSize - 1) != uint64_t{first} + (kWarpSize - 1) * bytes) return false;
    Words irregular{};
    for_word_vectors([&](int i) { irregular |= (offsets[i] - (kEightLanes + 8 * i) * bytes) ^ first; });
    return none(irregular);
  }
};

// The addresses of an access with at least one lane, as `origin + scale * index`. Its searches succeed only
// if every lane's access is plainly valid, and all are in one space. Otherwise lanes must be taken one by
// one.
//
// It is meant to be inlined where the form and the scale are constants, which leaves little of it.
class Survey {
 public:
  Survey(const Warp& warp, const Addresses& addresses, uint32_t mask, uint32_t bytes);

  bool find_reach(Reach& reach) const;

  // Whether the active lanes of each half of the warp touch consecutive elements, as they do in a row or two
  // of a block. If so, lane l's is `rows[l / 16][l]`.
  template <class T>
  bool find_rows(T* (&rows)[2]) const;

 private:
  // The even or the odd words of two vectors.
  template <int kPick>
  static Words alternate_words(const Words* pair) {
    __m256 words = _mm256_shuffle_ps(__m256(pair[0]), __m256(pair[1]), kPick);
    return Words(_mm256_permute4x64_epi64(__m256i(words), 0xD8));
  }

  uint32_t index(int lane) const { return slot_->as<uint32_t>()[lane << wide_]; }
  Words indices(int i) const {
    return wide_ ? alternate_words<0x88>(slot_->as<Words>() + 2 * i) : slot_->as<Words>()[i];
  }
  Words if_active(int i, Words chosen, Words otherwise = Words{}) const {
    return select(lane_bits(mask_, 8 * i), chosen, otherwise);
  }

  Slot* slot_;
  bool wide_;
  uint32_t mask_, bytes_, scale_ = 1;
  char* origin_ = nullptr;
  Space space_;
  uint32_t limit_ = 0;  // of an index
  bool valid_;
};

inline Survey::Survey(const Warp& warp, const Addresses& addresses, uint32_t mask, uint32_t bytes)
    : slot_(addresses.slot), wide_(addresses.form.index() == kWideAddress), mask_(mask), bytes_(bytes) {
  uint64_t base = addresses.base;
  if (wide_) {
    base = slot_->as<uint64_t>()[__builtin_ctz(mask)] & -kWindowBytes;
    Words elsewhere{};
    for_word_vectors([&](int i) {
      elsewhere |= if_active(i, alternate_words<0xDD>(slot_->as<Words>() + 2 * i) ^ uint32_t(base >> 32));
    });
    valid_ = none(elsewhere);
  } else {
    valid_ = addresses.scale - 1 < UINT32_MAX;
    scale_ = addresses.scale;
  }
  space_ = narrow_space(addresses.form.space(), base);
  if (space_ == kGlobal) {
    valid_ &= base % bytes == 0 && base - kArenaBase <= kArenaBytes - kWindowBytes;
    origin_ = warp.arena + (valid_ ? base - kArenaBase : 0);
    limit_ = wide_ ? UINT32_MAX : uint64_t{UINT32_MAX} >> std::bit_width((scale_ - 1) | 1);
  } else if (space_ == kShared ||
             (space_ == kLocal && bytes <= 4)) {  // a lane's local words are not adjacent
    const uint32_t size = space_ == kShared ? warp.shared_bytes : warp.local_bytes;
    valid_ &= size >= bytes && scale_ == 1 && !uint32_t(base);
    origin_ = space_ == kShared ? warp.shared : warp.local;
    limit_ = size - bytes;
  } else {
    valid_ = false;
  }
}

inline bool Survey::find_reach(Reach& reach) const {
  if (!valid_) return false;
  const Words limit = Words{} + limit_;
  Words own[kWordVectors], greatest = limit, low_bits{};
  for_word_vectors([&](int i) { own[i] = indices(i); });
  if (mask_ != kAllLanes) {
    const Words first = Words{} + index(__builtin_ctz(mask_));
    for_word_vectors([&](int i) { own[i] = if_active(i, own[i], first); });
  }
  for_word_vectors([&](int i) {
    greatest = maximum(greatest, own[i]);
    low_bits |= own[i] *= scale_;
  });
  if (space_ == kLocal) [[unlikely]]
    for_word_vectors(
        [&](int i) { own[i] = (own[i] & ~3u) * kWarpSize + (kEightLanes + 8 * i) * 4 + (own[i] & 3); });
  for_word_vectors([&](int i) { reach.offsets[i] = own[i]; });
  reach.origin = origin_, reach.space = space_;
  const Words excess = greatest ^ limit;
  return none(scale_ % bytes_ ? excess | (low_bits & (bytes_ - 1)) : excess);
}

template <class T>
bool Survey::find_rows(T* (&rows)[2]) const {
  const uint32_t step = scale_ == 1 ? sizeof(T) : 1;
  if (!valid_ || space_ == kLocal || step * scale_ != sizeof(T)) return false;
  // Two lanes settle it for nearly all scattered accesses.
  const int first = __builtin_ctz(mask_), second = __builtin_ctz((mask_ & (mask_ - 1)) | 1u << 31);
  if (index(second) - index(first) != (second - first) * step) return false;
  const int leaders[] = {first, mask_ >> kHalfWarp ? __builtin_ctz(mask_ & ~0xFFFFu) : first};
  uint32_t starts[2];
  for (int half = 0; half < 2; ++half) {
    const uint64_t own = index(leaders[half]);
    if (own + (kHalfWarp - 1) * step > limit_ || own % step) return false;
    starts[half] = own - leaders[half] * step;
    rows[half] = reinterpret_cast<T*>(origin_ + own * scale_) - leaders[half];
  }
  Words irregular{};
  for_word_vectors(
      [&](int i) { irregular |= if_active(i, (indices(i) - (kEightLanes + 8 * i) * step) ^ starts[i / 2]); });
  return none(irregular);
}

// What every service that accesses memory is passed. Slot 0 holds the lanes' indices or addresses.
using Access = void(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t scale, Slot* slots);

// The commonest forms have services of their own, in which `access` is specialised. Nothing observes them.
template <Access access, uint64_t kBytes>
[[gnu::flatten]] void to_array(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t, Slot* slots) {
  access(warp, {kGlobal | (form.index() & kSignedIndex) << 4 | form.detail() << 8}, mask, base, kBytes,
         slots);
}

template <Access access>
[[gnu::flatten]] void to_shared(Warp* warp, Form form, uint32_t mask, uint64_t, uint64_t, Slot* slots) {
  access(warp, {kShared | kUnsignedIndex << 4 | form.detail() << 8}, mask, 0, 1, slots);
}

template <Access access, uint32_t kBytes, Use kUse>
[[gnu::flatten]] void to_any(Warp* warp, Form form, uint32_t mask, uint64_t base, uint64_t scale,
                             Slot* slots) {
  observe(*warp, {form, base, scale, slots}, mask, kBytes, kUse);
  access(warp, form, mask, base, scale, slots);
}

template <Access access, uint32_t kBytes, Use kUse, bool kIsCommon>
void register_access(const std::string& name) {
  Service(name, &to_any<access, kBytes, kUse>);
  if constexpr (kIsCommon) {
    Service(name + "_array", &to_array<access, kBytes>);
    Service(name + "_shared", &to_shared<access>);
  }
}

template <class Visit>
inline void for_lanes(uint32_t mask, Visit visit) {
  if (mask == kAllLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (int lane : Lanes{mask}) visit(lane);
  }
}

}  // namespace archsim
