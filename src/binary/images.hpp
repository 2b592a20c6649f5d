#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kjit {

/// A cubin or hsaco.
struct Image {
  /// Tells the targets of one file apart; empty for a file that is itself an image.
  std::string target;
  std::string bytes;
};

/// The GPU code in a library or object, unpacked, or the file itself if it is a cubin or hsaco.
/// PTX is left out. Throws where a container is damaged.
std::vector<Image> images_in(std::string_view bytes);

}  // namespace kjit
