#include "binary/kernels.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <cstring>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "binary/bytes.hpp"

namespace kjit {
namespace {

/// .nv.info is a run of attributes: format, kind, and two bytes that are the value or its length.
std::map<std::uint32_t, std::uint32_t> registers_by_symbol(std::string_view info) {
  constexpr char kHasLength = 4;
  constexpr char kRegisterCount = 0x2f;
  std::map<std::uint32_t, std::uint32_t> registers;
  for (std::size_t at = 0; at + 4 <= info.size(); at += 4) {
    if (info[at] != kHasLength) {
      continue;
    }
    if (info[at + 1] == kRegisterCount) {
      registers[number_at<std::uint32_t>(info, at + 4)] = number_at<std::uint32_t>(info, at + 8);
    }
    at += number_at<std::uint16_t>(info, at + 2);
  }
  return registers;
}

std::vector<Kernel> cubin_kernels(const ElfFile& file) {
  constexpr std::uint8_t kEntry = 0x10;
  const auto* info = file.section(".nv.info");
  auto registers = registers_by_symbol(info == nullptr ? "" : info->bytes);
  std::vector<Kernel> kernels;
  for (std::uint32_t i = 0; i < file.symbols.size(); ++i) {
    const auto& symbol = file.symbols[i];
    if (symbol.type == STT_FUNC && (symbol.other & kEntry) != 0 && symbol.section != SHN_UNDEF) {
      const auto* shared = file.section(".nv.shared." + symbol.name);
      kernels.push_back(
          {{}, symbol.name, {}, registers[i], 0, shared == nullptr ? 0 : shared->size});
    }
  }
  return kernels;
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

void add_hsaco_kernels(std::string_view metadata, std::vector<Kernel>& kernels) {
  DepthCheck check;
  if (!nlohmann::json::sax_parse(metadata, &check, nlohmann::json::input_format_t::msgpack)) {
    throw Error(Fault::failed, "the code object's metadata is damaged");
  }
  try {
    const auto root = nlohmann::json::from_msgpack(metadata);
    for (const auto& kernel : root.at("amdhsa.kernels")) {
      const auto number = [&](const char* key) {
        return kernel.contains(key) && kernel[key].is_number_unsigned()
                   ? kernel[key].get<std::uint64_t>()
                   : 0;
      };
      kernels.push_back({{},
                         kernel.at(".name"),
                         {},
                         number(".vgpr_count"),
                         4 * (number(".vgpr_spill_count") + number(".sgpr_spill_count")),
                         number(".group_segment_fixed_size")});
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::failed,
                std::string("the code object's metadata is damaged: ") + error.what());
  }
}

std::vector<Kernel> hsaco_kernels(const ElfFile& file) {
  constexpr std::uint32_t kMetadataNote = 32;
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  std::vector<Kernel> kernels;
  for (const auto& section : file.sections) {
    const auto notes = section.type == SHT_NOTE ? section.bytes : "";
    for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto note = number_at<Elf64_Nhdr>(notes, at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == kMetadataNote && at <= notes.size()) {
        add_hsaco_kernels(notes.substr(at, note.n_descsz), kernels);
      }
      at += padded(note.n_descsz);
    }
  }
  return kernels;
}

}  // namespace

std::vector<Kernel> read_kernels(const ElfFile& file) {
  auto kernels = file.machine == EM_CUDA ? cubin_kernels(file) : hsaco_kernels(file);
  for (auto& kernel : kernels) {
    kernel.name = demangle(kernel.symbol);
  }
  std::ranges::sort(kernels, {}, &Kernel::symbol);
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
