// Requests and answers as lines of JSON. docs/jit.md has the protocol.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/machine.hpp"
#include "base/path.hpp"
#include "base/quantity.hpp"
#include "base/signals.hpp"
#include "build/server.hpp"
#include "common.hpp"

namespace kjit {
namespace {

using Message = nlohmann::ordered_json;

struct ServeFlags {
  Selection selection;
  std::string jobs;
  Strings aot;
};

/// `members` is an object, and `id` JSON text.
void send_line(const std::string& id, const Message& members) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string line = "{\"id\":" + id + "," + dump_json(members).substr(1) + "\n";
  for (std::string_view rest = line; !rest.empty() && !interrupted();) {
    const auto count = write(STDOUT_FILENO, rest.data(), rest.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      return;
    }
    if (pollfd room{STDOUT_FILENO, POLLOUT, 0}; count < 0) {
      poll(&room, 1, 100);
    }
    rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
}

void send_error(const std::string& id, const Error& error, const std::string& log) {
  send_line(id, {{"ok", false},
                 {"status", static_cast<int>(error.fault())},
                 {"error", error.what()},
                 {"log", log}});
}

void send_answer(const Server::Job& job, const Answer& answer) {
  if (answer.error) {
    return send_error(job.id, *answer.error, answer.log);
  }
  // They can be long, and the request is settled.
  Artifact artifact = answer.artifact;
  artifact.choices = nullptr;
  send_line(job.id, {{"ok", true},
                     {"origin", answer.origin},
                     {"path", path::join(answer.directory, answer.artifact.path)},
                     {"directory", answer.directory},
                     {"index", Message::parse(format_index({{artifact}}))},
                     {"warnings", job.demand->warnings}});
}

class RequestReader {
 public:
  RequestReader(const CommonOptions& common, const ServeFlags& flags,
                const Environment& environment)
      : common_(common), flags_(flags), environment_(environment) {}

  /// Throws Fault::usage, with the job's id set as far as it is known.
  void read(std::string_view line, Server::Job& job) {
    const auto shallow = [](int depth, Message::parse_event_t /*event*/, Message& /*value*/) {
      if (depth > 64) {
        throw Error(Fault::usage, "the request is nested deeper than 64");
      }
      return true;
    };
    job.id = "null";
    const Message request = Message::parse(line, shallow, false);
    if (!request.is_object()) {
      throw Error(Fault::usage, "a request is a JSON object on one line");
    }
    job.id = dump_json(request.value("id", Message()));
    Question& question = job.question;
    question.directory = path::absolute(".");
    question.manifests = flags_.selection.manifests;
    question.mode = flags_.selection.mode;
    question.no_jit = is_switched_on(environment_.get("KJIT_NO_JIT"));
    question.record = environment_.get("KJIT_RECORD");
    job.aot = aot_directories(flags_.aot, environment_);
    Strings archs = common_.archs;
    for (const auto& [key, value] : request.items()) {
      try {
        read_member(key, value, job, archs);
      } catch (const Message::exception&) {
        throw Error(Fault::usage, fmt::format("'{}' has the wrong type", key));
      }
    }
    for (auto* paths : {&question.manifests, &job.aot}) {
      for (auto& file : *paths) {
        file = path::join(question.directory, file);
      }
    }
    if (request.contains("record") && !question.record.empty()) {
      question.record = path::join(question.directory, question.record);
    }
    auto gpu = gpus_.find(archs);
    if (gpu == gpus_.end()) {
      gpu = gpus_.emplace(archs, choose_gpu(archs, environment_)).first;
    }
    question.gpu.arch = gpu->second;
  }

 private:
  static void read_member(const std::string& key, const Message& value, Server::Job& job,
                          Strings& archs) {
    Question& question = job.question;
    const auto strings = [&] {
      return value.is_string() ? Strings{value.get<std::string>()} : value.get<Strings>();
    };
    const auto object = [&] {
      return dump_json(Message(value.get_ref<const Message::object_t&>()));
    };
    const std::map<std::string, std::function<void()>> members{
        {"id", [] {}},
        {"name", [&] { question.query.name = value.get<std::string>(); }},
        {"params", [&] { question.query.params = object(); }},
        {"specs", [&] { question.manifests = strings(); }},
        {"spec", [&] { question.definition = object(); }},
        {"source", [&] { question.source = value.get<std::string>(); }},
        {"headers", [&] { question.headers = value.get<Variables>(); }},
        {"directory", [&] { question.directory = path::absolute(value.get<std::string>()); }},
        {"arch", [&] { archs = {value.get<std::string>()}; }},
        {"driver", [&] { question.gpu.driver = value.get<int>(); }},
        {"aot", [&] { job.aot = strings(); }},
        {"no_jit", [&] { question.no_jit = value.get<bool>(); }},
        {"record", [&] { question.record = value.get<std::string>(); }},
        {"background", [&] { job.background = value.get<bool>(); }}};
    if (const auto member = members.find(key); member != members.end()) {
      return member->second();
    }
    Strings known;
    for (const auto& member : members) {
      known.push_back(member.first);
    }
    throw Error(Fault::usage, fmt::format("a request has no member '{}'", key),
                suggest(key, known));
  }

  const CommonOptions& common_;
  const ServeFlags& flags_;
  const Environment& environment_;
  std::map<Strings, Arch> gpus_;
};

unsigned lanes_from(const ServeFlags& flags, const Environment& environment) {
  constexpr std::uint64_t kMostLanes = 256;
  const char* setting = flags.jobs.empty() ? "MAX_JOBS" : "-j";
  const std::string& jobs = flags.jobs.empty() ? environment.get(setting) : flags.jobs;
  const Resources machine = available_resources();
  // The process that asks needs memory too, and a compiler can take 2 GiB.
  const std::uint64_t lanes =
      jobs.empty() ? std::clamp<std::uint64_t>(machine.memory / (4 * kGiB), 1, machine.cpus)
                   : parse_count(jobs, setting);
  if (lanes == 0) {
    throw Error(Fault::usage, fmt::format("{} must be at least 1", setting));
  }
  return static_cast<unsigned>(std::min(lanes, kMostLanes));
}

int serve_command(const CommonOptions& common, const ServeFlags& flags,
                  const Environment& environment) {
  const auto report = [](const Server::Job& job) {
    send_line(job.id,
              {{"progress", job.activity}, {"seconds", std::round(job.clock.seconds() * 10) / 10}});
  };
  Server server({choose_cache(common.cache_dir, common.cache_layers, environment),
                 flags.selection.tools, on_demand_options(1, environment), environment},
                lanes_from(flags, environment), {send_answer, report});
  RequestReader reader(common, flags, environment);
  std::string input;
  bool is_open = true;
  while ((server.tick() || is_open) && !interrupted()) {
    std::array<pollfd, 2> waits{{{is_open ? STDIN_FILENO : -1, POLLIN, 0}, {STDOUT_FILENO, 0, 0}}};
    poll(waits.data(), waits.size(), is_open ? 200 : 10);
    if (waits[1].revents != 0) {
      // Nobody is left to take an answer, so the compilers are stopped as by a signal.
      std::ignore = std::raise(SIGTERM);
      return 0;
    }
    std::array<char, 1 << 16> buffer{};
    const auto count =
        waits[0].revents == 0 ? -1 : read(STDIN_FILENO, buffer.data(), buffer.size());
    is_open = is_open && (waits[0].revents == 0 || count > 0 ||
                          (count < 0 && (errno == EINTR || errno == EAGAIN)));
    const std::string_view fresh =
        is_open
            ? std::string_view(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)))
            : "\n";
    input += fresh;
    const std::size_t whole = contains(fresh, "\n") ? input.rfind('\n') + 1 : 0;
    for (const auto line : lines(std::string_view(input).substr(0, whole))) {
      Server::Job job;
      try {
        if (!trim(line).empty()) {
          reader.read(line, job);
          server.add(std::move(job));
        }
      } catch (const Error& error) {
        send_error(job.id, error, "");  // NOLINT(bugprone-use-after-move): `read` threw
      }
    }
    input.erase(0, whole);
  }
  stop_if_interrupted();
  return 0;
}

Subcommand describe_serve() {
  const auto flags = std::make_shared<ServeFlags>();
  Options options{
      {"-j,--jobs", "N", "Compiles at once (MAX_JOBS, or by CPUs and memory)", &flags->jobs},
      {"--spec", "FILE", "A manifest for requests that name none", &flags->selection.manifests},
      {"--aot", "DIR", "An AOT directory for requests that name none", &flags->aot}};
  append(options, compile_options(flags->selection));
  std::erase_if(options, [](const Option& option) { return option.names == "--split-archs"; });
  return {
      "serve",
      "Answer lookups, one line of JSON each, until the input ends",
      {R"(echo '{"id": 1, "name": "gemm", "params": {"n": 512}}' | kjit serve --spec gemm.json)"},
      options,
      [flags](const CommonOptions& common, Environment& environment) {
        return serve_command(common, *flags, environment);
      }};
}

const Registration serve_registration(80, describe_serve);

}  // namespace
}  // namespace kjit
