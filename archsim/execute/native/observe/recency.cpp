#include "execute/native/observe/recency.hpp"

#include <bit>

namespace archsim {
namespace {

uint16_t by_side(const LineRun& run) {
  return run.sectors() * ((run.sides != kOddSide) | (run.sides != kEvenSide) << 8);
}

uint8_t on_either_side(uint16_t sectors) { return sectors | sectors >> 8; }

}  // namespace

std::vector<LineRun> Recency::add_earlier(std::span<const LineRun> runs) {
  std::vector<LineRun> kept;
  for (auto run = runs.rbegin(); run != runs.rend() && room; ++run) {
    const uint16_t sectors = by_side(*run);
    uint16_t* seen = nullptr;
    for (uint64_t line = run->end(); line-- > run->first() && room;) {
      seen = seen && (line + 1) % kPageLines ? seen - 1 : &seen_[line];
      const uint16_t fresh = sectors & ~*seen;
      if (!fresh || is_filled(line)) continue;
      room -= !*seen;
      *seen |= fresh;
      LineRun one = LineRun::of(line, on_either_side(fresh), run->sides);
      if (!kept.empty() && one.absorb(kept.back())) kept.pop_back();
      kept.push_back(one);
    }
  }
  std::ranges::reverse(kept);
  return kept;
}

uint64_t Recency::cover(std::span<const LineRun> runs) {
  uint64_t unseen = 0;
  for (const LineRun& run : runs)
    for (uint64_t line = run.first(); line < run.end(); ++line) {
      if (is_filled(line)) continue;
      uint16_t& seen = seen_[line];
      unseen += std::popcount(unsigned(run.valid & ~on_either_side(seen)));
      seen |= by_side(run);
    }
  return unseen;
}

void Recency::fill(uint64_t first_line, uint64_t end_line) {
  auto met = filled_.lower_bound(first_line);
  for (; met != filled_.end() && met->second <= end_line; met = filled_.erase(met))
    first_line = std::min(first_line, met->second), end_line = std::max(end_line, met->first);
  filled_[end_line] = first_line;
}

bool Recency::is_filled(uint64_t line) const {
  const auto run = filled_.upper_bound(line);
  return run != filled_.end() && run->second <= line;
}

}  // namespace archsim
