#include "compiler/rtc/library.hpp"

#include <fmt/format.h>
#include <link.h>

#include "compiler/rtc/watch.hpp"
#include "util/error.hpp"
#include "util/path.hpp"
#include "util/process.hpp"

namespace kjit::compiler {
namespace {

/// The paths of this process's shared libraries, each with its load address.
std::map<std::string, std::uint64_t> loaded_libraries() {
  std::map<std::string, std::uint64_t> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* into) {
        if (info->dlpi_name[0] == '/') {
          (*static_cast<decltype(libraries)*>(into))[info->dlpi_name] = info->dlpi_addr;
        }
        return 0;
      },
      &libraries);
  return libraries;
}

/// Both libraries open their companions by name, which the loader of a pip or conda layout would
/// not find, or would find in another toolkit.
void load_companions(const std::string& directory) {
  for (const auto& name : list_directory(directory)) {
    if (name.starts_with("libnvrtc-builtins.so.") || name.starts_with("libamd_comgr.so") ||
        name.starts_with("libhiprtc-builtins.so")) {
      const Library companion(path::join(directory, name), RTLD_LAZY | RTLD_NODELETE);
    }
  }
}

/// The targets of hipRTC. It has no list of them, but comgr, which compiles for it, does.
Strings comgr_targets(const Strings& libraries) {
  Strings archs;
  for (const auto& library : libraries) {
    const Library comgr = contains(library, "libamd_comgr") ? Library(library) : Library();
    const auto name_of = comgr.find<int(std::size_t, const char**)>("amd_comgr_get_isa_name");
    const char* name = nullptr;
    for (std::size_t i = 0; name_of != nullptr && name_of(i, &name) == 0; ++i) {
      add_once(archs, std::string(line_after(name, "amdhsa--")));
    }
  }
  return archs;
}

}  // namespace

bool RtcLibrary::offers(const std::string& function) const {
  return library_.find(prefix_ + function) != nullptr;
}

template <class... Arguments>
int RtcLibrary::call(const std::string& function, Arguments... arguments) const {
  const auto address = library_.find<int(Arguments...)>(prefix_ + function);
  if (address == nullptr) {
    throw Error(Fault::toolchain, fmt::format("it has no function {}{}", prefix_, function));
  }
  return address(arguments...);
}

RtcLibrary::RtcLibrary(Vendor vendor, const std::string& path)
    : is_nvrtc_(vendor == Vendor::cuda), prefix_(is_nvrtc_ ? "nvrtc" : "hiprtc") {
  loaded_before_ = loaded_libraries();
  library_ = Library(path, RTLD_NOW);
  if (!library_) {
    throw Error(Fault::toolchain, Library::last_error());
  }
  if (!offers("CompileProgram")) {
    throw Error(Fault::toolchain, fmt::format("it has no function {}CompileProgram", prefix_));
  }
  load_companions(path::parent(real_path(path)));
  layout_ = hash_value(loaded_libraries());
  if (is_nvrtc_) {
    watch_library(library_.handle());
  }
  if (offers("SetPCHHeapSize")) {
    call("SetPCHHeapSize", kHeaderHeapBytes);
  }
}

std::string RtcLibrary::text_of(void* program, const std::string& what) const {
  std::size_t size = 0;
  call("Get" + what + "Size", program, &size);
  std::string text(size, '\0');
  if (size > 0) {
    call("Get" + what, program, text.data());
  }
  if (what == "PTX" || what == "ProgramLog") {
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return text;
}

void RtcLibrary::describe(RtcResult& result) const {
  for (const auto& library : loaded_libraries()) {
    if (!loaded_before_.contains(library.first)) {
      result.libraries.push_back(library.first);
    }
  }
  if (!is_nvrtc_) {
    result.archs = comgr_targets(result.libraries);
    return;
  }
  int major = 0;
  int minor = 0;
  int count = 0;
  call("Version", &major, &minor);
  result.version = fmt::format("{}.{}", major, minor);
  call("GetNumSupportedArchs", &count);
  std::vector<int> numbers(static_cast<std::size_t>(count));
  call("GetSupportedArchs", numbers.data());
  for (const int number : numbers) {
    // The list leaves out the `a` targets, which began with sm_90, and the `f` ones of CUDA 12.9.
    const bool has_family = number >= 100 && std::pair(major, minor) >= std::pair(12, 9);
    for (const char* suffix : {"", number >= 90 ? "a" : "", has_family ? "f" : ""}) {
      add_once(result.archs, fmt::format("sm_{}{}", number, suffix));
      add_once(result.archs, fmt::format("compute_{}{}", number, suffix));
    }
  }
}

RtcResult RtcLibrary::compile(const RtcJob& job) const {
  RtcResult result;
  void* program = nullptr;
  const char* const* none = nullptr;
  int status = call("CreateProgram", &program, job.source.c_str(), job.name.c_str(), 0, none, none);
  for (const auto& expression : job.expressions) {
    status = status != 0 ? status : call("AddNameExpression", program, expression.c_str());
  }
  const auto options = c_strings(job.options);
  if (status == 0) {
    status = call("CompileProgram", program, static_cast<int>(job.options.size()), options.data());
    result.log = text_of(program, "ProgramLog");
  }
  result.compiled = status == 0;
  if (!result.compiled && !contains(result.log, "error")) {
    result.log += fmt::format("error: {} gave status {}\n", prefix_, status);
  }
  if (result.compiled) {
    result.code = text_of(program, !is_nvrtc_ ? "Code" : job.wants_ptx ? "PTX" : "CUBIN");
    for (const auto& expression : job.expressions) {
      const char* symbol = nullptr;
      call("GetLoweredName", program, expression.c_str(), &symbol);
      result.symbols.emplace_back(symbol == nullptr ? "" : symbol);
    }
  }
  take_watched(result);
  result.made_header = offers("GetPCHCreateStatus") && call("GetPCHCreateStatus", program) == 0;
  if (job.is_probe) {
    describe(result);
  }
  return result;
}

}  // namespace kjit::compiler
