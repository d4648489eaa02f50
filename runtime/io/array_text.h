#pragma once

#include <iosfwd>
#include <string>

#include "runtime/core/array.h"

namespace frit::runtime {

/// Prints the elements as nested lists, to follow the array's type. It starts with a space, or with
/// a new line if there are several rows. A large array shows only the ends of each axis.
void print_elements(std::ostream& stream, const Array& array);

/// Such as "0.5" if the array is of rank 0, and otherwise its type.
std::string text_of(const Array& number);

}  // namespace frit::runtime
