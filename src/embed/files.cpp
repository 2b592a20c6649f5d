#include "embed/files.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "aot/host.hpp"
#include "binary/images.hpp"
#include "build/ownership.hpp"
#include "embed/source.hpp"
#include "inspect/resources.hpp"
#include "util/log.hpp"
#include "util/path.hpp"
#include "util/progress.hpp"
#include "util/quantity.hpp"

namespace kjit::embed {
namespace {

/// The default limit for inline data: a C compiler needs about ten bytes of memory for each byte of
/// a literal.
constexpr std::uint64_t kMaxInline = 16 * kMiB;

/// Collects the device images and the kernels of the selected binaries.
class Collector {
 public:
  Collector(inspect::Binaries& binaries, const EmbedOptions& options)
      : binaries_(binaries), options_(options) {}

  void add(const inspect::Binary& binary) {
    const std::string bytes = binaries_.bytes_of(binary);
    if (binary.artifact.path.ends_with(".ptx")) {
      std::vector<binary::ResourceUsage> all;
      for (const auto& kernel : binary.artifact.contents.kernels) {
        all.push_back({kernel});
      }
      return add_image(binary, bytes, all);
    }
    const auto take = [&](const std::string& target, std::string_view image) {
      auto all = binaries_.usage_of(binary, image);
      for (auto& usage : all) {
        usage.kernel.arch = target.empty() ? usage.kernel.arch : target;
      }
      add_image(binary, image, all);
    };
    // This throws a helpful error if the file is not a GPU binary.
    binaries_.usage_of(binary, bytes);
    binary::visit_images(bytes, {binary::is_machine_code, take});
  }

  Embedding finish(std::string prefix) {
    for (const auto& signature : options_.signatures) {
      if (!has(used_signatures_, signature)) {
        throw Error(Fault::usage,
                    fmt::format("--signature '{}' names no chosen CUDA or HIP kernel", signature),
                    "write it like 'scale(const float* x, int n)'");
      }
    }
    if (kernels_.empty()) {
      throw Error(Fault::failed, "there is no kernel to embed",
                  "choose variants whose output is 'device', or cubin and hsaco files");
    }
    Strings short_names;
    for (const auto& [variant, by_arch] : counts_) {
      if (std::ranges::all_of(by_arch, [](const auto& arch) { return arch.second == 1; })) {
        short_names.push_back(variant);
      }
    }
    return {std::move(prefix), std::move(images_),
            make_launchers(std::move(kernels_), short_names)};
  }

 private:
  void add_image(const inspect::Binary& binary, std::string_view image,
                 const std::vector<binary::ResourceUsage>& all) {
    auto parameters = binary::read_parameters(image);
    for (const auto& usage : all) {
      const binary::Kernel& kernel = usage.kernel;
      ++counts_[binary.artifact.name][kernel.arch];
      if (!options_.wants(kernel)) {
        continue;
      }
      const auto [place, is_new] = image_numbers_.try_emplace(hash(image), images_.size());
      if (is_new) {
        images_.emplace_back(image);
      }
      kernels_.push_back({place->second, binary.artifact.name, kernel,
                          signature_of(binary, kernel, parameters[kernel.symbol])});
    }
  }

  Signature signature_of(const inspect::Binary& binary, const binary::Kernel& kernel,
                         const binary::Parameters& parameters) {
    if (!kernel.launch.empty()) {
      return triton_signature(kernel);
    }
    Strings sizes;
    for (const auto& parameter : parameters) {
      sizes.push_back(std::to_string(parameter.size));
    }
    for (const auto& given : options_.signatures) {
      const std::string name(trim(given.substr(0, given.find('('))));
      if (name != kernel.symbol && name != kernel.name && name != binary.artifact.name) {
        continue;
      }
      add_once(used_signatures_, given);
      if (auto signature = declared_signature(given, parameters)) {
        return *signature;
      }
      throw Error(Fault::usage,
                  fmt::format("--signature '{}' does not fit {}, whose parameters have ({}) bytes",
                              given, kernel.name, join(sizes, ", ")));
    }
    std::string declaration;
    if (kernel.symbol.starts_with("_Z")) {
      declaration = binary::demangle(kernel.symbol);
    } else if (!sizes.empty()) {
      declaration = declaration_in_source(binary, kernel);
    }
    auto signature = declared_signature(declaration, parameters);
    if (!signature && !sizes.empty() && untyped_.insert(kernel.symbol).second) {
      log::warning(
          "the types of {0}'s parameters are not known, so its launcher takes them by size; pass "
          "--signature '{0}(...)'",
          kernel.symbol);
    }
    return signature.value_or(sized_signature(parameters));
  }

  /// Looks a kernel up in its preprocessed source, since an extern "C" symbol holds no types.
  std::string declaration_in_source(const inspect::Binary& binary, const binary::Kernel& kernel) {
    if (read_for_ != binary.file) {
      read_for_ = binary.file;
      sources_.clear();
      try {
        if (binaries_.is_current(binary)) {
          sources_ = binaries_.stage_of(binary, "preprocessed");
        }
      } catch (const Error& error) {
        if (error.fault() != Fault::usage) {
          throw;
        }
      }
    }
    for (const auto& source : sources_) {
      if (const auto found = find_declaration(source.text, kernel.symbol); !found.empty()) {
        return std::string(found);
      }
    }
    return {};
  }

  inspect::Binaries& binaries_;
  const EmbedOptions& options_;
  Strings images_;
  std::map<Digest, std::size_t> image_numbers_;
  std::vector<EmbeddedKernel> kernels_;
  /// How many kernels each variant has for each architecture.
  std::map<std::string, std::map<std::string, std::size_t>> counts_;
  Strings used_signatures_;
  std::set<std::string> untyped_;
  std::string read_for_;
  std::vector<inspect::StageText> sources_;
};

/// A file that would not change keeps its time, so that a build system leaves it alone.
void write_unless_same(const std::string& file, std::string_view bytes) {
  if (try_read_file(file) != bytes) {
    make_directories(path::parent(file));
    replace_file(file, bytes, path::parent(file));
  }
}

/// Throws if one of `files` exists and was not written by `kjit embed`, unless it is `named`, the
/// value of -o. `files` are the header, the source and perhaps the data file.
void require_own_files(const Strings& files, const std::string& named) {
  const auto is_marked = [](const std::string& file) {
    constexpr std::string_view kMark = "/* Written by kjit embed.";
    return try_read_file(file, kMark.size()) == kMark;
  };
  for (const auto& file : files) {
    const bool is_own = is_marked(file.ends_with(".bin") ? files[0] : file);
    if (file != named && !is_own && stamp_of_entry(file)) {
      throw build::in_the_way(file);
    }
  }
}

std::string format_report(const Embedding& embedding, const Strings& files, std::uint64_t bytes,
                          bool json) {
  if (!json) {
    return fmt::format("{} over {} of binaries in {}\n",
                       plural(embedding.launchers.size(), "launcher"), format_size(bytes),
                       join(files, ", "));
  }
  Strings rows;
  for (const auto& launcher : embedding.launchers) {
    Strings archs;
    for (const auto& one : launcher.kernels) {
      archs.push_back(one.kernel.arch);
    }
    rows.push_back(aot::dump_json({{"name", embedding.prefix + "_" + launcher.name},
                                   {"artifact", launcher.kernels[0].variant},
                                   {"kernel", launcher.kernels[0].kernel.name},
                                   {"archs", archs},
                                   {"prototype", prototype_of(launcher, embedding.prefix)}}));
  }
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"files\": {},\n  \"bytes\": {},\n  \"launchers\": {}\n}}\n",
      aot::dump_json(files), bytes, inspect::format_json_lines(rows));
}

}  // namespace

std::string write_embedding(inspect::Binaries& binaries, const EmbedOptions& options,
                            const std::string& out, bool json) {
  std::string stem = options.output.empty() ? path::join(out, "embed/kernels") : options.output;
  if (stem.ends_with('/') || Disk().is_directory(stem)) {
    stem = path::join(stem, options.prefix.empty() ? "kernels" : options.prefix);
  } else if (is_one_of(path::extension(stem), {".c", ".h"})) {
    stem.resize(stem.size() - 2);
  }
  const std::string prefix = options.prefix.empty() ? c_name(path::name(stem)) : options.prefix;
  if (!is_identifier(prefix) || lower(prefix) == "kjit") {
    throw Error(Fault::usage, fmt::format("the launchers' names cannot start with '{}'", prefix),
                "pass --prefix with a C identifier other than kjit");
  }
  if (path::name(stem).find_first_of("\"\\\n") != std::string::npos) {
    throw Error(Fault::usage, fmt::format("C cannot include a file named {}.h", path::name(stem)));
  }
  if (!is_one_of(options.data, {"", "inline", "file"})) {
    throw Error(Fault::usage, fmt::format("--data is inline or file, not '{}'", options.data));
  }

  Progress progress;
  progress.doing("reading the binaries");
  Collector collector(binaries, options);
  for (const auto& binary : binaries.select(options.targets)) {
    if (binary.file.empty()) {
      throw Error(Fault::failed, binary.artifact.path + " is not ready", "see `kjit status`");
    }
    if (!binary.artifact.path.empty() && aot::is_library(binary.artifact)) {
      log::info("{} is a library with launchers of its own, and is left out", binary.artifact.path);
    } else {
      collector.add(binary);
    }
  }
  const Embedding embedding = collector.finish(prefix);
  std::uint64_t bytes = 0;
  for (const auto& image : embedding.images) {
    bytes += image.size();
  }

  progress.doing("writing " + stem + ".c");
  const bool is_inline = options.data.empty() ? bytes <= kMaxInline : options.data == "inline";
  const SourceFile source = format_source(embedding, path::name(stem) + ".h", is_inline);
  Strings files{stem + ".h", stem + ".c"};
  if (!is_inline) {
    files.push_back(stem + ".c.bin");
  }
  require_own_files(files, options.output);
  write_unless_same(path::absolute(files[0]), format_header(embedding));
  if (!is_inline) {
    write_unless_same(path::absolute(files[2]), source.data);
  }
  write_unless_same(path::absolute(files[1]), source.text);
  return format_report(embedding, files, bytes, json);
}

}  // namespace kjit::embed
