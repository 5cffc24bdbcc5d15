#include "execute/native/block.hpp"

#include <bit>
#include <cstring>
#include <utility>

namespace archsim {
namespace {

std::string warp_list(uint32_t warps) {
  std::string text = std::has_single_bit(warps) ? "warp" : "warps";
  for (int warp : Lanes{warps}) text += " " + std::to_string(warp);
  return text;
}

}  // namespace

std::string triple(uint32_t x, uint32_t y, uint32_t z) {
  return "(" + std::to_string(x) + "," + std::to_string(y) + "," + std::to_string(z) + ")";
}

Block::Block(Grid& grid)
    : grid_(grid),
      shared_lines_((grid.kernel.shared_bytes + grid.launch.dynamic_shared_bytes + 127) / 128),
      shared_(std::make_unique_for_overwrite<Line[]>(shared_lines_ ? shared_lines_ + 2 * kMarginLines : 1)) {
  std::memset(shared(), 0, shared_lines_ * sizeof(Line));
  warps_.reserve(grid.warps_per_block);
  for (uint32_t warp = 0; warp < grid.warps_per_block; ++warp) warps_.emplace_back(*this, warp);
}

void Block::attach(StackPool& stacks, uint64_t* counts, Probe* probe) {
  stacks_ = &stacks;
  for (Warp& warp : warps_) warp.counts = counts, warp.probe = probe;
  probe_ = probe;
  if (probe) marks_ = std::make_unique_for_overwrite<Mark[]>(warps_.size() * kMarksInWarp);
}

void Block::begin() {
  barriers_passed_ = 0;
  unfinished_ = kAllLanes >> (32 - grid_.warps_per_block);
  // What an earlier block left would depend on which thread ran it.
  if (shared_lines_ > 2 * kSpareLines && !grid_.kernel.runs_whole_blocks)
    std::memset(shared() + kSpareLines * sizeof(Line), 0, (shared_lines_ - 2 * kSpareLines) * sizeof(Line));
}

void Block::start(uint64_t index, uint32_t sm) {
  const auto& size = grid_.launch.grid;
  uint64_t row = index / size[0];
  place_ = {uint32_t(index % size[0]), uint32_t(row % size[1]), uint32_t(row / size[1]), sm};
  index_ = index;
  begin();
  blocked_ = woken_ = 0;
  for (int id : Lanes{std::exchange(open_barriers_, 0)}) barriers_[id] = {};
  for (Warp& warp : warps_) warp.start();
  if (!probe_) return;
  for (Warp& warp : warps_) {
    warp.watch = {.marks = warp.marks = &marks_[warp.warp_index * kMarksInWarp]};
    warp.marks_limit = warp.marks + kMarksInBatch;
    warp.work = 0;
  }
  probe_->start_block(*this);
}

void Block::lead(uint32_t followers) {
  fall_in_step();
  followers_ = probe_ ? 0 : followers;
}

Warp* Block::start_follower() {
  const auto& size = grid_.launch.grid;
  --followers_, ++index_;
  for (int axis = 0; axis < 3 && ++place_[axis] == size[axis]; ++axis) place_[axis] = 0;
  if (++place_[3] == grid_.device.sm_count) place_[3] = 0;
  begin();
  for (Warp& warp : warps_) warp.start_again();
  relay.ahead = grid_.warps_per_block - 1;
  return warps_.data();
}

void Block::fall_in_step() {
  if (blocked_ || open_barriers_) return;
  for (int warp : Lanes{unfinished_})
    if (!warps_[warp].can_keep_step()) return;
  if (std::exchange(linked_, unfinished_) != unfinished_) {
    Warp* last = &warps_[std::bit_width(linked_) - 1];
    for (int warp : Lanes{linked_}) last->next = &warps_[warp], last = &warps_[warp];
  }
  relay.ahead = std::popcount(linked_) - 1;
  in_step_ = true;
}

// The warps that the relay has passed, and that have not exited, wait at barrier 0.
void Block::write_out_relay() {
  in_step_ = false;
  followers_ = 0;
  news_ |= unfinished_ != linked_;
  const Context* warp = relay.running;
  blocked_ = unfinished_ & ~(1u << warp->warp_index);
  for (; relay.ahead; --relay.ahead) warp = warp->next, blocked_ &= ~(1u << warp->warp_index);
  if (!blocked_) return;
  for (int waiter : Lanes{blocked_}) warps_[waiter].wait_at_barrier();
  barriers_[0] = {.arrivals = uint32_t(std::popcount(blocked_)), .arrived = blocked_, .waiters = blocked_};
  open_barriers_ = 1;
}

void Block::note_exit(uint32_t warp) {
  unfinished_ &= ~(1u << warp);
  note_news();
  for (int id : Lanes{open_barriers_}) release_if_complete(id);
}

Pause Block::run(uint32_t index) {
  Warp* warp = &warps_[index];
  Pause pause = Warp::run(warp);
  if (pause == Pause::kBlocked) note_blocked(warp->warp_index);
  if (pause == Pause::kExited) note_exit(warp->warp_index);
  if (unfinished_ && !runnable()) {
    grid_.fail(rank(), FaultKind::kDeadlock, describe_wait());
    return Pause::kFailed;
  }
  return pause;
}

void Block::arrive(uint32_t warp, uint32_t id, uint32_t threads, uint32_t votes, bool waits) {
  Barrier& barrier = barriers_[id %= barriers_.size()];
  open_barriers_ |= 1u << id;
  ++barrier.arrivals;
  barrier.arrived |= 1u << warp;
  barrier.threads = threads;
  barrier.votes += votes;
  barrier.waiters |= uint32_t{waits} << warp;
  release_if_complete(id);
}

void Block::release_if_complete(uint32_t id) {
  Barrier& barrier = barriers_[id];
  bool whole_block = !barrier.threads || barrier.threads >= grid_.threads_per_block;
  if (whole_block ? unfinished_ & ~barrier.arrived : barrier.arrivals * kWarpSize < barrier.threads) return;
  for (int warp : Lanes{barrier.waiters}) warps_[warp].leave_barrier(barrier.votes);
  woken_ |= blocked_ & barrier.waiters;
  blocked_ &= ~barrier.waiters;
  open_barriers_ &= ~(1u << id);
  barrier = {};
  ++barriers_passed_;
}

uint32_t Block::take_woken() { return std::exchange(woken_, 0); }

bool Block::stuck() const {
  for (int warp : Lanes{runnable()})
    if (!warps_[warp].stuck()) return false;
  return true;
}

bool Block::polling() const {
  for (int warp : Lanes{runnable()})
    if (!warps_[warp].polling()) return false;
  return true;
}

std::string Block::describe_wait() const {
  std::string text = name();
  const char* separator = ": ";
  for (int id : Lanes{open_barriers_}) {
    const Barrier& barrier = barriers_[id];
    if (!barrier.waiters) continue;
    text += std::exchange(separator, "; ") + warp_list(barrier.waiters) + " at barrier " + std::to_string(id);
    text += barrier.threads ? ", which needs " + std::to_string(barrier.threads) + " threads"
                            : ", waiting for " + warp_list(unfinished_ & ~barrier.waiters);
  }
  if (runnable()) text += separator + warp_list(runnable()) + (polling() ? " polling memory" : " running");
  return text;
}

}  // namespace archsim
