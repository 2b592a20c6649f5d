#include "plan/limits.hpp"

#include <fmt/format.h>

namespace kjit::plan {

std::string broken_limits(const std::vector<binary::Kernel>& kernels, const Limits& limits) {
  constexpr std::size_t kMostNamed = 5;
  Strings broken;
  for (const auto& kernel : kernels) {
    for (const auto& [resource, value] : {std::pair{"registers", kernel.registers},
                                          {"spill_bytes", kernel.spill_bytes},
                                          {"shared_bytes", kernel.shared_bytes}}) {
      if (const auto limit = limits.find(resource);
          limit != limits.end() && value > limit->second) {
        broken.push_back(fmt::format("the kernel {:.250} ({}) has {} {}, above the limit of {}",
                                     kernel.name, kernel.arch, value, resource, limit->second));
      }
    }
  }
  if (const std::size_t count = broken.size(); count > kMostNamed) {
    broken.resize(kMostNamed);
    broken.push_back(fmt::format("and {} more", count - kMostNamed));
  }
  return join(broken, "; ");
}

}  // namespace kjit::plan
