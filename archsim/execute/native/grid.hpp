// A launch, and the state of the device that outlives it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "execute/native/arena.hpp"
#include "execute/native/context.hpp"
#include "execute/native/fiber.hpp"
#include "execute/native/heap.hpp"
#include "execute/native/thread_pool.hpp"

namespace archsim {

// From 700 up, the values are those of `cudaError_t`.
enum class FaultKind : uint32_t {
  kNone = 0,
  kRefused = 1,  // archsim's limit, not the kernel's error
  kDeadlock = 2,
  kIllegalAddress = 700,
  kAssert = 710,
  kStackOverflow = 714,
  kMisalignedAddress = 716,
  kInvalidAddressSpace = 717,
  kInvalidPc = 718,
  kTrap = 719,
};

struct Device {
  Device(uintptr_t host_base, uint32_t sms, double clock, unsigned threads);

  Arena arena;
  uint32_t sm_count;
  double clock_hz;
  Heap heap;
  std::string output;
  uint64_t launches = 0;
  std::vector<StackPool> stacks;    // one a thread
  std::deque<StackPool> sm_stacks;  // for timed warps
  OwnedThreadPool helpers;
};

struct CompiledKernel {
  uintptr_t entry;  // void(Context*)
  uint32_t segments;
  uint32_t segment_words;  // the most that one segment adds to a trace
  uint32_t shared_bytes;   // without dynamic shared memory
  uint32_t local_bytes;    // a thread
  uint64_t stack_bytes;    // of the host's stack, a warp
  uint64_t frame_bytes;    // no function's frame on that stack is larger
  bool runs_whole_blocks;  // and clears their shared memory; a block then has one `Warp`
  bool blocks_can_wait;
  bool parallel;
  bool defers_atomics;  // which makes it parallel; read as a launch starts
  std::vector<uint64_t> symbols;
  mutable bool was_brief = false;  // its last launch was, so the next starts on one thread
};

struct Launch {
  std::array<uint32_t, 3> grid, block;
  std::string parameters;
  uint32_t dynamic_shared_bytes;
  uint64_t workspace;  // 0 unless cooperative
  uint64_t time_ps;
};

class Grid {
 public:
  Grid(Device& device, const CompiledKernel& kernel, Launch launch);

  Device& device;
  const CompiledKernel& kernel;
  const Launch launch;
  const uint64_t id;
  const uint64_t blocks;
  const uint32_t threads_per_block;
  const uint32_t warps_per_block;
  uintptr_t entry;          // what warps run when they start
  bool concurrent = false;  // whether blocks run on several threads

  // Of several faults, the one in the earliest block is kept.
  void fail(uint64_t block, FaultKind kind, std::string message);
  bool failed() const { return fault_kind_.load(std::memory_order_relaxed) != FaultKind::kNone; }
  FaultKind fault_kind() const { return fault_kind_; }
  const std::string& fault_message() const { return fault_message_; }

  // Where no block waits for another, output is sorted by block, barrier and warp, so that it does not
  // depend on how the kernel was run.
  void print(uint64_t block, uint64_t barriers_passed, uint32_t warp, std::string text);
  void flush_output();

 private:
  struct Printed {
    std::array<uint64_t, 3> order;
    std::string text;
  };

  std::mutex mutex_;
  std::atomic<FaultKind> fault_kind_ = FaultKind::kNone;
  uint64_t fault_block_ = 0;
  std::string fault_message_;
  std::vector<Printed> printed_;
};

}  // namespace archsim
