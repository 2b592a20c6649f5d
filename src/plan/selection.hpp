#pragma once

#include <functional>
#include <set>

#include "plan/planner.hpp"
#include "spec/expand.hpp"

namespace kjit::plan {

/// The specs of a planner's request, and the variants that it selects.
class Selection {
 public:
  /// Throws for a wrong manifest, an unknown architecture or a missing toolchain.
  explicit Selection(Planner& planner);

  /// Takes variants out, by their paths in the AOT directory, as --only does. The path of a skipped
  /// variant is empty. Pointers to the others become invalid.
  void leave_out(const std::function<bool(const std::string&)>& is_left_out);
  /// Whether the request would select this file, had it not been left out.
  [[nodiscard]] bool leaves_out(const std::string& path) const { return left_out_.contains(path); }
  /// Whether the manifest is one of the request's, and has no spec of that name.
  [[nodiscard]] bool has_lost(const std::string& manifest, const std::string& spec) const;

  std::vector<Spec> specs;
  spec::Expander expander;
  std::vector<Variant> variants;
  /// The build is one shard, so its output directory has to hold only `variants`.
  bool is_shard = false;

 private:
  Mode mode_;
  std::set<std::string> left_out_;
};

}  // namespace kjit::plan
