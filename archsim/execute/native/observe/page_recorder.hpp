// Records which pages of managed memory a launch touches, and in what order.
#pragma once

#include <optional>

#include "execute/native/observe/observer.hpp"

namespace archsim {

// What one phase of a launch did to one 2 MiB block. Checkpoints store these as they are, and
// runtime/pages.py reads them.
struct PageTouch {
  uint32_t block;        // from the start of managed memory
  uint32_t pages;        // a bit for each 64 KiB
  uint32_t written;      // of those
  uint32_t bytes;        // at most as many as the small pages hold
  uint16_t small_pages;  // how many of 4 KiB, each of which can raise a fault
  uint16_t phase;
};
static_assert(sizeof(PageTouch) == 20);

class PageRecorder final : public Observer {
 public:
  // `other` sees the launch too. It may be null.
  explicit PageRecorder(Observer* other);
  PageRecorder(const PageRecorder&) = delete;
  ~PageRecorder() override;

  Probe& add_probe(const Grid& grid) override;
  // In order of phase, then of address.
  std::vector<PageTouch> trace() const;
  // For a launch that is skipped, and whose trace is known.
  void assume(std::vector<PageTouch> trace) { assumed_ = std::move(trace); }

 private:
  class Pages;

  Observer* other_;
  std::vector<std::unique_ptr<Pages>> probes_;
  std::optional<std::vector<PageTouch>> assumed_;
};

}  // namespace archsim
