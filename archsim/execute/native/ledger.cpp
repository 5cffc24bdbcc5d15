#include "execute/native/ledger.hpp"

#include <utility>

namespace archsim {
namespace {

constexpr size_t kMostAtomics = 1 << 14;  // about 7 MiB
constexpr uint32_t kGranuleBytes = 2 << 20;

// From the launch before. A new list costs a page fault for every nine atomics.
thread_local std::vector<std::vector<Deferred>> used_lists;

}  // namespace

Ledger::Ledger() : spare_(std::exchange(used_lists, {})) {}

Ledger::~Ledger() {
  size_t room = 0;
  std::erase_if(spare_, [&](const auto& list) { return (room += list.capacity()) > 2 * kMostAtomics; });
  if (!spare_.empty()) used_lists = std::move(spare_);
}

void Daybook::open(uint64_t first_block, uint64_t end_block) {
  first_ = first_block, end_ = end_block;
  std::lock_guard lock(ledger_.mutex_);
  if (ledger_.spare_.empty()) return;
  atomics_ = std::move(ledger_.spare_.back());
  ledger_.spare_.pop_back();
}

void Daybook::close() {
  if (first_ == end_) return;
  std::lock_guard lock(ledger_.mutex_);
  auto& finished = ledger_.finished_;
  ledger_.backlog_ += atomics_.size();
  finished[std::exchange(first_, end_)] = {end_, std::exchange(atomics_, {})};
  uint64_t settled = ledger_.settled_;
  for (auto batch = finished.begin(); batch != finished.end() && batch->first == settled;
       batch = finished.erase(batch)) {
    ledger_.backlog_ -= batch->second.atomics.size();
    perform(batch->second.atomics);
    ledger_.spare_.push_back(std::move(batch->second.atomics));
    settled = batch->second.end;
  }
  ledger_.settled_ = settled;
}

Deferred& Daybook::add(const Reach& reach) {
  // Offsets from the start of a granule, which cannot have wrapped if the top bits were clear.
  const uint32_t lead = (reach.origin - arena_) % kGranuleBytes, first = reach.offset(0) + lead;
  Words elsewhere{};
  for_word_vectors([&](int i) {
    elsewhere |= ((reach.offsets[i] + lead) ^ first) / kGranuleBytes | reach.offsets[i] >> 31;
  });
  for_lanes(none(elsewhere) ? 1 : kAllLanes, [&](int lane) { touch(reach.at<char>(lane)); });
  Deferred& deferred = atomics_.emplace_back();
  deferred.reach.origin = reach.origin;
  for_word_vectors([&](int i) { deferred.reach.offsets[i] = reach.offsets[i]; });
  return deferred;
}

// Only once for each granule, since the line that it reads may be one that another thread is updating. The
// value is dropped, so that race is harmless.
[[gnu::no_sanitize_thread]] void Daybook::touch(const char* place) {
  const uint32_t granule = (place - arena_) / kGranuleBytes + 1;
  uint32_t& known = accessible_[granule % accessible_.size()];
  if (known == granule) return;
  *static_cast<const volatile char*>(place);
  known = granule;
}

bool Daybook::is_full() const {
  return first_ < end_ && atomics_.size() + ledger_.backlog_ > kMostAtomics && ledger_.settled_ != first_;
}

void Daybook::perform(std::vector<Deferred>& atomics) {
  for (Deferred& deferred : atomics) deferred.perform(deferred);
  atomics.clear();
}

}  // namespace archsim
