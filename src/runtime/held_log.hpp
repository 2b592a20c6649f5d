#pragma once

#include <string>

namespace kjit::runtime {

/// Keeps back what this thread logs until the object ends.
class HeldLog {
 public:
  HeldLog();
  HeldLog(const HeldLog&) = delete;
  HeldLog& operator=(const HeldLog&) = delete;
  ~HeldLog();

  void discard() { text_.clear(); }

 private:
  std::string text_;
};

}  // namespace kjit::runtime
