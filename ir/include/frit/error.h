#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace frit {

/// Everything that frit throws.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    argument,     ///< A value that the function does not accept.
    shape,        ///< Sizes or strides that do not fit together.
    dtype,        ///< An element type that the op does not take.
    index,        ///< An axis or an element index out of range.
    arithmetic,   ///< Integer division by zero.
    trace,        ///< Something that cannot be done to a traced value.
    unsupported,  ///< Valid, but not something that frit does.
    format,       ///< A file or graph that is malformed.
    io,           ///< A file that cannot be read or written.
    resource,     ///< Memory ran out, or a stated limit was passed.
    device,       ///< Mixed devices, or a GPU or its libraries missing or failing.
    internal,     ///< A fault in frit.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace frit
