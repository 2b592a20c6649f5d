// A worker process: it runs the steps that a ProcessPool sends it.
#include <fmt/format.h>

#include <csignal>

#include "exec/runner.hpp"
#include "exec/workers.hpp"

namespace kjit::exec {
namespace {

/// While it lives, the signal that ends a crashing step is sent to the build.
class CrashReporter {
 public:
  explicit CrashReporter(Channel& channel) {
    listener = &channel;
    struct sigaction handler{};
    handler.sa_flags = static_cast<int>(SA_RESETHAND);
    handler.sa_handler = [](int number) {
      // So short a message allocates nothing.
      const auto byte = static_cast<char>(number);
      std::ignore = listener != nullptr && listener->send({&byte, 1});
      std::ignore = std::raise(number);
    };
    for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGXCPU}) {
      sigaction(number, &handler, nullptr);
    }
  }
  CrashReporter(const CrashReporter&) = delete;
  CrashReporter& operator=(const CrashReporter&) = delete;
  ~CrashReporter() { listener = nullptr; }

 private:
  static inline Channel* listener = nullptr;
};

}  // namespace

int run_worker(const std::string& edge, const Environment& environment) {
  auto channel = Channel::connect(environment.get(kChannelVariable));
  if (!channel || !channel->send(edge)) {
    throw Error(Fault::usage, "a step runs only within a build", "use `kjit build`");
  }
  const CrashReporter crash_reporter(*channel);
  while (const auto message = channel->receive()) {
    const auto request = message->size() == 1 ? std::nullopt : wire::decode<StepRequest>(*message);
    if (!request) {
      return *message == kExitSuccess ? 0 : 1;
    }
    StepResult result;
    try {
      result = StepRunner(*request, channel->descriptor()).run();
    } catch (const Error& error) {
      if (error.fault() == Fault::interrupted) {
        throw;
      }
      result.fatal = error.what();
      result.fault = error.fault();
    } catch (const std::bad_alloc&) {
      result.outcomes.assign(request->step.goals.size(), {Outcome::Ending::out_of_memory,
                                                          "its step could not allocate memory"});
    } catch (const std::exception& error) {
      result.outcomes.assign(
          request->step.goals.size(),
          {Outcome::Ending::died, fmt::format("its step crashed: {}", error.what())});
    }
    channel->send(wire::encode(result));
  }
  return 1;
}

}  // namespace kjit::exec
