#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "binary/resource_usage.hpp"

// The GPU code in a library, executable, object, static library, fatbin or offload bundle, or the
// file itself if it is a cubin or hsaco. All of these functions throw where the file is damaged.

namespace kjit::binary {

/// A cubin or hsaco.
struct Image {
  /// Tells the targets of one file apart; empty for a file that is itself an image.
  std::string target;
  std::string bytes;
};

using TargetFilter = std::function<bool(const std::string& target)>;

inline bool is_machine_code(const std::string& target) { return !target.starts_with("compute_"); }

struct ImageVisitor {
  /// Spares unpacking the others. It is not asked about a file that is itself an image.
  TargetFilter wants;
  /// The bytes last for the call. A target of compute_NN has the text of PTX.
  std::function<void(const std::string& target, std::string_view bytes)> take;
};

void visit_images(std::string_view bytes, const ImageVisitor& visitor);
/// Unpacked, and without PTX.
std::vector<Image> images_in(std::string_view bytes);

/// By architecture and symbol. Of a kernel that several units hold, the most costly copy.
std::vector<ResourceUsage> usage_in(std::string_view bytes,
                                    const TargetFilter& wants = is_machine_code);
std::vector<Kernel> library_kernels(std::string_view bytes);

}  // namespace kjit::binary
