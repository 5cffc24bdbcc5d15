// Passes over memory that the back end for a real GPU makes on the host.
#pragma once

#include <nanobind/nanobind.h>

namespace archsim {

void bind_comparing(nanobind::module_& module);

}  // namespace archsim
