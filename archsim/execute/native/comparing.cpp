#include "execute/native/comparing.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/set.h>

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

#include "execute/gpu/digest.hpp"

namespace nb = nanobind;

namespace archsim {
namespace {

using Pieces = nb::ndarray<const uint64_t, nb::shape<-1, 2>, nb::c_contig>;
using Digests = nb::ndarray<uint64_t, nb::ndim<1>, nb::c_contig>;

constexpr size_t kPiecesForThread = 16;

// In all of these, adding `shift` to a device address gives the host's.
Word digest_of(Word shift, Word start, Word end) {
  const auto word_at = [&](Word address) { return *reinterpret_cast<const Word*>(address + shift); };
  Word address = start / 8 * 8, sum = digest_word(word_at(address), address, start, end);
  for (address += 8; address + 8 <= end; address += 8)
    sum += digest_word(word_at(address), address, address, address + 8);
  return address < end ? sum + digest_word(word_at(address), address, start, end) : sum;
}

void digest(Word shift, Pieces pieces, Digests digests, size_t most_threads) {
  const size_t count = pieces.shape(0), threads = std::min(most_threads, 1 + count / kPiecesForThread);
  const auto share = [&](size_t number) {
    for (size_t at = count * number / threads; at < count * (number + 1) / threads; ++at)
      digests(at) = digest_of(shift, pieces(at, 0), pieces(at, 1));
  };
  std::vector<std::jthread> others;
  for (size_t number = 1; number < threads; ++number) others.emplace_back(share, number);
  share(0);
}

// Makes the changes from `before` to `after` in `target`, and leaves every other byte as it is there.
void merge(uintptr_t target, uintptr_t before, uintptr_t after, size_t bytes) {
  auto* words = reinterpret_cast<uint32_t*>(target);
  const auto *old = reinterpret_cast<const uint32_t*>(before),
             *now = reinterpret_cast<const uint32_t*>(after);
  for (size_t at = 0; at < bytes / 4; ++at) {
    if (const uint32_t bits = old[at] ^ now[at]) {
      const uint32_t tops = (bits | ((bits & 0x7f7f7f7f) + 0x7f7f7f7f)) & 0x80808080;
      const uint32_t changed = tops | (tops - (tops >> 7));
      words[at] = (words[at] & ~changed) | (now[at] & changed);
    }
  }
}

// The aligned words from `start` to `end` that lie from `low` up to `high`, less their last `shift` bits.
std::set<Word> words_between(uintptr_t start, uintptr_t end, Word low, Word high, unsigned shift) {
  std::set<Word> found;
  for (uintptr_t at = (start + 7) / 8 * 8; at + 8 <= end; at += 8)
    if (const Word word = *reinterpret_cast<const Word*>(at); word - low < high - low)
      found.insert(word >> shift << shift);
  return found;
}

}  // namespace

void bind_comparing(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("digest", &digest, unlocked);
  module.def("merge", &merge, unlocked);
  module.def("words_between", &words_between, unlocked);
}

}  // namespace archsim
