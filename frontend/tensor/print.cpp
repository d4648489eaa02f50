// Printing a tensor.

#include <frit/tensor.h>

#include <ostream>

#include "frontend/dispatch/access.h"
#include "frontend/dispatch/devices.h"
#include "frontend/dispatch/mode.h"
#include "runtime/io/array_text.h"

namespace frit {

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) {
    return stream << "<undefined>";
  }
  stream << to_string(frontend::type_of(tensor));
  if (tensor.device().is_gpu()) {
    stream << " on " << tensor.device();
  }
  if (frontend::is_tracing()) {
    return stream << " <traced>";
  }
  const auto* array = std::get_if<runtime::Array>(&frontend::state_of(tensor).content);
  if (array == nullptr) {
    return stream << " <meta>";
  }
  print_elements(stream, frontend::moved_to({}, *array));
  return stream;
}

}  // namespace frit
