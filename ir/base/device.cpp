#include <frit/device.h>

#include <charconv>
#include <ostream>

#include "ir/base/fail.h"

namespace frit {
namespace {

Device parse(std::string_view name) {
  for (const Device::Kind kind : {Device::Kind::cpu, Device::Kind::cuda, Device::Kind::hip}) {
    const std::string_view prefix = name_of(kind);
    if (name == prefix) {
      return kind;
    }
    if (name.starts_with(prefix) && name[prefix.size()] == ':') {
      int index = 0;
      const char* const end = name.data() + name.size();
      const auto [stop, error] = std::from_chars(name.data() + prefix.size() + 1, end, index);
      if (error == std::errc() && stop == end) {
        return {kind, index};
      }
    }
  }
  fail(Error::Kind::argument,
       "a device is 'cpu', 'cuda' or 'hip', with an optional index as in 'cuda:1'; got '{}'", name);
}

}  // namespace

Device::Device(Kind kind, int index) : kind_(kind), index_(static_cast<std::uint8_t>(index)) {
  const int last = is_gpu() ? UINT8_MAX : 0;
  if (index < 0 || index > last) {
    fail(Error::Kind::argument, "the index of a {} device runs from 0 to {}, got {}", name_of(kind),
         last, index);
  }
}

Device::Device(std::string_view name) : Device(parse(name)) {}

std::string_view name_of(Device::Kind kind) {
  if (kind == Device::Kind::cpu) {
    return "cpu";
  }
  return kind == Device::Kind::cuda ? "cuda" : "hip";
}

std::string to_string(Device device) {
  return device.is_gpu() ? fmt::format("{}:{}", name_of(device.kind()), device.index()) : "cpu";
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace frit
