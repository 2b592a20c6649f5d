// Every difference between the entries of one build and the steps of another.
#include <fmt/format.h>

#include "explain/explain.hpp"

namespace kjit::explain {
namespace {

const std::string& field_of(const Key& key, const std::string& tag) {
  static const std::string none;
  const auto found = key.fields.find(tag);
  return found == key.fields.end() ? none : found->second;
}

/// For each step, the entry that it takes the place of, or null. Leaves the others in `unpaired`.
std::vector<const Entry*> pair_up(const std::vector<PlannedStep>& steps,
                                  std::vector<const Entry*>& unpaired) {
  const auto similarity = [](const Key& one, const Key& other) {
    return std::ranges::count_if(
        one.fields, [&](const auto& item) { return field_of(other, item.first) == item.second; });
  };
  std::vector<const Entry*> partners(steps.size());
  for (const Strings& tags :
       {Strings{"kind", "module id"}, Strings{"kind", "sources"}, Strings{"kind"}}) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (partners[i] != nullptr) {
        continue;
      }
      const Key& key = steps[i].step.goals[0].key;
      for (const Entry* entry : unpaired) {
        const bool fits = std::ranges::all_of(
            tags, [&](const auto& tag) { return field_of(entry->key, tag) == field_of(key, tag); });
        if (fits && (partners[i] == nullptr ||
                     similarity(key, entry->key) > similarity(key, partners[i]->key))) {
          partners[i] = entry;
        }
      }
      std::erase(unpaired, partners[i]);
    }
  }
  return partners;
}

class StepComparer {
 public:
  StepComparer(const OtherBuild& before, const ProgramMap& programs, Disk& disk)
      : before_(before), programs_(programs), disk_(disk) {}

  void compare(const Entry& entry, const Step& step) {
    const Key& key = step.goals[0].key;
    auto fields = key.fields;
    fields.insert(entry.key.fields.begin(), entry.key.fields.end());
    for (const auto& [tag, value] : fields) {
      if (field_of(entry.key, tag) != field_of(key, tag)) {
        compare_field(tag, field_of(entry.key, tag), field_of(key, tag), step);
      }
    }
    // With other sources or another toolchain, the many changed headers would hide the real cause.
    if (field_of(entry.key, "sources") != field_of(key, "sources")) {
      return;
    }
    const bool same_tools = field_of(entry.key, "toolchain") == field_of(key, "toolchain") &&
                            field_of(entry.key, "host compiler") == field_of(key, "host compiler");
    compare_deps(entry.inputs.own, step, same_tools);
    for (const auto& name : entry.inputs.shared) {
      if (const auto list = before_.lists.find(name); list != before_.lists.end()) {
        compare_deps(list->second, step, same_tools);
      }
    }
  }

  void add(std::string kind, std::string subject, std::string change) {
    if (seen_.insert(kind + subject + change).second) {
      found_.push_back({std::move(kind), std::move(subject), std::move(change)});
    }
  }

  std::vector<Difference> finish() {
    std::ranges::stable_partition(found_, [](const auto& one) { return one.kind != "file"; });
    return found_.empty() ? derived_ : found_;
  }

 private:
  void compare_field(const std::string& tag, const std::string& was, const std::string& is,
                     const Step& step) {
    if (tag.starts_with("file ")) {
      const std::string real = step.paths.resolve(tag.substr(5));
      // An added or removed file also shows as a change of the sources or the flags.
      (was.empty() || is.empty())
          ? derived_.push_back({"file", tag.substr(5), is.empty() ? "is no longer read" : "is new"})
          : add("file", real, "changed");
    } else if (is_one_of(tag, {"toolchain", "host compiler"})) {
      compare_programs(tag, was, is);
    } else if (is_one_of(tag, {"objects", "module id", "generated files"})) {
      // An object that is yet to be made has no digest.
      if (!contains(was + is, Digest{}.hex())) {
        derived_.push_back({tag, "the " + tag, "changed"});
      }
    } else if (tag.starts_with("generator's ") && tag != "generator's command") {
      add("generator", "the " + tag, was.empty() ? "is new" : is.empty() ? "is gone" : "changed");
    } else if (is_one_of(tag, {"flags", "defines", "sources", "architectures", "environment",
                               "generator's command", "runtime", "flag meanings", "kernels",
                               "toolkit headers", "extern libraries", "import path"})) {
      compare_words(tag, was, is);
    } else if (tag == "recipe") {
      add(tag, "kjit's own way of building", "changed");
    } else {
      add(tag, tag + ":",
          fmt::format("{:.300} -> {:.300}", was.empty() ? "none" : was, is.empty() ? "none" : is));
    }
  }

  void compare_words(const std::string& tag, const std::string& was, const std::string& is) {
    const auto words_in = [&](const std::string& text) {
      const auto parts = lines(text);
      return tag == "kernels" ? Strings(parts.begin(), parts.end()) : split_words(text);
    };
    Strings added = words_in(is);
    Strings removed;
    for (const auto& word : words_in(was)) {
      if (const auto kept = std::ranges::find(added, word); kept != added.end()) {
        added.erase(kept);
      } else {
        removed.push_back(word);
      }
    }
    add(tag, tag + ":",
        added.empty() && removed.empty() ? fmt::format("in another order, now {}", is)
        : added.empty()                  ? "removed " + quote_words(removed)
        : removed.empty()                ? "added " + quote_words(added)
                          : fmt::format("{} -> {}", quote_words(removed), quote_words(added)));
  }

  void compare_programs(const std::string& tag, const std::string& was, const std::string& is) {
    const auto title = [](const std::string& identity) {
      return identity.empty() ? "none" : identity.substr(0, identity.rfind(' '));
    };
    const auto then = before_.programs.find(was);
    const auto now = programs_.find(is);
    if (title(was) != title(is)) {
      add("toolchain", tag + ":", fmt::format("{} -> {}", title(was), title(is)));
      return;
    }
    if (then == before_.programs.end() || then->second.empty() || now == programs_.end()) {
      add("toolchain", "the " + tag, "has other programs");
      return;
    }
    for (const auto& [name, digest] : now->second) {
      const auto old = then->second.find(name);
      if (old == then->second.end() || old->second != digest) {
        add("program", fmt::format("the {}'s {}", tag, name),
            old == then->second.end() ? "is new" : "changed");
      }
    }
    for (const auto& old : then->second) {
      if (!now->second.contains(old.first)) {
        add("program", fmt::format("the {}'s {}", tag, old.first), "is no longer used");
      }
    }
  }

  void compare_deps(const cache::Dependencies& deps, const Step& step, bool same_tools) {
    cache::Checker checker(disk_, {});
    for (const auto& dep : deps) {
      if (!same_tools && is_toolchain_root(root_of(dep.path))) {
        continue;
      }
      const std::string real = step.paths.resolve(dep.path.substr(0, dep.path.find('\0')));
      const std::string message = checker.difference({{dep}}, {step.paths, step.tree.get()});
      // A directory that has left the include path has no real path, and shows in the flags.
      if (!message.empty() && dep.is == Dependency::Is::transient) {
        add("step", "what it reads", "cannot all be known");
      } else if (message.starts_with(real) && !real.empty()) {
        add("file", real, std::string(trim(message.substr(real.size()))));
      }
    }
  }

  const OtherBuild& before_;
  const ProgramMap& programs_;
  Disk& disk_;
  std::set<std::string> seen_;
  std::vector<Difference> found_;
  /// Differences that usually follow from others. They are shown only if nothing else is found.
  std::vector<Difference> derived_;
};

std::string step_title(const Key& key) {
  const std::string_view sources = field_of(key, "sources");
  return fmt::format("the {} step{}{}", field_of(key, "kind"), sources.empty() ? "" : " of ",
                     sources);
}

}  // namespace

std::vector<Difference> compare_steps(const std::vector<Entry>& entries, const OtherBuild& before,
                                      const std::vector<PlannedStep>& steps, bool is_whole,
                                      const ProgramMap& programs, Disk& disk) {
  std::vector<const Entry*> unpaired;
  for (const auto& entry : entries) {
    unpaired.push_back(&entry);
  }
  const auto partners = pair_up(steps, unpaired);
  StepComparer comparer(before, programs, disk);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (partners[i] == nullptr) {
      comparer.add("step", step_title(steps[i].step.goals[0].key), "is new");
    } else {
      comparer.compare(*partners[i], steps[i].step);
    }
  }
  for (const Entry* entry : is_whole ? unpaired : std::vector<const Entry*>{}) {
    comparer.add("step", step_title(entry->key), "is gone");
  }
  return comparer.finish();
}

}  // namespace kjit::explain
