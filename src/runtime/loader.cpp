#include "runtime/loader.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "runtime/places.hpp"
#include "runtime/sync.hpp"

using namespace kjit;
using namespace kjit::runtime;

namespace {

constexpr std::size_t kDefaultCapacity = 1024;

std::string_view text(const char* field) { return field == nullptr ? "" : field; }

target::Gpu gpu_named(std::string_view arch) {
  target::Gpu gpu{target::parse_arch(arch).front()};
  gpu.driver = gpu.arch.vendor() == Vendor::cuda ? aot::installed_driver() : 0;
  return gpu;
}

}  // namespace

kjit_loader::kjit_loader(const kjit_options& options)
    : resolver_(std::make_shared<Resolver>(options)),
      capacity_(options.max_modules == 0 ? kDefaultCapacity : options.max_modules) {}

kjit_loader::~kjit_loader() { resolver_->close(); }

ModuleRef kjit_loader::request(const kjit_request& request) {
  std::string_view arch = text(request.arch);
  const target::Gpu* gpu = arch.empty() ? current_gpu() : nullptr;
  if (arch.empty()) {
    arch = gpu != nullptr ? gpu->arch.name : resolver_->fallback_arch();
  }
  const std::string_view manifest = text(request.manifest);
  const std::string_view spec = text(request.spec);
  std::array<char, PATH_MAX> directory;
  const bool is_relative = !spec.empty() || (!manifest.empty() && manifest[0] != '/');
  if (is_relative && getcwd(directory.data(), directory.size()) == nullptr) {
    throw os_error("find", "the current directory");
  }
  const bool no_jit = (request.flags & KJIT_NO_JIT) != 0 || resolver_->forbids_jit();
  const bool background = (request.flags & KJIT_BACKGROUND) != 0;
  const std::array<std::string_view, 8> fields{text(request.name),
                                               text(request.params),
                                               manifest,
                                               spec,
                                               text(request.source),
                                               text(request.headers),
                                               is_relative ? directory.data() : "/",
                                               arch};

  // Declared before the lock, so that the modules in it are unloaded after that is free.
  Entries dropped;
  std::unique_lock lock(runtime::sync().quick);
  key_.assign(1, no_jit ? '1' : '0');
  for (const auto field : fields) {
    key_.append(field) += '\0';
  }
  if (const auto found = index_.find(key_); found != index_.end()) {
    const auto entry = found->second;
    if (entry->second->state != kjit_module::State::failed) {
      entries_.splice(entries_.begin(), entries_, entry);
      ModuleRef module = entry->second;
      // A foreground request for a pending background one moves it to the front of the queue.
      if (!background && std::exchange(module->is_background, false) &&
          module->state == kjit_module::State::pending) {
        module->forks = runtime::sync().forks;
        lock.unlock();
        resolver_->start(*module, false);
      }
      return module;
    }
    index_.erase(found);
    dropped.splice(dropped.end(), entries_, entry);
  }
  std::string key = key_;
  lock.unlock();

  if (arch.empty()) {
    std::string why;
    current_gpu(&why);
    throw Error(Fault::toolchain, "no GPU was found: " + why,
                "to look up without one, name an architecture or set KJIT_ARCH");
  }
  const auto field = [&](std::size_t i) { return std::string(fields[i]); };
  Request wanted{{field(0), fields[1].empty() ? "{}" : field(1)},
                 field(2),
                 field(3),
                 field(4),
                 field(5),
                 field(6),
                 gpu != nullptr ? *gpu : gpu_named(arch),
                 no_jit};
  if (wanted.query.name.empty() && !wanted.has_sources()) {
    throw Error(Fault::usage, "the request has no name, manifest, spec or source");
  }
  ModuleRef module(
      new kjit_module{std::move(wanted), resolver_, runtime::sync().forks, background});

  lock.lock();
  if (const auto found = index_.find(key); found != index_.end()) {
    // Another thread asked for the same meanwhile.
    ModuleRef theirs = found->second->second;
    lock.unlock();
    return theirs;
  }
  entries_.emplace_front(std::move(key), module);
  index_.emplace(entries_.front().first, entries_.begin());
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    dropped.splice(dropped.end(), entries_, std::prev(entries_.end()));
  }
  lock.unlock();
  resolver_->start(*module, background);
  return module;
}

void kjit_loader::forget() {
  Entries dropped;
  const std::scoped_lock lock(runtime::sync().quick);
  index_.clear();
  dropped.swap(entries_);
}
