#include "runtime/aot/model.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "ir/base/fail.h"
#include "runtime/aot/arguments.h"
#include "runtime/aot/processor.h"
#include "runtime/core/allocator.h"
#include "runtime/core/float_state.h"
#include "runtime/core/splitmix.h"
#include "runtime/io/command_files.h"

namespace frit::runtime::aot {
namespace {

Description description_of(const frit_program& program) {
  if (program.runtime_id != runtime_id()) {
    fail(Error::Kind::device,
         "the model was built by another version of frit than the runtime that it is linked with; "
         "run `frit build` again");
  }
  Description description = decode({program.description, program.description_bytes});
  require_processor(description.target);
  return description;
}

MicrokernelTables::Loader loader_of(const Description& description, const frit_program& program) {
  return [&all = description.microkernels, &program](const MicrokernelName& name) {
    const std::uint64_t number = number_of(name);
    const auto found = std::ranges::lower_bound(all, number, {}, &Microkernel::number);
    ensure(found != all.end() && found->number == number,
           "a built program has every microkernel that its library calls need");
    return LoadedMicrokernel{program.functions[found->function]};
  };
}

Array array_of(const Weight& weight, const std::shared_ptr<std::byte>& file) {
  if (!weight.is_written) {
    return {.data = file.get() + *weight.start + weight.origin, .owner = file, .read_only = true};
  }
  const std::shared_ptr<std::byte> own = allocate(weight.bytes);
  if (weight.start) {
    std::memcpy(own.get(), file.get() + *weight.start, weight.bytes);
  } else {
    std::memset(own.get(), 0, weight.bytes);
  }
  return {.data = own.get() + weight.origin, .owner = own};
}

/// A variant also has the compiler's guards, so one of the file's says more, if one fails too.
std::string explain(const Arguments& arguments, const ir::Guard& failed,
                    const Description& description) {
  for (const auto& [guard, source] : description.file_guards) {
    if (arguments.first_failure({&guard, 1}, {}) != nullptr) {
      return arguments.describe_failure(guard) +
             (source.empty() ? "" : "; the guard comes from " + source);
    }
  }
  return arguments.describe_failure(failed);
}

}  // namespace

Model::Model(const frit_program& program, const std::filesystem::path& weights, Options options)
    : description_(description_of(program)),
      threads_(options.threads),
      microkernels_(description_.target, loader_of(description_, program)) {
  if (threads_ < 0) {
    fail(Error::Kind::argument, "threads cannot be negative, got {}", threads_);
  }
  const std::shared_ptr<std::byte> file =
      map_weights(weights, description_.weight_file, options.trusts_weights, threads_);
  for (const Weight& weight : description_.weights) {
    weights_.push_back(array_of(weight, file));
    if (weight.is_written) {
      written_weights_.push_back({.dtype = DType::u8,
                                  .sizes = {weight.bytes},
                                  .strides = {1},
                                  .data = weights_.back().data - weight.origin});
    }
  }
  for (Variant& variant : description_.variants) {
    MachineCode code{.has_recurrence = variant.has_recurrence,
                     .microkernels = &microkernels_,
                     .fft = program.fft,
                     .linalg = program.linalg};
    for (const std::size_t function : variant.kernels) {
      code.kernels.push_back(reinterpret_cast<KernelFunction>(program.functions[function]));
    }
    executables_.emplace_back(std::move(variant.program), std::move(code));
  }
  if (description_.random_keys + description_.flow_keys > 0) {
    random_counter_ = flow_counter_ = splitmix::entropy();
  }
}

void Model::seed(std::uint64_t seed) {
  random_counter_ = flow_counter_ = splitmix::mix(seed);
  is_seeded_ = true;
}

std::vector<Array> Model::draw_keys(std::size_t count, Counter& counter, std::uint64_t step) const {
  std::vector<Array> keys(count);
  for (Array& key : keys) {
    const std::uint64_t salt = is_seeded_ ? 0 : splitmix::mix(getpid());
    key = number_array(DType::i64,
                       static_cast<std::int64_t>(splitmix::mix((counter += step) + salt)));
  }
  return keys;
}

Results Model::call(std::span<const std::optional<Array>> given) {
  Arguments arguments(description_.inputs, given);
  arguments.check_apart_from(written_weights_);
  // Every variant gets the same keys. Drawing again until guards hold would bias the draws.
  const auto random_keys = draw_keys(description_.random_keys, random_counter_, splitmix::step);
  const auto flow_keys = draw_keys(description_.flow_keys, flow_counter_, -splitmix::step);
  const Array unused;
  const auto array_for = [&](const Source& source) -> const Array* {
    switch (source.kind) {
      case Source::Kind::input:
        return &arguments.array(source.index);
      case Source::Kind::weight:
        return &weights_[source.index];
      case Source::Kind::random_key:
        return &random_keys[source.index];
      case Source::Kind::flow_key:
        return &flow_keys[source.index];
      default:
        return &unused;
    }
  };

  // Kernels compute values that they then discard, which must not trap.
  const FloatScope quiet(FloatState::current().without_traps());
  std::vector<std::string> refusals;
  for (std::size_t number = 0; number < executables_.size(); ++number) {
    const Variant& variant = description_.variants[number];
    const Executable& executable = executables_[number];
    const std::span<const std::int64_t> symbols = arguments.symbols(variant.symbol_count);
    if (const ir::Guard* failed =
            arguments.first_failure(variant.guards, executable.program().bound_symbols)) {
      refusals.push_back(refusals.empty() ? explain(arguments, *failed, description_) : "");
      continue;
    }
    detail::SmallVector<const Array*, 16> arrays(variant.sources.size());
    std::ranges::transform(variant.sources, arrays.begin(), array_for);
    try {
      Results results = executable.run(arrays, symbols, threads_);
      arguments.write_back();
      return results;
    } catch (const SizeGuardError& error) {
      // No input is written before the last guard, so another variant can take over.
      refusals.insert(refusals.begin(), error.what());
    }
  }
  throw Error(Error::Kind::shape, refusals.front());
}

}  // namespace frit::runtime::aot
