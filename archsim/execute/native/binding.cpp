#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <utility>

#include "execute/native/comparing.hpp"
#include "execute/native/observe/binding.hpp"
#include "execute/native/pager.hpp"
#include "execute/native/performer.hpp"
#include "execute/native/services/registry.hpp"
#include "execute/native/traced_run.hpp"

namespace nb = nanobind;
using namespace archsim;

namespace {

using Dim3 = std::array<uint32_t, 3>;

template <class Run>
void construct(Run* run, Device& device, const CompiledKernel& kernel, Dim3 grid, Dim3 block,
               nb::bytes parameters, uint32_t dynamic_shared_bytes, uint64_t workspace, uint64_t time_ps) {
  new (run)
      Run(device, kernel,
          {grid, block, {parameters.c_str(), parameters.size()}, dynamic_shared_bytes, workspace, time_ps});
}

void construct_performer(
    Performer* performer, std::string name, uintptr_t hook, bool is_warp_wide, std::vector<int64_t> state,
    const std::vector<std::tuple<int, int, uint32_t, uint32_t, uint32_t, bool>>& described,
    std::array<uint32_t, 4> words, std::vector<uint32_t> counters, uint32_t first_tally) {
  std::vector<Performer::Part> parts;
  for (const auto& [role, element, count, first_register, word, is_array] : described)
    parts.push_back({role, element, count, first_register, word, is_array});
  new (performer) Performer({name, hook, is_warp_wide, state, parts, words[0], words[1], words[2], words[3],
                             counters, first_tally});
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

}  // namespace

NB_MODULE(_host, module) {
  nb::set_leak_warnings(false);
  module.def("services", [] { return services(); });
  module.def("context_offsets", [] {
#define ARCHSIM_OFFSET(field) {#field, offsetof(Context, field)},
    return std::map<std::string, size_t>{ARCHSIM_CONTEXT_FIELDS(ARCHSIM_OFFSET)};
  });
  module.def("install_fault_handler", &install_fault_handler);
  module.def("set_pager", &set_pager);
  bind_observers(module);
  bind_comparing(module);

  nb::class_<Device>(module, "Device")
      .def(nb::init<uintptr_t, uint32_t, double, unsigned>())
      .def("set_heap", [](Device& device, uint64_t address, uint64_t bytes,
                          const Heap::Blocks& blocks) { device.heap.reset(address, bytes, blocks); })
      .def("heap_blocks", [](const Device& device) { return device.heap.blocks(); })
      .def("take_output", [](Device& device) { return to_bytes(std::exchange(device.output, {})); });

  nb::class_<Performer>(module, "Performer")
      .def("__init__", &construct_performer)
      .def("repeat_failure", &Performer::repeat_failure)
      .def_prop_ro("address", [](Performer& self) { return reinterpret_cast<uintptr_t>(&self); });

  nb::class_<CompiledKernel>(module, "CompiledKernel")
      .def(nb::init<>())
      .def(nb::init<const CompiledKernel&>())
      .def_rw("entry", &CompiledKernel::entry)
      .def_rw("segments", &CompiledKernel::segments)
      .def_rw("segment_words", &CompiledKernel::segment_words)
      .def_rw("shared_bytes", &CompiledKernel::shared_bytes)
      .def_rw("local_bytes", &CompiledKernel::local_bytes)
      .def_rw("stack_bytes", &CompiledKernel::stack_bytes)
      .def_rw("frame_bytes", &CompiledKernel::frame_bytes)
      .def_rw("runs_whole_blocks", &CompiledKernel::runs_whole_blocks)
      .def_rw("blocks_can_wait", &CompiledKernel::blocks_can_wait)
      .def_rw("parallel", &CompiledKernel::parallel)
      .def_rw("defers_atomics", &CompiledKernel::defers_atomics)
      .def_rw("symbols", &CompiledKernel::symbols);

  nb::class_<NativeRun>(module, "NativeRun")
      .def("__init__", &construct<NativeRun>, nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def(
          "resume", [](NativeRun& run) { return int(run.resume()); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("observe", &NativeRun::observe, nb::keep_alive<1, 2>())
      .def("describe_wait", &NativeRun::describe_wait)
      .def_prop_ro("stuck", &NativeRun::stuck)
      .def_prop_ro("blocks_done", &NativeRun::blocks_done)
      .def_prop_ro("segment_counts", &NativeRun::segment_counts)
      .def_prop_ro("elapsed_ps", &NativeRun::elapsed_ps)
      .def_prop_ro("fault_kind", [](const NativeRun& run) { return uint32_t(run.grid().fault_kind()); })
      .def_prop_ro("fault_message",
                   [](const NativeRun& run) { return to_bytes(run.grid().fault_message()); });

  nb::class_<TracedRun, NativeRun>(module, "TracedRun")
      .def("__init__", &construct<TracedRun>, nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("hand_over", &TracedRun::hand_over)
      .def_prop_ro("source", [](TracedRun& run) {
        return nb::capsule(static_cast<WarpSource*>(&run), kWarpSourceCapsule);
      });
}
