// What generated code sees of a running warp. The code generator is given these fields' offsets by name.
#pragma once

#include <cstdint>

#include "engine/gpu/warp_source.hpp"
#include "execute/native/observe/observer.hpp"

namespace archsim {

struct Context;

// While a block's warps keep in step, each hands the thread to the next at a barrier, and nothing else
// records that it has arrived. ptx/codegen/barriers.py knows this layout.
struct Relay {
  Context* running;
  uint32_t ahead;  // the warps that have yet to run before the barrier is full; 0 when out of step
};

struct Context {
  char* arena;
  uintptr_t origin;  // where the device's address 0 would lie, which spares each access a wide constant
  char* shared;
  char* local;  // interleaved: word w of lane l is at (32 w + l) * 4
  const char* parameters;
  const uint64_t* symbols;  // the addresses of the module's variables
  uint64_t* counts;         // one a segment
  uint64_t* trace;          // null in fast-forward
  uint64_t* trace_limit;
  char* stack_limit;
  const uint32_t* place;  // the block's index in x, y and z, then its SM
  Relay* relay;
  Context* next;        // in the relay
  void* stack_pointer;  // where the warp goes on; null if it has no stack
  uint64_t workspace;   // of a cooperative launch
  uint64_t grid_id;
  uint64_t far_array;  // the last that its lanes were seen to be scattered far over, or 0
  uint32_t live;       // the lanes that have not exited
  uint32_t owned;      // the lanes of the running strand
  uint32_t observed;   // a running sum of hashes of what polling reads have seen
  uint32_t news;       // set by a loop's trip that saw something other than the trip before
  uint32_t fuel;       // loop trips until the warp must give way
  uint32_t shared_bytes;
  uint32_t local_bytes;
  uint32_t parameter_bytes;
  uint32_t dynamic_shared_bytes;
  uint32_t warp_index;
  uint32_t warp_in_turn;  // in code for a whole block, whose only context is the first warp's
  uint32_t sm_count;
  uint32_t block_size[3];
  uint32_t grid_size[3];
  Probe* probe;  // null unless the launch is observed
  Mark* marks;   // where observed code leaves the next
  Mark* marks_limit;
  uint64_t work;  // that observed code has counted
  alignas(32) uint32_t thread_index[3][kWarpSize];
};

#define ARCHSIM_CONTEXT_FIELDS(X) \
  X(origin)                       \
  X(shared)                       \
  X(local)                        \
  X(parameters)                   \
  X(symbols)                      \
  X(counts)                       \
  X(trace)                        \
  X(trace_limit)                  \
  X(stack_limit)                  \
  X(place)                        \
  X(relay)                        \
  X(next)                         \
  X(stack_pointer)                \
  X(probe)                        \
  X(marks)                        \
  X(marks_limit)                  \
  X(work)                         \
  X(workspace)                    \
  X(grid_id)                      \
  X(live)                         \
  X(owned)                        \
  X(observed)                     \
  X(news)                         \
  X(far_array)                    \
  X(fuel)                         \
  X(shared_bytes)                 \
  X(local_bytes)                  \
  X(parameter_bytes)              \
  X(dynamic_shared_bytes) X(warp_index) X(warp_in_turn) X(sm_count) X(block_size) X(grid_size) X(thread_index)

// Iterates over the lanes of a mask: `for (int lane : Lanes{mask})`.
struct Lanes {
  uint32_t mask;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  int operator*() const { return __builtin_ctz(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes&) const = default;
};

inline constexpr uint32_t kAllLanes = ~uint32_t{0};

}  // namespace archsim
