#include "compiler/stub.hpp"

#include <fmt/format.h>

#include <numeric>

#include "compiler/batch.hpp"
#include "util/path.hpp"

namespace kjit::compiler {
namespace {

std::string includes(const Unit& unit) {
  std::string text;
  for (std::size_t i = 0; i < unit.sources.size(); ++i) {
    if (i < unit.preambles.size()) {
      text += unit.preambles[i];
    }
    for (const auto& name : unit.apart) {
      text += fmt::format("#define {0} {0}_kjit{1}\n", name, i);
    }
    text += fmt::format("#include \"{}\"\n", unit.sources[i]);
    for (const auto& name : unit.apart) {
      text += fmt::format("#undef {}\n", name);
    }
  }
  // nvcc's module id is made from a unit's first external definition, which must be no marker.
  if (unit.product == Unit::Product::device_code && unit.dialect == Dialect::nvcc) {
    text += "extern \"C\" { int kjit_unit = 0; }\n";
  }
  return text;
}

std::string_view without_ampersand(std::string_view expression) {
  expression = trim(expression);
  return expression.substr(expression.starts_with('&') ? 1 : 0);
}

}  // namespace

std::string write_stub(const Unit& unit, const std::vector<Strings>& variants, Markers markers,
                       Workspace& workspace) {
  constexpr std::string_view kOnHost = "__attribute__((used)) static void* {}{} = (void*)&{};\n";
  // nvcc puts a kernel where it first meets its address, and meets the last namespace last.
  const std::string_view marker =
      markers == Markers::host ? kOnHost
      : unit.dialect == Dialect::nvcc
          ? "namespace kjit_markers {{ __global__ void {}{}(void** p) {{ *p = (void*)&{}; }} }}\n"
          : "extern \"C\" {{ __device__ void* {}{} = (void*)&{}; }}\n";
  std::string text = includes(unit);
  std::size_t number = 0;
  for (const auto& kernels : variants) {
    for (const auto& kernel : kernels) {
      text += fmt::format(fmt::runtime(marker), kMarker, number++, without_ampersand(kernel));
    }
  }
  for (const auto& kernel : unit.kernels) {
    text += fmt::format(kOnHost, kMarker, number++, without_ampersand(kernel));
  }
  std::string name = unit.language == Language::gpu ? "unit.cu"
                     : unit.language == Language::c ? "unit.c"
                                                    : "unit.cpp";
  workspace.write(name, text);
  return name;
}

std::string main_file(const Unit& unit, const std::vector<Strings>& variants, Markers markers,
                      Workspace& workspace) {
  const bool is_bare =
      unit.sources.size() == 1 && unit.kernels.empty() && variants[0].empty() && !unit.may_batch &&
      (unit.dialect != Dialect::nvcc ||
       (unit.line_info && unit.sources[0].ends_with(".cu") && path::is_plain(unit.sources[0])));
  return is_bare ? unit.sources[0] : write_stub(unit, variants, markers, workspace);
}

std::vector<std::size_t> markers_of(const std::vector<Strings>& variants, std::size_t variant) {
  std::size_t first = 0;
  for (std::size_t i = 0; i < variant; ++i) {
    first += variants[i].size();
  }
  std::vector<std::size_t> markers(variants[variant].size());
  std::iota(markers.begin(), markers.end(), first);
  return markers;
}

std::optional<Strings> evident_symbols(const std::vector<binary::Kernel>& kernels,
                                       const Strings& expressions) {
  Strings symbols;
  for (const auto& expression : expressions) {
    const auto is_meant = [&](const binary::Kernel& kernel) {
      const std::string name =
          replace_all(binary::demangle(kernel.symbol), "(anonymous namespace)", "");
      return own_name(std::string_view(name).substr(0, name.find('('))) == own_name(expression);
    };
    if (std::ranges::count_if(kernels, is_meant) != 1) {
      return std::nullopt;
    }
    symbols.push_back(std::ranges::find_if(kernels, is_meant)->symbol);
  }
  return symbols;
}

std::set<std::size_t> blamed_variants(const Unit& unit, const std::vector<Strings>& variants,
                                      std::string_view log) {
  std::vector<std::size_t> owners(
      static_cast<std::size_t>(std::ranges::count(includes(unit), '\n')) + 1, variants.size());
  for (std::size_t i = 0; i < variants.size(); ++i) {
    owners.insert(owners.end(), variants[i].size(), i);
  }
  std::set<std::size_t> blamed;
  bool in_error = false;
  for (const auto line : lines(log)) {
    in_error = contains(line, "error") || (in_error && !contains(line, "warning"));
    // "unit.cu(7)", "unit.cu:7:" or "at line 7 of unit.cu".
    const auto words = split(line.starts_with("unit.cu")     ? line.substr(7)
                             : line.ends_with(" of unit.cu") ? line_after(line, "at line")
                                                             : "",
                             "(): ");
    const auto number = words.empty() ? 0 : parse_number(words[0]).value_or(0);
    if (in_error && number < owners.size() && owners[number] < variants.size()) {
      blamed.insert(owners[number]);
    }
  }
  return blamed;
}

void name_kernels(std::vector<binary::Kernel>& kernels, const Strings& names,
                  const Strings& symbols) {
  std::vector<binary::Kernel> ordered;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto found = std::ranges::find(kernels, symbols[i], &binary::Kernel::symbol);
    if (found == kernels.end()) {
      throw Error(Fault::failed, fmt::format("'{}' is not a __global__ function", names[i]));
    }
    ordered.push_back(*found);
    ordered.back().name = names[i];
  }
  if (!names.empty()) {
    kernels = std::move(ordered);
  }
}

}  // namespace kjit::compiler
