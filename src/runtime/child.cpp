#include "runtime/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "runtime/sync.hpp"
#include "util/process.hpp"

namespace kjit::runtime {
namespace {

using Json = nlohmann::ordered_json;

/// A program may have closed its standard streams, and a socket must not become one of them.
Descriptor above_standard_streams(int descriptor) {
  const Descriptor low(descriptor);
  return Descriptor(fcntl(low.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

std::string format_request(std::uint64_t id, const Request& request, const Strings& aot,
                           const std::string& record, bool background) {
  Json line{{"id", id},
            {"directory", request.directory},
            {"arch", request.gpu.arch.name},
            {"driver", request.gpu.driver},
            {"aot", aot},
            {"record", record},
            {"no_jit", request.no_jit},
            {"background", background}};
  using Members = std::initializer_list<std::pair<const char*, const std::string&>>;
  for (const auto& [key, text] : Members{
           {"name", request.query.name}, {"specs", request.manifest}, {"source", request.source}}) {
    if (!text.empty()) {
      line[key] = text;
    }
  }
  std::string whole;
  try {
    whole = line.dump();
  } catch (const Json::exception&) {
    throw Error(Fault::usage, "names, paths and source in a request must be UTF-8");
  }
  // The caller's own JSON is passed on as text, which no depth of nesting can upset.
  for (const auto& [key, text] : Members{{"params", request.query.params},
                                         {"spec", request.spec},
                                         {"headers", request.headers}}) {
    if (text.empty()) {
      continue;
    }
    if (!trim(text).starts_with('{') || contains(text, "\xef\xbb\xbf{") || !Json::accept(text)) {
      throw Error(Fault::usage, fmt::format("'{}' is not a JSON object: {:.200}", key, text));
    }
    whole.insert(whole.size() - 1, fmt::format(",\"{}\":{}", key, replace_all(text, "\n", " ")));
  }
  return whole + "\n";
}

std::unique_ptr<Binary> binary_in(const Json& answer, const target::Gpu& gpu) {
  if (answer.at("ok") != true) {
    const std::string log = answer.value("log", "");
    const std::string message = answer.at("error");
    const int status = answer.at("status");
    throw Error(status == 2   ? Fault::usage
                : status == 3 ? Fault::toolchain
                              : Fault::failed,
                contains(message, trim(log)) ? message : message + "\n" + log);
  }
  return read_binary(answer.at("path"),
                     aot::parse_index(answer.at("index").dump(), "kjit's answer").artifacts.at(0),
                     gpu, answer.at("origin"));
}

}  // namespace

std::shared_ptr<Child> Child::start(const Strings& argv, const Variables& environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw os_error("make a socket for", argv[0]);
  }
  const Descriptor ours(ends[0]);
  const Descriptor theirs = above_standard_streams(ends[1]);
  auto child = std::make_shared<Child>();
  child->forks_ = sync().forks;
  child->socket_ = fcntl(ours.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (child->socket_ < 0 || !theirs) {
    throw os_error("make a socket for", argv[0]);
  }
  {
    const std::scoped_lock lock(sync().quick);
    sync().sockets.push_back(child->socket_);
  }
  try {
    child->pid_ = spawn(argv, environment, {theirs.get(), theirs.get(), -1});
  } catch (const Error& error) {
    throw Error(Fault::toolchain, error.what());
  }

  // The thread starts with this mask, and so takes none of the program's signals.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::shared_ptr<void> restore(
      nullptr, [&](void* /*nothing*/) { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread([child] { child->listen(); }).detach();
  return child;
}

Child::~Child() {
  const std::scoped_lock lock(sync().quick);
  if (forks_ == sync().forks && socket_ >= 0) {
    std::erase(sync().sockets, socket_);
    close(socket_);
  }
}

bool Child::is_usable() const { return forks_ == sync().forks && !has_ended_; }

void Child::stop() {
  if (is_usable()) {
    was_stopped_ = true;
    shutdown(socket_, SHUT_RDWR);
  }
}

bool Child::ask(kjit_module& module, const Strings& aot, const std::string& record,
                bool background) {
  const std::uint64_t id = ++last_id_;
  const std::string line = format_request(id, module.request, aot, record, background);
  {
    const std::scoped_lock lock(sync().quick);
    if (has_ended_) {
      return false;
    }
    open_.emplace(id, &module);
  }
  const std::scoped_lock sending(sending_);
  for (std::string_view rest = line; !rest.empty();) {
    const auto count = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) {
      const std::scoped_lock lock(sync().quick);
      has_ended_ = true;
      // The caller's reference keeps the module alive.
      return open_.erase(id) == 0;
    }
    rest.remove_prefix(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return true;
}

void Child::handle_answer(std::string_view line) {
  const Json answer = Json::parse(line);
  // A line without "ok" is a progress report, which the child has also written to stderr.
  if (!answer.contains("ok")) {
    return;
  }
  const std::uint64_t id = answer.at("id");
  ModuleRef module;
  {
    const std::scoped_lock lock(sync().quick);
    module = std::move(open_.at(id));
    open_.erase(id);
  }
  try {
    module->succeed(binary_in(answer, module->request.gpu));
  } catch (const Error& error) {
    module->fail(error);
  } catch (const std::exception& error) {
    module->fail({Fault::failed, fmt::format("cannot read kjit's answer: {}", error.what())});
  }
}

std::string Child::reap() const {
  constexpr int kTimeoutMs = 5000;
  int status = 0;
  pid_t reaped = 0;
  for (int waited = 0; (reaped = waitpid(pid_, &status, WNOHANG)) == 0; waited += 2) {
    if (waited == kTimeoutMs) {
      kill(pid_, SIGKILL);
    }
    poll(nullptr, 0, 2);
  }
  // A program that ignores SIGCHLD, or waits for any child, leaves no status.
  return reaped < 0            ? "ended"
         : WIFSIGNALED(status) ? fmt::format("was ended by signal {} ({})", WTERMSIG(status),
                                             strsignal(WTERMSIG(status)))
                               : fmt::format("exited with status {}", WEXITSTATUS(status));
}

void Child::listen() {
  pthread_setname_np(pthread_self(), "kjit");
  std::string why;
  try {
    std::string text;
    std::array<char, 1 << 14> piece;
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(read(socket_, piece.data(), piece.size()))) > 0) {
      text.append(piece.data(), static_cast<std::size_t>(count));
      for (auto end = text.find('\n'); end != std::string::npos; end = text.find('\n')) {
        handle_answer(std::string_view(text).substr(0, end));
        text.erase(0, end + 1);
      }
    }
  } catch (const std::exception& error) {
    why = fmt::format("gave an answer that cannot be read ({})", error.what());
  }
  shutdown(socket_, SHUT_RDWR);
  has_ended_ = true;
  const std::string end = reap();
  std::map<std::uint64_t, ModuleRef> unanswered;
  {
    const std::scoped_lock lock(sync().quick);
    unanswered.swap(open_);
  }
  for (const auto& [id, module] : unanswered) {
    module->fail(was_stopped_ ? Error(Fault::failed, "the loader was closed during the request")
                              : Error(Fault::failed,
                                      "the kjit process that compiles " + (why.empty() ? end : why),
                                      "the next request starts a new one"));
  }
}

}  // namespace kjit::runtime
