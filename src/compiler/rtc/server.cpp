// `kjit rtc`. A caller connects and names its workspace; it gets the compile's exit status and peak
// memory, and finds all else in files there.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "compiler/rtc/library.hpp"
#include "util/channel.hpp"
#include "util/error.hpp"
#include "util/signals.hpp"

namespace kjit::compiler {
namespace {

/// Re-executes this program without address randomisation, unless that is already off. Returns
/// false where the system forbids it.
bool fix_addresses(const Strings& arguments) {
  const int persona = personality(0xffffffff);
  if (persona == -1 || (persona & ADDR_NO_RANDOMIZE) != 0) {
    return persona != -1;
  }
  personality(static_cast<unsigned>(persona) | ADDR_NO_RANDOMIZE);
  if ((personality(0xffffffff) & ADDR_NO_RANDOMIZE) != 0) {
    // Where libraries are put also depends on the stack's limit, which the layout accounts for.
    execl("/proc/self/exe", "kjit", "rtc", arguments[0].c_str(), arguments[1].c_str(), nullptr);
  }
  return false;
}

void send_status(Channel& caller, int status, const rusage& usage) {
  caller.send(wire::encode(std::pair(status, static_cast<std::uint64_t>(usage.ru_maxrss) * 1024)));
}

[[noreturn]] void compile_and_exit(const RtcLibrary& library, const std::string& directory,
                                   Channel& caller) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) {
    std::ignore = std::signal(number, SIG_DFL);
  }
  try {
    if (chdir(directory.c_str()) != 0) {
      throw os_error("enter", directory);
    }
    setenv("TMPDIR", real_path(".").c_str(), 1);
    const Descriptor output(
        open(std::string(kRtcOutputFile).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666));
    dup2(output.get(), STDOUT_FILENO);
    dup2(output.get(), STDERR_FILENO);
    const auto job = wire::decode<RtcJob>(read_file(std::string(kRtcJobFile)));
    write_file(std::string(kRtcResultFile), wire::encode(library.compile(job.value_or(RtcJob{}))));
    // The caller need not wait while the kernel unmaps a precompiled header.
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    send_status(caller, 0, usage);
    _exit(0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    _exit(1);
  }
}

void report_ended(std::map<pid_t, Channel>& running) {
  int status = 0;
  rusage usage{};
  for (pid_t child = 0; (child = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    if (auto caller = running.extract(child)) {
      send_status(caller.mapped(),
                  WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), usage);
    }
  }
}

}  // namespace

int serve_rtc(Vendor vendor, const std::string& library, const Environment& environment) {
  const bool is_fixed = vendor == Vendor::cuda && environment.get("KJIT_KEEP_ASLR").empty() &&
                        fix_addresses({target::to_string(vendor), library});
  prctl(PR_SET_NAME, "kjit-rtc");
  const RtcLibrary loaded(vendor, library);
  std::optional<Listener> listener(std::in_place);
  fmt::print("{} {} {}\n", listener->address(), loaded.layout().hex(),
             is_fixed ? "fixed" : "random");
  std::ignore = std::fflush(stdout);

  sigset_t blocked;
  sigset_t while_waiting;
  sigemptyset(&blocked);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) {
    sigaddset(&blocked, number);
  }
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  sigemptyset(&while_waiting);
  std::ignore = std::signal(SIGCHLD, [](int /*number*/) {});
  std::map<pid_t, Channel> running;
  while (!interrupted()) {
    std::vector<pollfd> waits{{listener->descriptor(), POLLIN, 0}};
    for (const auto& job : running) {
      waits.push_back({job.second.descriptor(), POLLRDHUP, 0});
    }
    ppoll(waits.data(), waits.size(), nullptr, &while_waiting);
    auto wait = waits.begin();
    std::erase_if(running, [&](const auto& job) {
      return (++wait)->revents != 0 && kill(job.first, SIGKILL) == 0;
    });
    report_ended(running);
    while (auto caller = listener->accept()) {
      const auto directory = caller->receive();
      const pid_t child = directory ? fork() : -1;
      if (child == 0) {
        listener.reset();
        running.clear();
        compile_and_exit(loaded, *directory, *caller);
      }
      if (child > 0) {
        running.emplace(child, std::move(*caller));
      }
    }
  }
  return 0;
}

}  // namespace kjit::compiler
