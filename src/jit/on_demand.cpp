#include "jit/on_demand.hpp"

#include <fmt/format.h>

#include "cache/local/upkeep.hpp"
#include "plan/selection.hpp"
#include "target/choose.hpp"
#include "util/log.hpp"
#include "util/machine.hpp"
#include "util/path.hpp"
#include "util/quantity.hpp"

namespace kjit::jit {
namespace {

/// A planner without manifests or an output directory. It has its own copy of the environment,
/// which records the variables that are read.
struct JitPlan {
  JitPlan(const JitRequest& request, const JitSettings& settings)
      : environment(settings.environment),
        planner({{}, {request.wanted.gpu.arch}, {}, request.wanted.mode, settings.tools},
                cache::store_root(settings.cache.wanted), settings.cache, environment),
        selection(planner) {
    planner.stays_here = true;
  }

  Environment environment;
  plan::Planner planner;
  plan::Selection selection;
};

/// The variant to build for a GPU: for its own architecture, or else for the best one that the spec
/// supports and the GPU runs.
Variant variant_for(const JitRequest& request, JitPlan& plan) {
  const target::Gpu& gpu = request.wanted.gpu;
  plan::Planner& planner = plan.planner;
  const Spec& spec = request.pick->spec;
  std::vector<Variant> variants = plan.selection.expander.expand(spec, {gpu.arch}, false);
  if (variants.empty()) {
    throw Error(Fault::usage,
                fmt::format("{} is left out by its spec's 'exclude'", request.pick->name),
                "list it under 'variants' if it is wanted");
  }
  Archs others;
  if (!variants[0].skipped.empty() && has(spec.vendors, gpu.arch.vendor())) {
    for (const auto& name : planner.toolchains.of(gpu.arch.vendor(), spec.engine).toolchain.archs) {
      if (why_not(Arch{name}, gpu).empty() && !Arch{name}.is_ptx()) {
        others.push_back({name});
      }
    }
  }
  std::ranges::sort(others, std::greater(), target::merit);
  for (const auto& arch : others) {
    auto fitting = plan.selection.expander.expand(spec, {arch}, false);
    if (!fitting.empty() && fitting[0].skipped.empty() &&
        why_not(fitting[0].archs[0], gpu).empty()) {
      variants = std::move(fitting);
      break;
    }
  }
  if (!variants[0].skipped.empty()) {
    throw Error(Fault::failed,
                fmt::format("{} cannot be built: {}", variants[0].name, variants[0].skipped));
  }
  planner.toolchains.check(variants[0].archs, variants[0].engine);
  return std::move(variants[0]);
}

/// The other architectures that an earlier build for this GPU may have been made for.
Archs related_archs(const Arch& gpu) {
  const std::string processor = gpu.processor();
  if (gpu.vendor() == Vendor::rocm) {
    return {{processor}};
  }
  const std::string plain = processor.substr(0, processor.find_last_of("0123456789") + 1);
  return gpu.is_ptx() ? Archs{} : Archs{{plain + "a"}, {plain + "f"}, {plain}};
}

/// Writes a file into the cache, which evicts it like an entry. An intact file is only marked as
/// used.
void keep_file(const std::string& path, const Digest& content,
               const std::function<std::string()>& bytes, plan::Planner& planner,
               cache::Size& added) {
  if (Disk().digest(path) == content) {
    cache::touch_entry(path);
    return;
  }
  const std::string text = bytes();
  replace_file(path, text, cache::store_root(planner.store.places().writable) + "/tmp", true);
  added += {text.size(), 1};
}

/// Writes the product's payload to a file of its own, since no loader can read an entry. A library
/// finds the CUDA runtime in ../../lib, as in an AOT directory.
Answer deliver(const build::VariantState& state, const JitRequest& request, plan::Planner& planner,
               cache::Size& added) {
  const Variant& variant = *state.variant;
  const cache::Stored& product = *state.resolution.product;
  const Toolchain& toolchain = planner.toolchain_of(variant);
  const char* origin = state.compiled ? "compiled" : state.fetched ? "remote" : "cache";
  Answer answer{origin, "", describe(variant, planner.request.mode)};
  Artifact& artifact = answer.artifact;
  artifact.contents = product.entry.contents;
  artifact.toolkit_version = toolchain.version;
  artifact.host_cpu = host_cpu();
  if (const std::string reason = why_not(artifact, aot::this_host(request.wanted.gpu));
      !reason.empty()) {
    answer.error = Error(Fault::failed, variant.name + " cannot load here: " + reason);
    return answer;
  }
  planner.store.prepare_to_write();
  const std::string files = cache::store_root(planner.store.places().writable) + "/files/";
  answer.directory = files + "plain";
  for (const auto& library : artifact.contents.needs) {
    const std::string source =
        path::join(path::parent(toolchain.paths.resolve(toolchain.runtime)), library);
    if (const auto digest =
            library.starts_with("libcudart.so") ? planner.disk.digest(source) : std::nullopt) {
      answer.directory = files + digest->hex().substr(0, 16);
      const auto read = [&] { return planner.disk.read(source); };
      keep_file(answer.directory + "/lib/" + library, *digest, read, planner, added);
    }
  }
  artifact.path =
      artifact.contents.sha256.substr(0, 16) + artifact.path.substr(artifact.path.find('/'));
  const auto payload = [&] {
    auto bytes = cache::read_payload(product);
    if (!bytes) {
      throw Error(Fault::failed, product.path + " is damaged or gone", "", EBADMSG);
    }
    return std::move(*bytes);
  };
  keep_file(path::join(answer.directory, artifact.path), product.entry.payload, payload, planner,
            added);
  return answer;
}

/// The answer for a variant, or nothing where it has no product yet. A damaged entry is rejected,
/// so that the builder's next run makes it again.
std::optional<Answer> try_deliver(const build::VariantState& state, const JitRequest& request,
                                  plan::Planner& planner, build::Builder& builder) {
  if (state.failure) {
    const std::string what = fmt::format("{} ({}) failed: {:.2000}", state.variant->name,
                                         state.variant->archs[0].name, state.failure->reason);
    return Answer{.error = Error(Fault::failed, what), .log = state.failure->log};
  }
  if (!state.resolution.product) {
    return std::nullopt;
  }
  try {
    return deliver(state, request, planner, builder.added);
  } catch (const Error& error) {
    if (error.code() != EBADMSG) {
      throw;
    }
    builder.reject(std::string(state.resolution.product->path));
    return std::nullopt;
  }
}

void update_counts(const std::vector<Answer>& answers, plan::Planner& planner,
                   build::Builder& builder) {
  const auto is_miss = [](const Answer& one) { return one.origin == "compiled" || one.error; };
  const auto misses = static_cast<std::uint64_t>(std::ranges::count_if(answers, is_miss));
  builder.added += planner.store.added();
  const std::string& cache = planner.store.places().writable;
  const cache::Counts counts =
      cache::add_counts(cache, answers.size() - misses, misses, builder.added);
  if (builder.added.files == 0) {
    return;
  }
  const Strings& probes = planner.toolchains.entries();
  std::set<std::string> spared(probes.begin(), probes.end());
  for (const auto& answer : answers) {
    spared.insert(path::join(answer.directory, answer.artifact.path));
    for (const auto& library : answer.artifact.contents.needs) {
      spared.insert(answer.directory + "/lib/" + library);
    }
  }
  cache::keep_within(cache, counts, cache::cache_caps(planner.environment), std::move(spared));
}

std::optional<Answer> find_cached(JitRequest& request, const JitSettings& settings) {
  const auto has_entries = [](const std::string& cache) {
    return !cache.empty() && stamp_of_entry(cache::store_root(cache) + "/entries");
  };
  if (!has_entries(settings.cache.writable) && settings.options.remote.empty() &&
      std::ranges::none_of(settings.cache.layers, has_entries)) {
    return std::nullopt;
  }
  JitPlan plan(request, settings);
  plan::Planner& planner = plan.planner;
  std::vector<Variant> variants{variant_for(request, plan)};
  const Strings known = planner.toolchain_of(variants[0]).archs;
  for (const auto& arch : related_archs(request.wanted.gpu.arch)) {
    for (auto& variant : has(known, arch.name)
                             ? plan.selection.expander.expand(request.pick->spec, {arch}, false)
                             : std::vector<Variant>{}) {
      if (variant.skipped.empty() &&
          std::ranges::count(variants, variant.archs, &Variant::archs) == 0) {
        variants.push_back(std::move(variant));
      }
    }
  }
  Progress progress;
  build::Builder builder(planner, variants, settings.options, progress);
  // A build's library is made for shipping, so it may need another link to load from here.
  builder.leaves_to_others = [](const Variant& /*variant*/, const Step& step) {
    return step.kind != Step::Kind::link && step.kind != Step::Kind::generate;
  };
  builder.run();
  for (auto& state : builder.states) {
    state.compiled = false;
    if (auto answer = try_deliver(state, request, planner, builder)) {
      update_counts({*answer}, planner, builder);
      return answer;
    }
  }
  return std::nullopt;
}

std::vector<Answer> compile_together(const std::vector<JitRequest*>& requests,
                                     const JitSettings& settings) {
  constexpr int kMostTries = 8;
  JitPlan plan(*requests[0], settings);
  plan::Planner& planner = plan.planner;
  std::vector<Variant> variants;
  for (const JitRequest* request : requests) {
    variants.push_back(variant_for(*request, plan));
  }
  Progress progress;
  build::Builder builder(planner, variants, settings.options, progress);
  std::vector<Answer> answers;
  for (int tries = 0; answers.size() < requests.size(); ++tries) {
    if (tries == kMostTries) {
      throw Error(Fault::failed, requests[answers.size()]->pick->name + " keeps leaving the cache");
    }
    builder.run();
    for (std::size_t i = answers.size(); i == answers.size() && i < requests.size(); ++i) {
      if (auto answer = try_deliver(builder.states[i], *requests[i], planner, builder)) {
        answers.push_back(std::move(*answer));
      }
    }
  }
  update_counts(answers, planner, builder);
  return answers;
}

}  // namespace

build::BuildOptions on_demand_options(const Environment& environment) {
  build::BuildOptions options;
  options.keep_going = true;
  options.in_process = true;
  options.remote = environment.get("KJIT_REMOTE");
  if (const std::string& limit = environment.get("KJIT_TIME_LIMIT"); !limit.empty()) {
    options.time_limit = parse_duration(limit, "KJIT_TIME_LIMIT");
  }
  return options;
}

std::optional<Answer> look_up(JitRequest& request, aot::AotPath& directories,
                              const JitSettings& settings) {
  try {
    auto answer = request.find_prebuilt(directories);
    try {
      answer = answer ? answer : find_cached(request, settings);
    } catch (const Error& error) {
      // Only a toolchain can say which entry is meant, and this machine may need none.
      if (!request.wanted.no_jit || error.fault() != Fault::toolchain) {
        throw;
      }
      log::debug("{}", error.what());
    }
    if (!answer && request.wanted.no_jit) {
      throw request.refusal();
    }
    return answer;
  } catch (const Error& error) {
    return Answer{.error = error};
  }
}

std::vector<Answer> compile_on_demand(const std::vector<JitRequest*>& requests,
                                      const JitSettings& settings) {
  try {
    return compile_together(requests, settings);
  } catch (const Error& error) {
    if (requests.size() == 1 || error.fault() == Fault::interrupted) {
      return std::vector(requests.size(), Answer{.error = error});
    }
  }
  // One bad request must not fail the others.
  std::vector<Answer> answers;
  for (JitRequest* request : requests) {
    append(answers, compile_on_demand({request}, settings));
  }
  return answers;
}

Arch choose_gpu(const Strings& lists, const Environment& environment) {
  Archs archs = target::choose_archs(lists, environment, target::present_gpus);
  // "8.0+PTX" names one GPU.
  if (archs.size() == 2 && archs[0].processor() == archs[1].processor() &&
      archs[0].is_ptx() != archs[1].is_ptx()) {
    return archs[archs[0].is_ptx() ? 1 : 0];
  }
  // A variable may list all that builds are for, while the machine has one of them.
  if (const Archs present =
          archs.size() > 1 && lists.empty() ? target::in_order(target::present_gpus()) : Archs{};
      present.size() == 1) {
    return present[0];
  }
  if (archs.size() != 1) {
    const std::string names = join(target::names_of(archs), ", ");
    throw Error(Fault::usage, "a lookup is for one GPU, not for " + names, "name one with --arch");
  }
  return archs[0];
}

}  // namespace kjit::jit
