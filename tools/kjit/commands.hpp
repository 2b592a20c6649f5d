// How a command describes itself to `main`. Each lives in a file of its own.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "util/environment.hpp"

namespace kjit {

/// The options that every command takes.
struct CommonOptions {
  Strings archs;
  std::string out = "kjit-out";
  std::string cache_dir;
  Strings cache_layers;
  bool json = false;
  bool verbose = false;
  bool quiet = false;
};

struct Option {
  /// "-j,--jobs"; without a dash, the name of a positional argument.
  std::string names;
  /// What --help calls the value, such as "DIR". Empty for a flag or a positional argument.
  std::string kind;
  std::string help;
  /// A list takes one value each time that its option is given, or all remaining arguments.
  std::variant<bool*, std::string*, Strings*> value;
  bool required = false;
};

using Options = std::vector<Option>;

struct Subcommand {
  std::string name;
  /// Empty for a command that only kjit itself runs, which --help leaves out.
  std::string summary;
  Strings examples;
  /// The options' values point into an object that `run` owns.
  Options options;
  /// Returns the exit status, or throws an Error.
  std::function<int(const CommonOptions&, Environment&)> run;
};

/// A `Subcommand::run` that keeps `flags` alive and passes them to `command`.
template <class Flags, class Function>
auto run_with(std::shared_ptr<Flags> flags, Function command) {
  return [flags, command](const CommonOptions& common, Environment& environment) {
    return command(common, *flags, environment);
  };
}

/// A static object of this type adds a command. --help lists them by rank.
struct Registration {
  Registration(int rank, Subcommand (*describe)());
};

/// All registered commands, by rank.
std::vector<Subcommand> all_commands();

Options common_options(CommonOptions& common);

}  // namespace kjit
