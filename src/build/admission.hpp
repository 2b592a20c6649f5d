#pragma once

#include <cstddef>
#include <cstdint>

namespace kjit {

/// Decides when a job may start, so that the expected memory of all running jobs fits a budget.
/// A job that exceeds the budget by itself runs alone.
class Admission {
 public:
  /// What a running job holds.
  struct Grant {
    std::uint64_t bytes = 0;
    /// 0 where the job must wait.
    unsigned threads = 0;
  };

  Admission(std::uint64_t budget, unsigned cores) : budget_(budget), cores_(cores) {}

  /// `bytes` is for one thread. The job gets up to `wanted_threads`, of those that the `queued`
  /// jobs after it leave idle.
  Grant admit(std::uint64_t bytes, unsigned wanted_threads, std::size_t queued);
  void release(const Grant& grant);

 private:
  std::uint64_t budget_;
  unsigned cores_;
  std::uint64_t bytes_ = 0;
  unsigned threads_ = 0;
};

}  // namespace kjit
