#include "binary/images.hpp"

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include "base/error.hpp"
#include "binary/bytes.hpp"
#include "binary/elf.hpp"

namespace kjit {
namespace {

constexpr std::uint64_t kLargestImage = std::uint64_t{1} << 30;
constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";

[[noreturn]] void refuse() {
  throw Error(Fault::failed, "the GPU code in the file is damaged, or packed in an unknown way");
}

std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    refuse();
  }
  return bytes.substr(offset, size);
}

std::string unpack(std::string_view packed, std::uint64_t size) {
  if (size > kLargestImage || packed.size() > kLargestImage || size / 4096 > packed.size()) {
    refuse();
  }
  std::string bytes(size, '\0');
  const bool unpacked =
      packed.starts_with(kZstdMagic)
          ? ZSTD_isError(ZSTD_decompress(bytes.data(), size, packed.data(), packed.size())) == 0
          : LZ4_decompress_safe(packed.data(), bytes.data(), static_cast<int>(packed.size()),
                                static_cast<int>(size)) > 0;
  if (!unpacked) {
    refuse();
  }
  return bytes;
}

/// NVIDIA's container: a header of 16 bytes, and members that each have a header of their own.
void add_fatbins(std::string_view section, std::vector<Image>& images) {
  constexpr std::string_view kMagic = "\x50\xed\x55\xba";
  constexpr std::uint16_t kCubin = 2;
  constexpr std::uint32_t kMemberHeader = 64;
  for (auto at = section.find(kMagic); at != std::string_view::npos;
       at = section.find(kMagic, at)) {
    auto members = part(section, at + 16, number_at<std::uint64_t>(section, at + 8));
    at += 16 + members.size();
    while (!members.empty()) {
      const auto header = number_at<std::uint32_t>(members, 4);
      if (header < kMemberHeader) {
        refuse();
      }
      const auto payload = part(members, header, number_at<std::uint64_t>(members, 8));
      if (number_at<std::uint16_t>(members, 0) == kCubin) {
        const auto packed = number_at<std::uint32_t>(members, 16);
        images.push_back({"sm_" + std::to_string(number_at<std::uint32_t>(members, 28)),
                          packed == 0 ? std::string(payload)
                                      : unpack(part(payload, 0, packed),
                                               number_at<std::uint64_t>(members, 56))});
      }
      members.remove_prefix(header + payload.size());
    }
  }
}

/// Returns how many bytes the bundle takes.
std::size_t add_bundle(std::string_view bundle, std::vector<Image>& images) {
  std::size_t at = kBundleMagic.size() + 8;
  std::size_t end = at;
  for (auto count = number_at<std::uint64_t>(bundle, kBundleMagic.size()); count > 0; --count) {
    const auto offset = number_at<std::uint64_t>(bundle, at);
    const auto image = part(bundle, offset, number_at<std::uint64_t>(bundle, at + 8));
    const auto target = part(bundle, at + 24, number_at<std::uint64_t>(bundle, at + 16));
    if (!image.empty() && contains(target, "gfx")) {
      images.push_back({std::string(target.substr(target.find("gfx"))), std::string(image)});
    }
    at += 24 + target.size();
    end = std::max(end, offset + image.size());
  }
  return end;
}

/// Clang's containers, one for each object, which --offload-compress packs with zstd.
void add_bundles(std::string_view section, std::vector<Image>& images) {
  for (std::size_t at = section.find_first_not_of('\0'); at < section.size();
       at = section.find_first_not_of('\0', at)) {
    const auto rest = section.substr(at);
    if (rest.starts_with(kBundleMagic)) {
      at += add_bundle(rest, images);
      continue;
    }
    const auto frame = rest.substr(0, 64).find(kZstdMagic);
    if (!rest.starts_with("CCOB") || frame == std::string_view::npos) {
      refuse();
    }
    const auto packed =
        part(rest, frame, ZSTD_findFrameCompressedSize(rest.data() + frame, rest.size() - frame));
    add_bundle(unpack(packed, ZSTD_getFrameContentSize(packed.data(), packed.size())), images);
    at += frame + packed.size();
  }
}

}  // namespace

std::vector<Image> images_in(std::string_view bytes) {
  const ElfFile file = parse_elf(bytes);
  if (file.machine == EM_CUDA || file.machine == EM_AMDGPU) {
    return {{"", std::string(bytes)}};
  }
  std::vector<Image> images;
  for (const auto& section : file.sections) {
    if (section.name == ".nv_fatbin") {
      add_fatbins(section.bytes, images);
    }
    if (section.name == ".hip_fatbin") {
      add_bundles(section.bytes, images);
    }
  }
  return images;
}

}  // namespace kjit
