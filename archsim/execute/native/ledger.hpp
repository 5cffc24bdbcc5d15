// Lets blocks run on several threads while their atomics on global memory take effect in block order.
//
// That is possible where nothing in the kernel can see what they do, which archsim/ptx/deferral.py decides.
// The thread with the earliest unfinished blocks performs its atomics at once. The others write theirs down.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "execute/native/services/reach.hpp"

namespace archsim {

// One warp's atomic.
struct Deferred {
  Deferred() {}  // leaves it unset

  void (*perform)(Deferred&);
  uint32_t mask;
  bool contended;  // by the host
  Reach reach;
  Slot operands;
};

class Daybook;

// A launch's atomics that wait for earlier blocks.
class Ledger {
 public:
  Ledger();
  ~Ledger();

 private:
  friend class Daybook;

  struct Batch {
    uint64_t end;
    std::vector<Deferred> atomics;
  };

  std::mutex mutex_;
  std::map<uint64_t, Batch> finished_;  // by first block
  std::vector<std::vector<Deferred>> spare_;
  std::atomic<uint64_t> settled_ = 0;  // the atomics of all earlier blocks have been performed
  std::atomic<size_t> backlog_ = 0;    // the atomics in `finished_`
};

// The atomics of the blocks that one thread runs in order.
class Daybook {
 public:
  Daybook(Ledger& ledger, const char* arena) : ledger_(ledger), arena_(arena) {}

  void open(uint64_t first_block, uint64_t end_block);
  void close();  // once those blocks have finished; does nothing unless it is open

  // Whether atomics can be performed at once. If so, those written down have been.
  bool has_turn() {
    if (ledger_.settled_.load(std::memory_order_acquire) != first_) return false;
    if (!atomics_.empty()) perform(atomics_);
    return true;
  }

  // Called by a warp, which faults here if it would in performing the atomic. The caller fills in the rest.
  Deferred& add(const Reach& reach);

  // Whether its thread should wait for its turn, so that memory does not grow with the work.
  bool is_full() const;

 private:
  static void perform(std::vector<Deferred>& atomics);
  void touch(const char* place);

  Ledger& ledger_;
  const char* arena_;
  uint64_t first_ = 0, end_ = 0;
  std::vector<Deferred> atomics_;
  std::array<uint32_t, 256> accessible_{};  // granules, numbered from 1
};

}  // namespace archsim
