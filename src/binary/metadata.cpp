#include "binary/metadata.hpp"

#include <elf.h>

#include <nlohmann/json.hpp>

#include "binary/bytes.hpp"
#include "util/error.hpp"

namespace kjit::binary {
namespace {

/// Finds nesting that would overflow the stack of the library's recursive reader.
class DepthCheck : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool key(string_t& /*name*/) override { return true; }
  bool start_object(std::size_t size) override { return start_array(size); }
  bool end_object() override { return end_array(); }
  bool start_array(std::size_t /*size*/) override { return ++depth_ < 32; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  int depth_ = 0;
};

void visit_metadata(std::string_view metadata, const HsacoVisitor& visit) {
  DepthCheck check;
  if (!nlohmann::json::sax_parse(metadata, &check, nlohmann::json::input_format_t::msgpack)) {
    throw Error(Fault::failed, "the code object's metadata is damaged");
  }
  try {
    const auto root = nlohmann::json::from_msgpack(metadata);
    const std::string target = root.value("amdhsa.target", "");
    for (const auto& kernel : root.at("amdhsa.kernels")) {
      visit(kernel, target);
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(Fault::failed,
                std::string("the code object's metadata is damaged: ") + error.what());
  }
}

}  // namespace

/// Each attribute is a format byte, a kind byte, and two bytes that are the value or its length.
Attributes attributes_in(std::string_view info) {
  constexpr char kHasLength = 4;
  Attributes attributes;
  for (std::size_t at = 0; at + 4 <= info.size();) {
    const bool has_length = info[at] == kHasLength;
    const std::size_t length = has_length ? number_at<std::uint16_t>(info, at + 2) : 0;
    attributes.emplace_back(static_cast<Attribute>(info[at + 1]),
                            has_length ? info.substr(at + 4, length) : info.substr(at + 2, 2));
    at += 4 + length;
  }
  return attributes;
}

std::uint32_t word_at(std::string_view value, std::size_t index) {
  return number_at<std::uint32_t>(value, 4 * index);
}

void visit_hsaco_kernels(std::string_view notes, const HsacoVisitor& visit) {
  constexpr std::uint32_t kMetadataNote = 32;
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto note = number_at<Elf64_Nhdr>(notes, at);
    at += sizeof note + padded(note.n_namesz);
    if (note.n_type == kMetadataNote && at <= notes.size()) {
      visit_metadata(notes.substr(at, note.n_descsz), visit);
    }
    at += padded(note.n_descsz);
  }
}

std::uint32_t number_in(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_number_unsigned() ? object[key].get<std::uint32_t>()
                                                                  : 0;
}

}  // namespace kjit::binary
