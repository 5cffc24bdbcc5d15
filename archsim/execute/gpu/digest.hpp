// A digest of a piece of memory is the sum of its words' digests. The host and the GPU both compile this.
#pragma once

#ifdef __CUDACC__
#define ARCHSIM_ON_BOTH __device__ inline
#else
#define ARCHSIM_ON_BOTH inline
#endif

namespace archsim {

using Word = unsigned long long;

// Of the aligned word at `address`, as far as it lies in the piece. Zeros give zero, so holes need no
// reading.
ARCHSIM_ON_BOTH Word digest_word(Word word, Word address, Word start, Word end) {
  if (address < start) word &= ~Word{0} << 8 * (start - address);
  if (address + 8 > end) word &= ~Word{0} >> 8 * (address + 8 - end);
  // The finaliser of SplitMix64
  Word mixed = word ^ address * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
  return word ? mixed ^ mixed >> 31 : 0;
}

}  // namespace archsim
