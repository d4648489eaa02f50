#pragma once

// What `frit build` tells the static runtime about a model. It is stored in the object file, beside
// the machine code, so only a runtime from the same sources ever reads it.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/target.h"
#include "ir/program/program.h"
#include "runtime/aot/weights.h"
#include "runtime/cpu/microkernel_tables.h"

/// The one symbol that an object file exports. Every field is a word of 64 bits.
struct frit_program {
  /// The `runtime_id` of the frit that built it. It is first in every version of this struct.
  std::uint64_t runtime_id;
  /// An encoded `Description`.
  const char* description;
  std::uint64_t description_bytes;
  /// The kernels and the microkernels.
  const frit::runtime::AnyFunction* functions;
  /// Null unless the model calls them.
  const frit::runtime::CustomCallLibrary* fft;
  const frit::runtime::CustomCallLibrary* linalg;
};

namespace frit::runtime::aot {

/// A hash of the static runtime's sources. The build writes its definition.
std::uint64_t runtime_id();

struct Input {
  std::string name;
  /// Each size is a constant, or a symbol that the input binds. The strides leave no gaps.
  ir::TensorType type;
  /// Set if it is an integer that the code takes as a size. It is a constant or a symbol.
  std::optional<ir::SymInt> integer;
  /// Set if it is a number that the model fixes. The C API leaves such inputs out.
  std::optional<std::int64_t> fixed_bits;
  bool is_written = false;
};

struct Output {
  std::string name;
  ir::TensorType type;
};

/// The memory of a weight, or of a value that was computed from weights.
struct Weight {
  /// Where it starts in the file. A weight that is written, and starts as zeros, is not stored.
  std::optional<std::int64_t> start;
  std::int64_t bytes = 0;
  /// Bytes to the element whose indices are all zero.
  std::int64_t origin = 0;
  /// Each model that is opened has its own copy of such a weight.
  bool is_written = false;
};

/// Where one input of a program comes from.
struct Source {
  enum class Kind : std::uint8_t { unused, input, weight, random_key, flow_key };
  Kind kind = Kind::unused;
  /// Among those of its kind.
  std::size_t index = 0;
};

/// The model, compiled for the calls that pass some guards.
struct Variant {
  std::vector<ir::Guard> guards;
  std::size_t symbol_count = 0;
  std::vector<Source> sources;
  /// It is stored without its loop nests.
  ir::Program program;
  /// For each kernel, its position among the functions, and whether it has a recurrence.
  std::vector<std::size_t> kernels;
  std::vector<bool> has_recurrence;
};

struct Microkernel {
  /// See `number_of`.
  std::uint64_t number = 0;
  /// Its position among the functions.
  std::size_t function = 0;
};

/// A guard of the model's file, in the variants' symbols.
struct FileGuard {
  ir::Guard guard;
  /// The place in the user's program that caused it. Empty if that is not known.
  std::string source;
};

struct Description {
  ir::Target target;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// How many keys a call draws for random ops, and for branches and loops that hold such ops.
  std::size_t random_keys = 0;
  std::size_t flow_keys = 0;
  WeightFileId weight_file;
  std::vector<Weight> weights;
  /// A call runs the first whose guards hold.
  std::vector<Variant> variants;
  /// These only explain a call that no variant serves.
  std::vector<FileGuard> file_guards;
  /// In ascending order of their numbers.
  std::vector<Microkernel> microkernels;
};

std::string encode(Description description);
Description decode(std::string_view bytes);

}  // namespace frit::runtime::aot
