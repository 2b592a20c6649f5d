// What cubins and AMD code objects say of their kernels.
#include "binary/kernels.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "binary/bytes.hpp"
#include "binary/metadata.hpp"
#include "binary/resource_usage.hpp"

namespace kjit::binary {
namespace {

/// Counts the instruction at `offset` if it is an STL or LDL, in the encoding of sm_70 and later.
void add_spill(std::string_view code, std::size_t offset, ResourceUsage& usage) {
  const auto operation = number_at<std::uint32_t>(code, offset) & 0x1ff;
  const auto width = number_at<std::uint32_t>(code, offset + 8) >> 9 & 7;
  const std::uint64_t bytes = width < 4 ? 1 + width / 2 : 4U << (width - 4);
  usage.kernel.spill_bytes += operation == 0x187 ? bytes : 0;
  usage.spill_load_bytes += operation == 0x183 ? bytes : 0;
}

/// ptxas marks its spills and refills since 12.6. Before that, all accesses through the stack
/// pointer R1 must stand for them.
void add_cubin_details(const Attributes& attributes, std::string_view code, int sm,
                       ResourceUsage& usage) {
  constexpr std::uint32_t kSpillOrRefill = 1;
  bool marks_spills = false;
  for (const auto& [kind, value] : attributes) {
    if (kind == Attribute::max_threads || kind == Attribute::reqntid) {
      usage.most_threads = word_at(value, 0) * word_at(value, 1) * word_at(value, 2);
    } else if (kind == Attribute::num_barriers) {
      usage.barriers = number_at<std::uint8_t>(value, 0);
    } else if (kind == Attribute::cuda_api_version) {
      marks_spills = marks_spills || word_at(value, 0) >= 126;
    } else if (kind == Attribute::annotations) {
      for (std::size_t i = 0; word_at(value, i) == kSpillOrRefill; i += 2) {
        add_spill(code, word_at(value, i + 1), usage);
        marks_spills = true;
      }
    }
  }
  if (usage.stack_bytes == 0 || (marks_spills && sm >= 70)) {
    return;
  }
  usage.spills_exact = false;
  usage.kernel.spill_bytes = usage.spill_load_bytes = sm < 70 ? usage.stack_bytes : 0;
  for (std::size_t at = 0; sm >= 70 && at + 16 <= code.size(); at += 16) {
    if (code[at + 3] == 1) {
      add_spill(code, at, usage);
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

std::vector<ResourceUsage> cubin_usage(const ElfFile& file) {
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
    by_symbol[{kind, word_at(value, 0)}] = word_at(value, 1);
  }
  const std::string arch = cubin_arch(file);
  std::vector<ResourceUsage> all;
  for (std::uint32_t i = 0; i < file.symbols.size(); ++i) {
    const auto& symbol = file.symbols[i];
    if (symbol.type != STT_FUNC || (symbol.other & kEntry) == 0 || symbol.section == SHN_UNDEF) {
      continue;
    }
    ResourceUsage& usage = all.emplace_back();
    usage.kernel.symbol = symbol.name;
    usage.kernel.arch = arch;
    usage.kernel.registers = by_symbol[{Attribute::regcount, i}];
    const auto shared = section(".nv.shared." + symbol.name)->size;
    const bool holds_reserve =
        sm_number(file) >= 90 && file.type != ET_REL && shared >= kReservedShared;
    usage.reserved_shared_bytes = holds_reserve ? kReservedShared : 0;
    usage.kernel.shared_bytes = shared - usage.reserved_shared_bytes;
    const auto stack = by_symbol[{Attribute::min_stack_size, i}];
    usage.dynamic_stack = stack == kUnknown;
    usage.stack_bytes =
        std::max(by_symbol[{Attribute::frame_size, i}], usage.dynamic_stack ? 0 : stack);
    const auto code = section(".text." + symbol.name)->bytes;
    usage.code_bytes = code.size();
    add_cubin_details(attributes_in(section(".nv.info." + symbol.name)->bytes), code,
                      sm_number(file), usage);
  }
  return all;
}

ResourceUsage hsaco_kernel(const nlohmann::json& kernel) {
  ResourceUsage usage;
  usage.kernel.symbol = kernel.at(".name");
  usage.kernel.registers = number_in(kernel, ".vgpr_count");
  usage.kernel.shared_bytes = number_in(kernel, ".group_segment_fixed_size");
  usage.agprs = number_in(kernel, ".agpr_count");
  usage.sgprs = number_in(kernel, ".sgpr_count");
  usage.vgpr_spills = number_in(kernel, ".vgpr_spill_count");
  usage.sgpr_spills = number_in(kernel, ".sgpr_spill_count");
  usage.kernel.spill_bytes = 4 * (usage.vgpr_spills + usage.sgpr_spills);
  usage.stack_bytes = number_in(kernel, ".private_segment_fixed_size");
  usage.dynamic_stack = kernel.value(".uses_dynamic_stack", nlohmann::json()) == true;
  usage.most_threads = number_in(kernel, ".max_flat_workgroup_size");
  usage.warp_size = number_in(kernel, ".wavefront_size") == 32 ? 32 : 64;
  usage.spans_two_units = number_in(kernel, ".workgroup_processor_mode") != 0;
  return usage;
}

/// The processor that the ELF header's flags name. It serves metadata without a target, which
/// assembly often has.
std::string hsaco_arch(const ElfFile& file) {
  static const std::map<std::uint32_t, std::string> kProcessors{
      {0x2c, "gfx900"},  {0x2f, "gfx906"},  {0x30, "gfx908"},  {0x3f, "gfx90a"},
      {0x40, "gfx940"},  {0x4b, "gfx941"},  {0x4c, "gfx942"},  {0x4f, "gfx950"},
      {0x36, "gfx1030"}, {0x41, "gfx1100"}, {0x46, "gfx1101"}, {0x47, "gfx1102"},
      {0x43, "gfx1150"}, {0x4a, "gfx1151"}, {0x48, "gfx1200"}, {0x4e, "gfx1201"}};
  const auto found = kProcessors.find(file.flags & 0xff);
  return found == kProcessors.end() ? "gfx" : found->second;
}

std::vector<ResourceUsage> hsaco_usage(const ElfFile& file) {
  std::vector<ResourceUsage> all;
  for (const auto& section : file.sections) {
    if (section.type == SHT_NOTE) {
      visit_hsaco_kernels(
          section.bytes, [&](const nlohmann::json& kernel, const std::string& target) {
            all.push_back(hsaco_kernel(kernel));
            all.back().kernel.arch = target.substr(std::min(target.find("gfx"), target.size()));
          });
    }
  }
  std::unordered_map<std::string_view, std::uint64_t> sizes;
  for (const auto& symbol : file.symbols.empty() ? file.dynamic_symbols : file.symbols) {
    sizes[symbol.name] = symbol.size;
  }
  for (auto& usage : all) {
    usage.code_bytes = sizes[usage.kernel.symbol];
    if (usage.kernel.arch.empty()) {
      usage.kernel.arch = hsaco_arch(file);
    }
  }
  return all;
}

}  // namespace

std::vector<ResourceUsage> read_usage(const ElfFile& file) {
  auto all = file.machine == EM_CUDA ? cubin_usage(file) : hsaco_usage(file);
  for (auto& usage : all) {
    usage.kernel.name = demangle(usage.kernel.symbol);
  }
  std::ranges::sort(all, {},
                    [](const ResourceUsage& usage) -> auto& { return usage.kernel.symbol; });
  return all;
}

std::vector<Kernel> read_kernels(const ElfFile& file) {
  return transformed(read_usage(file), &ResourceUsage::kernel);
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) {
    return symbol;
  }
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace kjit::binary
