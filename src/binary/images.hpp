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
  /// Selects the targets to unpack. It is not asked about a file that is itself an image.
  TargetFilter wants;
  /// Receives each image. The bytes are valid only during the call, and for a compute_NN target
  /// they are PTX text.
  std::function<void(const std::string& target, std::string_view bytes)> take;
};

void visit_images(std::string_view bytes, const ImageVisitor& visitor);
/// The file's machine code images, unpacked. PTX is left out.
std::vector<Image> images_in(std::string_view bytes);

/// The resource usage of each kernel, sorted by architecture and symbol. Of a kernel that several
/// units hold, it is the most costly copy's.
std::vector<ResourceUsage> usage_in(std::string_view bytes,
                                    const TargetFilter& wants = is_machine_code);
std::vector<Kernel> library_kernels(std::string_view bytes);

}  // namespace kjit::binary
