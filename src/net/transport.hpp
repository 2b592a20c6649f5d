#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "net/endpoint.hpp"
#include "util/quantity.hpp"

namespace kjit::net {

/// Takes the bytes of a download. An Error from it ends the transfer for good.
class Sink {
 public:
  virtual ~Sink() = default;
  /// Starts a try, and says how many bytes it holds from earlier ones.
  virtual std::uint64_t begin() = 0;
  /// Drops those bytes.
  virtual void clear() = 0;
  virtual void add(std::string_view bytes) = 0;
  /// After the last byte. Says what is wrong with the whole and drops it, or else is empty.
  virtual std::string finish() = 0;
};

struct Reply {
  enum class Is : std::uint8_t {
    done,
    absent,
    /// The other side answers, but this file cannot be had or stored.
    refused,
    /// The other side is dead, stalls or is overloaded.
    failed,
  };
  Is is = Is::done;
  std::string cause;
  /// Of a download without a sink.
  std::string body;
};

struct Transfer {
  /// Relative to the endpoint.
  std::string path;
  /// Called by `step`, after any retries. It may add further transfers.
  std::function<void(Reply&)> then;
  /// A longer download is refused.
  std::uint64_t limit = 64 * kMiB;
  std::shared_ptr<Sink> sink;
  /// Makes it an upload. It is called only when the transfer starts, to keep memory low.
  std::function<std::string()> load;
};

/// Moves many files at once to and from one endpoint. For one thread, but for `moved`.
class Transport {
 public:
  virtual ~Transport() = default;

  /// It starts before all that wait, if it is `urgent`.
  void add(Transfer transfer, bool urgent = false);
  /// Drops the transfers that have not started.
  void abandon() { waiting_.clear(); }
  /// Makes some progress, and waits at most a tenth of a second for the other side.
  virtual void step() = 0;
  [[nodiscard]] virtual bool is_busy() const { return !waiting_.empty(); }
  /// Steps until all is done, with a call of `tick` after each. Throws on an interrupt.
  void run(const std::function<void()>& tick);

  /// Bytes so far, both ways.
  std::atomic<std::uint64_t> moved = 0;
  /// Transfers that have ended.
  std::uint64_t answered = 0;

 protected:
  std::deque<Transfer> waiting_;
};

/// Throws where libcurl is needed and missing.
std::unique_ptr<Transport> open_transport(const Endpoint& endpoint, const Network& network);
std::unique_ptr<Transport> open_http(const Endpoint& endpoint, const Network& network);

std::string too_long(std::uint64_t limit);

}  // namespace kjit::net
