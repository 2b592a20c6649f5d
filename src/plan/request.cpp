#include "plan/request.hpp"

#include "target/choose.hpp"

namespace kjit::plan {

Request request_or_last(Request request, const Strings& archs, const Request& last,
                        const Environment& environment) {
  const bool repeats_last = request.manifests.empty();
  if (repeats_last) {
    request.manifests = last.manifests;
  }
  if (repeats_last && request.only.empty()) {
    request.only = last.only;
  }
  if (repeats_last && wire::encode(request.mode) == wire::encode(Mode{})) {
    request.mode = last.mode;
  }
  using compiler::ToolChoices;
  for (const auto tool : {&ToolChoices::nvcc, &ToolChoices::hipcc, &ToolChoices::python}) {
    if ((request.tools.*tool).empty()) {
      request.tools.*tool = last.tools.*tool;
    }
  }
  const bool has_archs = !archs.empty() || (!repeats_last && !environment.get("KJIT_ARCH").empty());
  request.archs = has_archs || last.archs.empty()
                      ? target::choose_archs(archs, environment, target::present_gpus)
                      : last.archs;
  return request;
}

}  // namespace kjit::plan
