#include "build/admission.hpp"

#include <algorithm>

namespace kjit {

Admission::Grant Admission::admit(std::uint64_t bytes, unsigned wanted_threads,
                                  std::size_t queued) {
  bytes = std::clamp<std::uint64_t>(bytes, 1, std::max<std::uint64_t>(budget_, 1));
  const std::uint64_t room = (budget_ - std::min(bytes_, budget_)) / bytes;
  if (room == 0 && threads_ > 0) {
    return {};
  }
  const std::uint64_t share = (cores_ - std::min(threads_, cores_)) / (queued + 1);
  const auto threads = static_cast<unsigned>(
      std::max<std::uint64_t>(1, std::min({share, room, std::uint64_t{wanted_threads}})));
  bytes_ += bytes * threads;
  threads_ += threads;
  return {bytes * threads, threads};
}

void Admission::release(const Grant& grant) {
  bytes_ -= grant.bytes;
  threads_ -= grant.threads;
}

}  // namespace kjit
