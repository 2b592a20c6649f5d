#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// The formats in which cubins and AMD code objects describe their kernels.

namespace kjit::binary {

/// The kinds in .nv.info, as nvdisasm names them after EIATTR_.
enum class Attribute : std::uint8_t {
  max_threads = 0x05,
  reqntid = 0x10,
  frame_size = 0x11,
  min_stack_size = 0x12,
  kparam_info = 0x17,
  regcount = 0x2f,
  cuda_api_version = 0x37,
  kparam_info_v2 = 0x45,
  num_barriers = 0x4c,
  annotations = 0x55,
};
using Attributes = std::vector<std::pair<Attribute, std::string_view>>;

/// The attributes in a .nv.info section, each with its value.
Attributes attributes_in(std::string_view info);
/// The 32-bit word of a value with that index; zero past the end.
std::uint32_t word_at(std::string_view value, std::size_t index);

using HsacoVisitor = std::function<void(const nlohmann::json& kernel, const std::string& target)>;
/// Calls `visit` for each kernel in an hsaco's note section. Throws where the metadata is damaged,
/// or lacks what `visit` asks of it.
void visit_hsaco_kernels(std::string_view notes, const HsacoVisitor& visit);
/// The unsigned number under `key`, or 0 where the object has none.
std::uint32_t number_in(const nlohmann::json& object, const char* key);

}  // namespace kjit::binary
