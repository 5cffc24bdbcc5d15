#include "execute/native/warp.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <utility>

#include "execute/native/block.hpp"

namespace archsim {
namespace {

constexpr size_t kServiceStackBytes = 64 << 10;  // for services and signal handlers
constexpr size_t kColourBytes = 4096;
constexpr size_t kNoStrand = SIZE_MAX;

// Forking is for good, so it waits until a loop is plainly not about to end by itself.
constexpr uint32_t kTripsBeforeFork = 32;
constexpr uint32_t kTripsBeforeNeedlessFork = 1024;
constexpr uint32_t kChunksInTrip = 64;

thread_local Relay* running_relay __attribute__((tls_model("initial-exec"))) = nullptr;

}  // namespace

Warp* Warp::running() { return running_relay ? static_cast<Warp*>(running_relay->running) : nullptr; }

Warp::Warp(Block& block, uint32_t index) : Context{}, block_(&block), grid_(&block.grid()) {
  const CompiledKernel& kernel = grid_->kernel;
  const Launch& launch = grid_->launch;
  mapping_bytes_ = std::bit_ceil(kServiceStackBytes + kernel.stack_bytes + kColourBytes +
                                 size_t{kernel.local_bytes} * kWarpSize);
  arena = grid_->device.arena.host;
  origin = reinterpret_cast<uintptr_t>(arena) - kArenaBase;
  shared = block.shared();
  parameters = launch.parameters.data();
  symbols = kernel.symbols.data();
  place = block.place();
  relay = &block.relay;
  next = this;
  workspace = launch.workspace;
  grid_id = grid_->id;
  shared_bytes = kernel.shared_bytes + launch.dynamic_shared_bytes;
  local_bytes = kernel.local_bytes;
  parameter_bytes = launch.parameters.size();
  dynamic_shared_bytes = launch.dynamic_shared_bytes;
  warp_index = index;
  threads_ =
      kAllLanes >> (kWarpSize - std::min<uint32_t>(kWarpSize, grid_->threads_per_block - index * kWarpSize));
  sm_count = grid_->device.sm_count;
  std::ranges::copy(launch.block, block_size);
  std::ranges::copy(launch.grid, grid_size);
  uint32_t row = index * kWarpSize / block_size[0];
  uint32_t x = index * kWarpSize % block_size[0], y = row % block_size[1], z = row / block_size[1];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    thread_index[0][lane] = x, thread_index[1][lane] = y, thread_index[2][lane] = z;
    if (++x < block_size[0]) continue;
    x = 0;
    if (++y == block_size[1]) y = 0, ++z;
  }
  strands_.resize(1);
}

void Warp::start() {
  start_again();
  owned = live;
  trace = trace_start = nullptr;
  elapsed_ps = 0;
  has_polled = false;
  tired_lanes_ = 0;
  current_ = 0;
  stuck_ = polling_ = false;
  strand().lanes = live;
  strand().stuck = false;
  strand().fruitless_trips = 0;
}

void Warp::stop_timing() {
  timed = false;
  if (!mapping_) trace_start = nullptr;
  trace = trace_start;
}

void Warp::release_stack() {
  if (mapping_) block_->stacks().give_back(mapping_, mapping_bytes_);
  stack_pointer = mapping_ = nullptr;
}

void Warp::take_stack() {
  char* mapping = mapping_ = block_->stacks().take(mapping_bytes_);
  local = mapping + mapping_bytes_ - size_t{local_bytes} * kWarpSize;
  // Stacks that all start at one offset in a page would fight for the same cache sets.
  stack_top_ =
      local - (reinterpret_cast<uintptr_t>(mapping) >> std::countr_zero(mapping_bytes_)) * 576 % kColourBytes;
  stack_limit = mapping + kServiceStackBytes + grid_->kernel.frame_bytes;
  stack_pointer = prepare_stack(stack_top_, &Warp::enter, this);
}

inline void Warp::inherit_stack(Warp& other) {
  mapping_ = std::exchange(other.mapping_, nullptr);
  other.stack_pointer = nullptr;
  local = other.local, stack_top_ = other.stack_top_, stack_limit = other.stack_limit;
}

[[gnu::always_inline]] inline void Warp::hand_over_to(Warp& next) {
  relay->running = &next;
  switch_stack(stack_pointer, next.stack_pointer);
}

// A warp that exits in step keeps its stack for the next block, unless its successor has none.
void Warp::enter(void* argument) {
  for (auto* warp = static_cast<Warp*>(argument);;) {
    reinterpret_cast<void (*)(Context*)>(warp->grid_->entry)(warp);
    Warp* next = warp->block_->exit_in_step(*warp);
    if (!next) [[unlikely]]
      next = warp->exit_out_of_step();
    if (!next->mapping_) {
      next->inherit_stack(*warp);
      next->relay->running = warp = next;
    } else if (next != warp) {
      warp->hand_over_to(*next);
    }
  }
}

// Returns the next warp to start on this stack, if there ever is one.
Warp* Warp::exit_out_of_step() {
  block_->break_step();
  if (timed && trace != trace_start && strands_.size() == 1) suspend(Pause::kReturned);
  end_chunk();
  Warp* next = successor();
  if (!next) return suspend(Pause::kExited), this;
  block_->note_exit(warp_index);
  if (next->mapping_) {
    release_stack();
    relay->running = next;
    void* abandoned;
    switch_stack(abandoned, next->stack_pointer);
  }
  return next;
}

void Warp::suspend(Pause pause) {
  block_->break_step();
  pause_ = pause;
  switch_stack(stack_pointer, block_->scheduler);
}

Warp* Warp::successor() const {
  Warp* next = timed || strands_.size() > 1 ? nullptr : block_->next_runnable(warp_index);
  return next && next->strands_.size() == 1 ? next : nullptr;
}

// It maps a stack if need be, so that the order of warps does not depend on what this thread ran before.
Warp* Warp::started_successor() {
  Warp* next = successor();
  try {
    if (next && !next->mapping_) next->take_stack();
  } catch (const std::bad_alloc&) {
    return nullptr;  // the scheduler tries again, and can report it
  }
  return next;
}

Pause Warp::run(Warp*& warp) {
  if (warp->has_returned()) return warp->stuck_ = warp->polling_ = false, warp->pause_ = Pause::kExited;
  if (!warp->mapping_) warp->take_stack();
  for (size_t polled = 0;;) {
    if (!warp->pick_strand(warp->current_)) {
      if (warp->hold_meetings(false)) continue;
      return Pause::kBlocked;
    }
    running_relay = warp->relay;
    running_relay->running = warp;
    switch_stack(warp->block_->scheduler, warp->stack_pointer);
    warp = static_cast<Warp*>(std::exchange(running_relay, nullptr)->running);
    if (auto pause = warp->react(polled)) return *pause;
  }
}

// Deals with a strand's pause, and says whether the whole warp pauses with it.
std::optional<Pause> Warp::react(size_t& polled) {
  stuck_ = polling_ = false;
  switch (pause_) {
    case Pause::kFork:
      fork();
      return {};
    case Pause::kBlocked:
      return {};
    case Pause::kExited:
      if (strands_.size() > 1) return retire_strand(), std::nullopt;
      if (!block_->wants_every_stack()) release_stack();
      return pause_;
    case Pause::kPolled:
    case Pause::kTired:
      // Lanes that others wait for may have exited meanwhile.
      hold_meetings(true);
      arrive_if_complete();
      pick_strand(current_ + 1);
      if (pause_ == Pause::kPolled && ++polled < strands_.size()) return {};
      polling_ = pause_ == Pause::kPolled && every_ready_strand(&Strand::idle);
      stuck_ = polling_ && every_ready_strand(&Strand::stuck);
      return pause_;
    case Pause::kReturned:
      release_stack();
      [[fallthrough]];
    case Pause::kChunkEnd:
      // A timed polling loop also pauses before each read. Many pauses mean that it has been left.
      strand().stuck &= !news && ++chunks_since_poll_ < kChunksInTrip;
      stuck_ = polling_ = strands_.size() == 1 && strand().stuck;
      return pause_;
    default:
      return pause_;
  }
}

bool Warp::every_ready_strand(bool Strand::* property) const {
  return std::ranges::all_of(
      strands_, [=](const Strand& each) { return each.*property || each.state != State::kReady; });
}

bool Warp::pick_strand(size_t first) {
  for (size_t step = 0; step < strands_.size(); ++step) {
    size_t index = first + step < strands_.size() ? first + step : first + step - strands_.size();
    if (strands_[index].state != State::kReady) continue;
    if (index != current_) switch_to(index);
    return true;
  }
  return false;
}

void Warp::switch_to(size_t index) {
  if (current_ != kNoStrand) {
    strand().observed = observed;
    strand().saved_stack.assign(static_cast<char*>(stack_pointer), stack_top_);
  }
  current_ = index;
  stack_pointer = stack_top_ - strand().saved_stack.size();
  std::ranges::copy(strand().saved_stack, static_cast<char*>(stack_pointer));
  owned = strand().lanes;
  observed = strand().observed;
}

// Returns whether the caller is the strand that keeps `mask`.
bool Warp::shed_others(uint32_t mask) {
  if (owned & live & ~mask) {
    forked_lanes_ = owned & ~mask;
    suspend(Pause::kFork);
  }
  return owned & mask;
}

void Warp::fork() {
  Strand others;
  others.lanes = forked_lanes_;
  others.saved_stack.assign(static_cast<char*>(stack_pointer), stack_top_);
  strand().lanes = owned &= ~forked_lanes_;
  strands_.push_back(std::move(others));
}

void Warp::retire_strand() {
  live &= ~strand().lanes;
  strands_.erase(strands_.begin() + current_);
  size_t next = current_ % strands_.size();
  current_ = kNoStrand;
  switch_to(next);
  hold_meetings(true);
  arrive_if_complete();
}

uint32_t Warp::meet(uint32_t mask, const Meeting& meeting, char* operands) {
  if (!(meeting.members & live & ~mask)) return mask;
  if (!shed_others(mask)) return 0;
  strand().state = State::kAtMeeting;
  strand().meeting = meeting;
  strand().operands.assign(operands, operands + meeting.rows * meeting.lane_bytes * kWarpSize);
  if (!hold_meeting(current_, true)) suspend(Pause::kBlocked);
  std::ranges::copy(strand().operands, operands);
  return strand().result;
}

bool Warp::hold_meeting(size_t index, bool complete_only) {
  const Meeting meeting = strands_[index].meeting;
  uint32_t present = strands_[index].lanes, wanted = meeting.members, party = 1u << index;
  for (uint32_t before = 0; before != party;) {
    before = party;
    for (size_t i = 0; i < strands_.size(); ++i) {
      const Strand& other = strands_[i];
      if (other.state != State::kAtMeeting || other.meeting.kind != meeting.kind) continue;
      if (other.lanes & wanted) present |= other.lanes, wanted |= other.meeting.members, party |= 1u << i;
    }
  }
  if (complete_only && (wanted & live & ~present)) return false;
  std::vector<char>& merged = strands_[index].operands;
  for (int i : Lanes{party & ~(1u << index)})
    for (int lane : Lanes{strands_[i].lanes})
      for (uint32_t row = 0; row < meeting.rows; ++row) {
        size_t at = (row * kWarpSize + lane) * meeting.lane_bytes;
        std::memcpy(&merged[at], &strands_[i].operands[at], meeting.lane_bytes);
      }
  for (int i : Lanes{party}) {
    strands_[i].operands = merged;
    strands_[i].result = present & live;
    strands_[i].state = State::kReady;
    strands_[i].stuck = false;
  }
  return true;
}

// Naming a lane that never comes is undefined, yet common, and hardware tends to carry on. So when no strand
// can run, the earliest instruction goes ahead with the lanes that it has.
bool Warp::hold_meetings(bool complete_only) {
  size_t earliest = kNoStrand;
  bool held = false;
  for (size_t i = 0; i < strands_.size(); ++i) {
    if (strands_[i].state != State::kAtMeeting) continue;
    held |= hold_meeting(i, true);
    if (earliest == kNoStrand || strands_[i].meeting.site < strands_[earliest].meeting.site) earliest = i;
  }
  return held || (!complete_only && earliest != kNoStrand && hold_meeting(earliest, false));
}

uint32_t Warp::barrier(uint32_t mask, uint32_t id, uint32_t threads, uint32_t votes, bool waits) {
  if (!shed_others(mask)) return 0;
  block_->break_step();
  end_chunk();
  strand().state = State::kAtBarrier;
  strand().stuck = false;
  arrival_ = {arrival_.lanes | mask, id, threads, arrival_.votes | (votes & mask), arrival_.waits || waits};
  arrive_if_complete();
  stuck_ = polling_ = false;
  if (strand().state == State::kReady) return block_->fall_in_step(), strand().result;
  if (Warp* next = started_successor()) {
    block_->note_blocked(warp_index);
    hand_over_to(*next);
  } else {
    suspend(Pause::kBlocked);
  }
  return strand().result;
}

void Warp::arrive_if_complete() {
  if (!arrival_.lanes || (live & ~arrival_.lanes)) return;
  auto arrival = std::exchange(arrival_, {});
  if (!arrival.waits) leave_barrier(0);
  block_->arrive(warp_index, arrival.id, arrival.threads, std::popcount(arrival.votes), arrival.waits);
}

void Warp::leave_barrier(uint32_t result) {
  for (Strand& strand : strands_) strand.state = State::kReady, strand.result = result;
}

void Warp::poll(uint32_t mask, uint32_t flags) {
  const bool idle = !std::exchange(news, 0);
  if (!idle) block_->note_news();
  const uint32_t trips = strand().fruitless_trips = idle ? strand().fruitless_trips + 1 : 1;
  strand().stuck = false;
  if (owned & live & ~mask) {
    // The lanes that could end the wait come before any other warp.
    if (flags & kOthersCanAct && !(flags & kMemoryless) && trips < kTripsBeforeFork) return;
    if ((flags & kOthersCanAct || trips >= kTripsBeforeNeedlessFork) && !shed_others(mask)) return;
  }
  // `run` counts the strands that have polled, so no wait for the turn may come between them.
  if (strands_.size() > 1) await_turn();
  strand().idle = idle;
  chunks_since_poll_ = 0;
  has_polled = true;
  strand().stuck = idle && flags & kMemoryless && !(owned & live & ~mask);
  suspend(Pause::kPolled);
}

void Warp::tire(uint32_t mask) {
  fuel = kFuel;
  strand().stuck = false;
  // A wait can see something new on every trip, so even that only puts the fork off.
  bool again = std::exchange(tired_lanes_, mask) == mask;
  if (mask && (!std::exchange(news, 0) || again) && !shed_others(mask)) return;
  suspend(Pause::kTired);
}

void Warp::give_way() {
  if (timed) return end_chunk();
  block_->break_step();
  Warp* next = started_successor();
  next ? hand_over_to(*next) : suspend(Pause::kTired);
}

void Warp::end_chunk() {
  if (!timed)
    trace = trace_start;
  else if (trace != trace_start)
    suspend(Pause::kChunkEnd);
}

void Warp::sleep(uint64_t ns) {
  block_->drop_followers();
  ns = std::min<uint64_t>(ns, 1'000'000);
  if (timed)
    sleep_ns += ns;
  else
    elapsed_ps += ns * 1000;
}

// Fast-forward has no cycles to count. Its steps grow, so that waiting for a far time takes few reads.
uint64_t Warp::read_time_ps(bool delaying) {
  block_->drop_followers();
  if (!timed)
    elapsed_ps += 25'000 + std::min<uint64_t>(elapsed_ps / 64, delaying ? 1'000'000'000'000 : 1'000'000);
  return grid_->launch.time_ps + elapsed_ps;
}

void Warp::fail(FaultKind kind, std::string_view message, int lane) {
  const uint32_t number = warp_index + warp_in_turn, thread = number * kWarpSize + lane;
  const uint32_t row = thread / block_size[0];
  const std::string who =
      lane < 0 ? "warp " + std::to_string(number)
               : "thread " + triple(thread % block_size[0], row % block_size[1], row / block_size[1]);
  block_->fail(kind, who + ": " + std::string(message));
  for (;;) suspend(Pause::kFailed);
}

void Warp::fail_access(FaultKind kind, const char* space, uint64_t address, uint32_t bytes, int lane) {
  char text[120];
  std::snprintf(text, sizeof text, "%s access of %u bytes at %s address 0x%lx",
                kind == FaultKind::kMisalignedAddress ? "misaligned" : "illegal", bytes, space, address);
  fail(kind, text, lane);
}

}  // namespace archsim
