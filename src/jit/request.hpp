#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "aot/lookup.hpp"
#include "plan/request.hpp"
#include "spec/pick.hpp"
#include "util/temporary.hpp"

namespace kjit::jit {

/// A request for one kernel binary.
struct JitQuery {
  aot::Query query;
  target::Gpu gpu;
  Strings manifests;
  /// One more spec, as JSON text, and where its paths start.
  std::string definition;
  std::string directory;
  /// The source of that spec, and files that lie beside it, by name.
  std::optional<std::string> source;
  std::map<std::string, std::string> headers;
  plan::Mode mode;
  bool no_jit = false;
  /// The file to record it in, if any.
  std::string record;
};

struct Answer {
  /// "aot", "cache", "remote" or "compiled".
  std::string origin;
  /// The artifact's path is relative to it.
  std::string directory;
  Artifact artifact;
  /// Set where there is no file, with the compiler's log where a compile failed.
  std::optional<Error> error;
  std::string log;
};

/// A question on its way to an answer. It needs no toolkit, starts no process, and writes only the
/// record and a source that was given as text.
class JitRequest {
 public:
  /// Works out which variant is meant, and records it. Throws Fault::usage.
  JitRequest(JitQuery asked, const Environment& environment);
  /// With specs that have been read already.
  JitRequest(JitQuery asked, std::vector<Spec> specs, const Environment& environment);

  /// Passes over files that were built from other sources than the spec's. Throws where there is
  /// neither a file nor a spec.
  std::optional<Answer> find_prebuilt(aot::AotPath& directories);
  /// Once that has missed: where it looked and what came nearest, and the error where a compile is
  /// forbidden.
  [[nodiscard]] const std::string& miss() const { return miss_; }
  [[nodiscard]] Error refusal() const;

  const JitQuery question;
  /// Nothing where no spec has the name.
  std::optional<spec::Pick> pick;
  /// They have been logged too.
  Strings warnings;
  /// Whether a file of the variant was passed over.
  bool has_outdated = false;

 private:
  void choose();
  std::string define();
  std::string objection(const Artifact& artifact, Strings& doubts);
  void warn(const std::string& warning);

  Environment environment_;
  std::vector<Spec> specs_;
  std::optional<Scratch> texts_;
  std::string definition_;
  std::string miss_;
};

}  // namespace kjit::jit
