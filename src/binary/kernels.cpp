// What cubins and AMD code objects say of their kernels.
#include "binary/kernels.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.hpp"
#include "binary/bytes.hpp"
#include "binary/figures.hpp"

namespace kjit {
namespace {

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

/// Each is a format, a kind, and two bytes that are the value or its length.
Attributes attributes_in(std::string_view info) {
  constexpr char kHasLength = 4;
  Attributes attributes;
  for (std::size_t at = 0; at + 4 <= info.size();) {
    const bool has_length = info[at] == kHasLength;
    const std::size_t length = has_length ? number_at<std::uint16_t>(info, at + 2) : 0;
    attributes.emplace_back(static_cast<Attribute>(info[at + 1]),
                            has_length ? info.substr(at + 4, length) : info.substr(at + 2, 2));
    at += 4 + length;
  }
  return attributes;
}

std::uint32_t word(std::string_view bytes, std::size_t index) {
  return number_at<std::uint32_t>(bytes, 4 * index);
}

/// Counts the instruction at `offset` if it is an STL or LDL, in the encoding of sm_70 and later.
void add_spill(std::string_view code, std::size_t offset, Figures& figures) {
  const auto operation = number_at<std::uint32_t>(code, offset) & 0x1ff;
  const auto width = number_at<std::uint32_t>(code, offset + 8) >> 9 & 7;
  const std::uint64_t bytes = width < 4 ? 1 + width / 2 : 4U << (width - 4);
  figures.kernel.spill_bytes += operation == 0x187 ? bytes : 0;
  figures.spill_load_bytes += operation == 0x183 ? bytes : 0;
}

/// ptxas marks its spills and refills since 12.6. Before that, all accesses through the stack
/// pointer R1 must stand for them.
void add_cubin_details(const Attributes& attributes, std::string_view code, int sm,
                       Figures& figures) {
  constexpr std::uint32_t kSpillOrRefill = 1;
  bool marks_spills = false;
  std::map<std::uint32_t, std::uint32_t> sizes;
  for (const auto& [kind, value] : attributes) {
    if (kind == Attribute::max_threads || kind == Attribute::reqntid) {
      figures.most_threads = word(value, 0) * word(value, 1) * word(value, 2);
    } else if (kind == Attribute::num_barriers) {
      figures.barriers = number_at<std::uint8_t>(value, 0);
    } else if (kind == Attribute::kparam_info || kind == Attribute::kparam_info_v2) {
      sizes[word(value, 1) & 0xffff] =
          kind == Attribute::kparam_info ? word(value, 2) >> 18 : word(value, 2) & 0xffff;
    } else if (kind == Attribute::cuda_api_version) {
      marks_spills = marks_spills || word(value, 0) >= 126;
    } else if (kind == Attribute::annotations) {
      for (std::size_t i = 0; word(value, i) == kSpillOrRefill; i += 2) {
        add_spill(code, word(value, i + 1), figures);
        marks_spills = true;
      }
    }
  }
  for (const auto& size : sizes) {
    figures.parameters.push_back({size.second});
  }
  if (figures.stack_bytes == 0 || (marks_spills && sm >= 70)) {
    return;
  }
  figures.spills_exact = false;
  figures.kernel.spill_bytes = figures.spill_load_bytes = sm < 70 ? figures.stack_bytes : 0;
  for (std::size_t at = 0; sm >= 70 && at + 16 <= code.size(); at += 16) {
    if (code[at + 3] == 1) {
      add_spill(code, at, figures);
    }
  }
}

int sm_number(const ElfFile& file) {
  return static_cast<int>(file.abi_version < 8 ? file.flags & 0xff : file.flags >> 8 & 0xff);
}

/// From ABI version 8 on, only the command line in a note tells sm_100f from sm_100.
std::string cubin_arch(const ElfFile& file) {
  const std::string arch = "sm_" + std::to_string(sm_number(file));
  const auto* note = file.section(".note.nv.tkinfo");
  if (note != nullptr && contains(note->bytes, arch + "f")) {
    return arch + "f";
  }
  const bool is_specific = (file.flags & (file.abi_version < 8 ? 0x800U : 0x8U)) != 0 ||
                           (note != nullptr && contains(note->bytes, arch + "a"));
  return is_specific ? arch + "a" : arch;
}

std::vector<Figures> cubin_figures(const ElfFile& file) {
  constexpr std::uint8_t kEntry = 0x10;
  constexpr std::uint32_t kUnknown = 0xffffffff;
  const ElfFile::Section absent;
  std::unordered_map<std::string_view, const ElfFile::Section*> sections;
  for (const auto& section : file.sections) {
    sections[section.name] = &section;
  }
  const auto section = [&](const std::string& name) {
    const auto found = sections.find(name);
    return found == sections.end() ? &absent : found->second;
  };
  std::map<std::pair<Attribute, std::uint32_t>, std::uint32_t> by_symbol;
  for (const auto& [kind, value] : attributes_in(section(".nv.info")->bytes)) {
    by_symbol[{kind, word(value, 0)}] = word(value, 1);
  }
  const std::string arch = cubin_arch(file);
  std::vector<Figures> all;
  for (std::uint32_t i = 0; i < file.symbols.size(); ++i) {
    const auto& symbol = file.symbols[i];
    if (symbol.type != STT_FUNC || (symbol.other & kEntry) == 0 || symbol.section == SHN_UNDEF) {
      continue;
    }
    Figures& figures = all.emplace_back();
    figures.kernel.symbol = symbol.name;
    figures.kernel.arch = arch;
    figures.kernel.registers = by_symbol[{Attribute::regcount, i}];
    const auto shared = section(".nv.shared." + symbol.name)->size;
    const bool holds_reserve =
        sm_number(file) >= 90 && file.type != ET_REL && shared >= kReservedShared;
    figures.reserved_shared_bytes = holds_reserve ? kReservedShared : 0;
    figures.kernel.shared_bytes = shared - figures.reserved_shared_bytes;
    const auto stack = by_symbol[{Attribute::min_stack_size, i}];
    figures.dynamic_stack = stack == kUnknown;
    figures.stack_bytes =
        std::max(by_symbol[{Attribute::frame_size, i}], figures.dynamic_stack ? 0 : stack);
    const auto code = section(".text." + symbol.name)->bytes;
    figures.code_bytes = code.size();
    add_cubin_details(attributes_in(section(".nv.info." + symbol.name)->bytes), code,
                      sm_number(file), figures);
  }
  return all;
}

/// Finds nesting that would overflow the stack of the library's recursive reader.
class DepthCheck : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(std::size_t size) override { return start_array(size); }
  bool end_object() override { return end_array(); }
  bool start_array(std::size_t /*size*/) override { return ++depth_ < 32; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
};

std::uint32_t number_in(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_number_unsigned() ? object[key].get<std::uint32_t>()
                                                                  : 0;
}

Figures hsaco_kernel(const nlohmann::json& kernel) {
  Figures figures;
  figures.kernel.symbol = kernel.at(".name");
  figures.kernel.registers = number_in(kernel, ".vgpr_count");
  figures.kernel.shared_bytes = number_in(kernel, ".group_segment_fixed_size");
  figures.agprs = number_in(kernel, ".agpr_count");
  figures.sgprs = number_in(kernel, ".sgpr_count");
  figures.vgpr_spills = number_in(kernel, ".vgpr_spill_count");
  figures.sgpr_spills = number_in(kernel, ".sgpr_spill_count");
  figures.kernel.spill_bytes = 4 * (figures.vgpr_spills + figures.sgpr_spills);
  figures.stack_bytes = number_in(kernel, ".private_segment_fixed_size");
  figures.dynamic_stack = kernel.value(".uses_dynamic_stack", nlohmann::json()) == true;
  figures.most_threads = number_in(kernel, ".max_flat_workgroup_size");
  figures.warp_size = number_in(kernel, ".wavefront_size") == 32 ? 32 : 64;
  figures.spans_two_units = number_in(kernel, ".workgroup_processor_mode") != 0;
  for (const auto& argument : kernel.value(".args", nlohmann::json::array())) {
    if (const std::string kind = argument.value(".value_kind", ""); !kind.starts_with("hidden_")) {
      figures.parameters.push_back({number_in(argument, ".size"), kind == "global_buffer"});
    }
  }
  return figures;
}

void add_hsaco_kernels(std::string_view metadata, std::vector<Figures>& all) {
  DepthCheck check;
  if (!nlohmann::json::sax_parse(metadata, &check, nlohmann::json::input_format_t::msgpack)) {
    throw Error(Fault::failed, "the code object's metadata is damaged");
  }
  try {
    const auto root = nlohmann::json::from_msgpack(metadata);
    const std::string target = root.value("amdhsa.target", "");
    for (const auto& kernel : root.at("amdhsa.kernels")) {
      all.push_back(hsaco_kernel(kernel));
      all.back().kernel.arch = target.substr(std::min(target.find("gfx"), target.size()));
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::failed,
                std::string("the code object's metadata is damaged: ") + error.what());
  }
}

/// For metadata without a target, as assembly often has: the processor by the header's flags.
std::string hsaco_arch(const ElfFile& file) {
  static const std::map<std::uint32_t, std::string> kProcessors{
      {0x2c, "gfx900"},  {0x2f, "gfx906"},  {0x30, "gfx908"},  {0x3f, "gfx90a"},
      {0x40, "gfx940"},  {0x4b, "gfx941"},  {0x4c, "gfx942"},  {0x4f, "gfx950"},
      {0x36, "gfx1030"}, {0x41, "gfx1100"}, {0x46, "gfx1101"}, {0x47, "gfx1102"},
      {0x43, "gfx1150"}, {0x4a, "gfx1151"}, {0x48, "gfx1200"}, {0x4e, "gfx1201"}};
  const auto found = kProcessors.find(file.flags & 0xff);
  return found == kProcessors.end() ? "gfx" : found->second;
}

std::vector<Figures> hsaco_figures(const ElfFile& file) {
  constexpr std::uint32_t kMetadataNote = 32;
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  std::vector<Figures> all;
  for (const auto& section : file.sections) {
    const auto notes = section.type == SHT_NOTE ? section.bytes : "";
    for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto note = number_at<Elf64_Nhdr>(notes, at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == kMetadataNote && at <= notes.size()) {
        add_hsaco_kernels(notes.substr(at, note.n_descsz), all);
      }
      at += padded(note.n_descsz);
    }
  }
  std::unordered_map<std::string_view, std::uint64_t> sizes;
  for (const auto& symbol : file.symbols.empty() ? file.dynamic_symbols : file.symbols) {
    sizes[symbol.name] = symbol.size;
  }
  for (auto& figures : all) {
    figures.code_bytes = sizes[figures.kernel.symbol];
    if (figures.kernel.arch.empty()) {
      figures.kernel.arch = hsaco_arch(file);
    }
  }
  return all;
}

}  // namespace

std::vector<Figures> read_figures(const ElfFile& file) {
  auto all = file.machine == EM_CUDA ? cubin_figures(file) : hsaco_figures(file);
  for (auto& figures : all) {
    figures.kernel.name = demangle(figures.kernel.symbol);
  }
  std::ranges::sort(all, {}, [](const Figures& figures) -> auto& { return figures.kernel.symbol; });
  return all;
}

std::vector<Kernel> read_kernels(const ElfFile& file) {
  std::vector<Kernel> kernels;
  for (auto& figures : read_figures(file)) {
    kernels.push_back(std::move(figures.kernel));
  }
  return kernels;
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) {
    return symbol;
  }
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace kjit
