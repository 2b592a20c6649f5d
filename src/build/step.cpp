#include "build/step.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <csignal>

#include "base/channel.hpp"
#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/secrets.hpp"
#include "binary/images.hpp"
#include "toolchain/huge_pages.hpp"
#include "toolchain/observed_reads.hpp"
#include "toolchain/real_paths.hpp"

namespace kjit {
namespace {

using Ending = Outcome::Ending;

constexpr const char* kDisturbed = "it does not run the same while kjit observes it";

/// Waits out the clock's tick, so that a file saved just before the build is older than the step.
std::int64_t start_time(const Order& order) {
  for (int tries = 0; tries < 50 && file_clock_ns() <= order.planned_ns; ++tries) {
    poll(nullptr, 0, 1);
  }
  return file_clock_ns() - order.clock_lag_ns;
}

/// A launcher may leave a server behind, NVRTC's precompiled headers rely on its addresses, and
/// Triton's short-lived forks lose more than they gain.
Variables environment_for(const Order& order) {
  const Action& action = order.action;
  const bool is_helped = action.kind == Action::Kind::compile && !action.plain &&
                         action.engine == Engine::driver && order.launcher.empty();
  Variables variables = is_helped ? with_huge_pages(order.environment) : order.environment;
  // A ccache under a compiler's name would answer from its own files, and hide the inputs.
  if (order.launcher.empty() && !makes_text(action)) {
    variables["CCACHE_DISABLE"] = "1";
  }
  return variables;
}

/// A library may hold anybody's GPU code, and is no worse for one that kjit cannot read.
std::vector<Kernel> kernels_or_warning(std::string_view library, std::string& log) {
  try {
    return library_kernels(library);
  } catch (const Error& error) {
    log += fmt::format("its kernels are not listed, nor held to any limits: {}\n", error.what());
    return {};
  }
}

/// While it lives, the signal that ends a crashing step is sent to the build.
class LastWord {
 public:
  explicit LastWord(Channel& channel) {
    listener = &channel;
    struct sigaction action{};
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    action.sa_handler = [](int number) {
      // So short a message allocates nothing.
      const auto byte = static_cast<char>(number);
      std::ignore = listener != nullptr && listener->send({&byte, 1});
      std::ignore = std::raise(number);
    };
    for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGXCPU}) {
      sigaction(number, &action, nullptr);
    }
  }
  LastWord(const LastWord&) = delete;
  LastWord& operator=(const LastWord&) = delete;
  ~LastWord() { listener = nullptr; }

 private:
  static inline Channel* listener = nullptr;
};

}  // namespace

int serve_edge(const std::string& edge, const Environment& environment) {
  auto channel = Channel::connect(environment.get(kChannelVariable));
  if (!channel || !channel->send(edge)) {
    throw Error(Fault::usage, "a step runs only within a build", "use `kjit build`");
  }
  const LastWord last_word(*channel);
  while (const auto message = channel->receive()) {
    const auto order = message->size() == 1 ? std::nullopt : wire::decode<Order>(*message);
    if (!order) {
      return *message == kExitWell ? 0 : 1;
    }
    Report report;
    try {
      report = Step(*order, channel->descriptor()).run();
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        throw;
      }
      report.fatal = error.what();
      report.fault = error.fault();
    } catch (const std::bad_alloc&) {
      report.outcomes.assign(order->action.goals.size(),
                             {Ending::out_of_memory, "its step could not allocate memory"});
    } catch (const std::exception& error) {
      report.outcomes.assign(order->action.goals.size(),
                             {Ending::died, fmt::format("its step crashed: {}", error.what())});
    }
    channel->send(wire::encode(report));
  }
  return 1;
}

Contents contents_of(std::string_view bytes, bool is_library) {
  Contents contents{sha256(bytes), bytes.size()};
  if (is_library) {
    const ElfFile file = parse_elf(bytes);
    contents.glibc = least_glibc(file);
    contents.needs = file.needed;
  }
  return contents;
}

Step::Step(const Order& order, int lifeline)
    : order_(order),
      action_(order.action),
      backend_(backend_for(action_.vendor, action_.engine)),
      store_(order.cache, disk_),
      workspace_({order.scratch_base, environment_for(order), order.time_limit, lifeline,
                  order.launcher, store_root(order.cache.writable), order.observes}),
      locks_(order.impatient ? workspace_.path("locks") : store_.lock_file()),
      start_ns_(start_time(order)),
      recorder_(action_.roots, action_.known, order.suspects, start_ns_, order.moment),
      unit_(action_.unit),
      toolchain_(order.toolchain) {
  if (unit_.line_info) {
    use_real_paths(unit_, toolchain_, action_.roots);
  }
  report_.outcomes.resize(action_.goals.size());
  workspace_.threads = order.threads;
}

Step::Indices Step::claim() {
  Indices open;
  for (std::size_t i = 0; i < action_.goals.size(); ++i) {
    const Goal& goal = action_.goals[i];
    if (!locks_.try_take(goal.lock)) {
      report_.outcomes[i].ending = Ending::busy;
      report_.outcomes[i].lock = goal.lock;
    } else if (!order_.force && store_.fetch(goal.key.digest(), {action_.roots})) {
      report_.outcomes[i].ending = Ending::found;
    } else {
      open.push_back(i);
    }
  }
  return open;
}

Report Step::run() {
  const Stopwatch clock;
  workspace_.link(action_.roots);
  if (action_.kind == Action::Kind::render) {
    render();
  } else if (Indices open = claim(); !open.empty()) {
    if (action_.kind == Action::Kind::compile && action_.engine == Engine::triton) {
      compile_triton(open);
    } else if (action_.kind == Action::Kind::compile) {
      compile(std::move(open));
    } else if (action_.kind == Action::Kind::link) {
      link();
    } else {
      generate();
    }
  }
  report_.is_disturbed = workspace_.observed.is_disturbed;
  for (auto& outcome : report_.outcomes) {
    if (report_.is_disturbed && outcome.ending == Ending::failed) {
      outcome = {Ending::changed, kDisturbed};
    }
  }
  report_.usage = {clock.seconds(), workspace_.peak_bytes};
  report_.commands = workspace_.commands;
  report_.warnings = hide_secrets(report_.warnings);
  for (auto& outcome : report_.outcomes) {
    outcome.reason = hide_secrets(outcome.reason);
    outcome.log = hide_secrets(outcome.log);
  }
  report_.added = store_.added();
  return std::move(report_);
}

bool Step::inputs_held(const Recorder& recorder, const Indices& goals) {
  if (workspace_.observed.is_disturbed) {
    for (const auto goal : goals) {
      report_.outcomes[goal] = {Ending::changed, kDisturbed};
    }
    return false;
  }
  unknown_ = recorder.unknown();
  report_.suspects.insert(recorder.suspects().begin(), recorder.suspects().end());
  for (const auto goal : recorder.changed().empty() ? Indices{} : goals) {
    report_.outcomes[goal] = {
        Ending::changed, recorder.changed().begin()->first + " changed while it was being read"};
  }
  return recorder.changed().empty();
}

void Step::publish(std::size_t goal, Entry entry, const Facts& facts, std::string_view payload) {
  entry.key = action_.goals[goal].key;
  entry.log = hide_secrets(entry.log);
  entry.names = action_.goals[goal].names;
  const Stored stored = store_.put(std::move(entry), facts, payload);
  if (const auto twin = twins_.find(goal); twin != twins_.end()) {
    store_.point(twin->second.identical, stored);
    if (twin->second.equivalent && stored.entry.log.empty()) {
      store_.point(*twin->second.equivalent, stored);
    }
  }
  report_.outcomes[goal] = {
      Ending::made,
      unknown_.empty() ? "" : "done, and done again in each build, since " + unknown_};
}

void Step::fail(std::size_t goal, const Error& error) {
  if (error.fault() != Fault::failed || error.code() == ENOSPC || error.code() == EDQUOT) {
    throw error;
  }
  std::string log;
  for (const auto& root : order_.shown_roots.items) {
    log += fmt::format("# {} is {}\n", root.name, root.path);
  }
  if (!workspace_.commands.empty()) {
    log += fmt::format("# {}\n", workspace_.commands.back());
  }
  const std::string reason(trim(order_.shown_roots.reveal(error.what())));
  report_.outcomes[goal] = {
      workspace_.out_of_memory ? Ending::out_of_memory : Ending::failed, reason,
      log + (workspace_.log.empty() ? reason + "\n" : order_.shown_roots.reveal(workspace_.log))};
}

void Step::link() {
  Strings objects;
  for (const auto& object : action_.objects) {
    const auto payload = read_payload(object);
    if (!payload) {
      report_.damaged.push_back(object.path);
      report_.outcomes[0] = {Ending::changed, "an object is damaged or has left the cache"};
      continue;
    }
    const bool is_cubin = action_.link.output == Output::device && action_.vendor == Vendor::cuda;
    objects.push_back(fmt::format("object{}.{}", objects.size(), is_cubin ? "cubin" : "o"));
    workspace_.write(objects.back(), *payload);
  }
  if (!report_.damaged.empty()) {
    return;
  }
  std::string bytes;
  Entry entry;
  try {
    ++report_.work.links;
    bytes = backend_.link(order_.toolchain, action_.link, objects, workspace_);
    entry.contents = contents_of(bytes, action_.link.output == Output::library);
    if (action_.link.output == Output::device) {
      entry.contents.kernels = read_kernels(parse_elf(bytes));
      for (auto& kernel : entry.contents.kernels) {
        kernel.arch = action_.link.archs[0].name;
      }
    } else {
      entry.contents.kernels = kernels_or_warning(bytes, workspace_.log);
    }
  } catch (const Error& error) {
    return fail(0, error);
  }
  recorder_.add_files(reads_of_tools(workspace_, order_.toolchain, action_.roots, true));
  if (!inputs_held(recorder_, {0})) {
    return;
  }
  entry.log = workspace_.log;
  report_.warnings = order_.shown_roots.reveal(entry.log);
  publish(0, std::move(entry), recorder_.facts(), bytes);
}

}  // namespace kjit
