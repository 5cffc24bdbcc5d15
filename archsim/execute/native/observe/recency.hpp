// Goes back through what commands touched, keeping only the last touch of each sector from each side.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/gpu/line_run.hpp"
#include "execute/native/observe/line_table.hpp"

namespace archsim {

class Recency {
 public:
  explicit Recency(uint64_t most_lines) : room(most_lines) {}

  // Takes the runs of the command before all those so far. Returns what of them counts, also oldest first.
  std::vector<LineRun> add_earlier(std::span<const LineRun> runs);
  // Counts these runs as seen, at no cost in room. Returns how many of their valid sectors were not.
  uint64_t cover(std::span<const LineRun> runs);

  // The same for lines that were written whole on both sides. Its cost does not grow with their number.
  void fill(uint64_t first_line, uint64_t end_line);

  uint64_t room;  // how many more lines it takes

 private:
  static constexpr unsigned kPageLines = 256;

  bool is_filled(uint64_t line) const;

  LineTable<uint16_t, kPageLines> seen_;  // valid sectors, then dirty ones, for each side
  std::map<uint64_t, uint64_t> filled_;   // first lines, by the ends of runs that lie apart
};

}  // namespace archsim
