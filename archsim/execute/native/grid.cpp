#include "execute/native/grid.hpp"

#include <algorithm>
#include <stdexcept>

namespace archsim {
namespace {

constexpr uint32_t kMostThreads = 1024, kMostSharedBytes = 1 << 30;

}  // namespace

Device::Device(uintptr_t host_base, uint32_t sms, double clock, unsigned threads)
    : arena{reinterpret_cast<char*>(host_base)},
      sm_count(sms),
      clock_hz(clock),
      stacks(threads),
      helpers(new ThreadPool(threads - 1)) {}

Grid::Grid(Device& owner, const CompiledKernel& code, Launch request)
    : device(owner),
      kernel(code),
      launch(std::move(request)),
      id(++device.launches),
      blocks(uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2]),
      threads_per_block(launch.block[0] * launch.block[1] * launch.block[2]),
      warps_per_block(kernel.runs_whole_blocks ? 1 : (threads_per_block + kWarpSize - 1) / kWarpSize),
      entry(kernel.entry) {
  if (uint64_t{launch.block[0]} * launch.block[1] - 1 >= kMostThreads ||
      launch.block[2] - 1 >= kMostThreads || threads_per_block > kMostThreads ||
      launch.dynamic_shared_bytes > kMostSharedBytes)
    throw std::invalid_argument(
        "a block has from 1 to 1024 threads, and at most 1 GiB of dynamic shared memory");
}

void Grid::fail(uint64_t block, FaultKind kind, std::string message) {
  std::lock_guard lock(mutex_);
  if (failed() && fault_block_ <= block) return;
  fault_block_ = block;
  fault_message_ = std::move(message);
  fault_kind_ = kind;
}

void Grid::print(uint64_t block, uint64_t barriers_passed, uint32_t warp, std::string text) {
  std::lock_guard lock(mutex_);
  if (kernel.blocks_can_wait)
    device.output += text;
  else
    printed_.push_back({{block, barriers_passed, warp}, std::move(text)});
}

void Grid::flush_output() {
  std::ranges::stable_sort(printed_, {}, &Printed::order);
  for (const Printed& printed : printed_) device.output += printed.text;
  printed_.clear();
}

}  // namespace archsim
