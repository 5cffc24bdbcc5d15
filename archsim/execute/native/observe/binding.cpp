#include "execute/native/observe/binding.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <cstring>

#include "execute/native/observe/first_uses.hpp"
#include "execute/native/observe/meter.hpp"
#include "execute/native/observe/page_recorder.hpp"
#include "execute/native/observe/recency.hpp"
#include "execute/native/observe/recorder.hpp"

namespace nb = nanobind;

namespace archsim {
namespace {

template <class Item>
nb::bytes to_bytes(const std::vector<Item>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(Item));
}

template <class Item>
std::vector<Item> from_bytes(const nb::bytes& bytes) {
  std::vector<Item> items(bytes.size() / sizeof(Item));
  if (!items.empty()) std::memcpy(items.data(), bytes.data(), items.size() * sizeof(Item));
  return items;
}

constexpr auto to_runs = from_bytes<LineRun>;

}  // namespace

void bind_observers(nb::module_& module) {
  nb::class_<Observer>(module, "Observer");

  nb::class_<ReuseHistory>(module, "ReuseHistory").def(nb::init<>()).def("copied", &ReuseHistory::copied);

  nb::class_<Meter, Observer>(module, "Meter")
      .def(nb::init<>())
      .def("finish", [](Meter& meter, ReuseHistory& history, uint64_t slots, Capacity dirty,
                        const std::vector<Capacity>& capacities) {
        using Numbers = std::array<double, sizeof(Readings) / sizeof(double)>;
        const auto readings = std::bit_cast<Numbers>(meter.finish(history, slots, dirty));
        std::vector<double> numbers(readings.begin(), readings.end());
        for (Capacity capacity : capacities) numbers.push_back(meter.misses(capacity));
        return numbers;
      });

  nb::class_<Recorder, Observer>(module, "Recorder")
      .def(nb::init<uint64_t>())
      .def("runs",
           [](Recorder& recorder, uint64_t most_lines) { return to_bytes(recorder.runs(most_lines)); });

  nb::class_<PageRecorder, Observer>(module, "PageRecorder")
      .def(nb::init<Observer*>(), nb::arg().none(), nb::keep_alive<1, 2>())
      .def("trace", [](const PageRecorder& recorder) { return to_bytes(recorder.trace()); })
      .def("assume",
           [](PageRecorder& recorder, nb::bytes trace) { recorder.assume(from_bytes<PageTouch>(trace)); });

  nb::class_<FirstUses>(module, "FirstUses")
      .def(nb::init<>())
      .def("add", [](FirstUses& table, nb::bytes uses) { table.add(from_bytes<FirstUse>(uses), 0); })
      .def("forget", &FirstUses::forget)
      .def("knows_all", &FirstUses::knows_all)
      .def("within",
           [](FirstUses& table, const std::vector<std::pair<uint64_t, uint64_t>>& ranges) {
             return to_bytes(table.within(ranges));
           })
      .def_prop_ro("added", &FirstUses::added);

  nb::class_<FirstUseRecorder, Observer>(module, "FirstUseRecorder")
      .def(nb::init<FirstUses&, Observer*, uint64_t, std::pair<uint16_t, uint16_t>>(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());

  nb::class_<Recency>(module, "Recency")
      .def(nb::init<uint64_t>())
      .def("add_earlier",
           [](Recency& recency, nb::bytes runs) { return to_bytes(recency.add_earlier(to_runs(runs))); })
      .def("cover", [](Recency& recency, nb::bytes runs) { return recency.cover(to_runs(runs)); })
      .def("fill", &Recency::fill)
      .def_rw("room", &Recency::room);
}

}  // namespace archsim
