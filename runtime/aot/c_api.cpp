// The functions of frit/runtime.h. No exception leaves them.

#include <frit/runtime.h>

#include <algorithm>
#include <memory>
#include <new>
#include <string>

#include "ir/base/dtypes.h"
#include "ir/base/fail.h"
#include "runtime/aot/model.h"

struct frit_model : frit::runtime::aot::Model {
  using Model::Model;

  /// For each input that the C API takes, an array without memory whose dynamic sizes are -1.
  std::vector<frit::runtime::Array> input_types;
};

namespace frit::runtime::aot {
namespace {

static_assert(FRIT_U64 + 1 == ir::dtype_count && FRIT_C128 == static_cast<int>(DType::c128) &&
              FRIT_U64 == static_cast<int>(DType::u64));

std::string& last_error() {
  thread_local std::string message;
  return message;
}

frit_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::format:
    case Error::Kind::io:
      return FRIT_BAD_FILE;
    case Error::Kind::device:
      return FRIT_CANNOT_RUN_HERE;
    case Error::Kind::resource:
      return FRIT_OUT_OF_MEMORY;
    case Error::Kind::internal:
      return FRIT_INTERNAL_ERROR;
    default:
      return FRIT_BAD_INPUT;
  }
}

frit_status catching(const auto& work) noexcept {
  try {
    work();
    return FRIT_OK;
  } catch (const Error& error) {
    last_error() = error.what();
    return status_of(error.kind());
  } catch (const std::bad_alloc&) {
    last_error() = "out of memory";
    return FRIT_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return FRIT_INTERNAL_ERROR;
  }
}

void require(bool is_given, std::string_view what) {
  if (!is_given) {
    fail(Error::Kind::argument, "{} cannot be null", what);
  }
}

Array array_of(const frit_tensor& tensor, const std::string& name) {
  const auto refuse_if = [&](bool is_wrong, std::string_view problem) {
    if (is_wrong) {
      fail(Error::Kind::argument, "input '{}' has {}", name, problem);
    }
  };
  refuse_if(static_cast<std::size_t>(tensor.dtype) >= ir::dtype_count, "no valid dtype");
  refuse_if(tensor.rank < 0 || tensor.rank > ir::max_rank, "no valid rank");
  refuse_if(tensor.rank > 0 && tensor.sizes == nullptr, "null sizes");
  Array array{.dtype = static_cast<DType>(tensor.dtype),
              .sizes = Extents(tensor.sizes, tensor.sizes + tensor.rank),
              .strides = Extents(tensor.rank),
              .data = static_cast<std::byte*>(tensor.data)};
  std::int64_t stride = 1;
  for (int axis = tensor.rank; axis-- > 0;) {
    array.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : stride;
    refuse_if(array.sizes[axis] < 0, "a negative size");
    refuse_if(__builtin_mul_overflow(stride, array.sizes[axis], &stride), "too many elements");
  }
  refuse_if(array.data == nullptr && array.numel() > 0, "null data");
  return array;
}

bool varies(const Input& input) {
  return !input.fixed_bits;
}

std::vector<Array> types_of(std::span<const Input> inputs) {
  std::vector<Array> types;
  for (const Input& input : inputs) {
    if (varies(input)) {
      types.push_back({.dtype = input.type.dtype});
      for (const ir::SymInt& size : input.type.sizes) {
        types.back().sizes.push_back(size.is_constant() ? size.constant() : -1);
      }
    }
  }
  return types;
}

void call(Model& model, std::span<const frit_tensor> inputs, std::span<frit_tensor> outputs) {
  const auto wanted = static_cast<std::size_t>(std::ranges::count_if(model.inputs(), varies));
  if (inputs.size() != wanted || outputs.size() != model.outputs().size()) {
    fail(Error::Kind::argument,
         "the model has {} inputs and {} outputs, but the call has {} and {}", wanted,
         model.outputs().size(), inputs.size(), outputs.size());
  }
  detail::SmallVector<std::optional<Array>, 4> given;
  const frit_tensor* next = inputs.data();
  for (const Input& input : model.inputs()) {
    given.push_back(varies(input) ? std::optional(array_of(*next++, input.name)) : std::nullopt);
  }
  // Until all are allocated, a failure must leave the caller nothing to release.
  std::vector<std::unique_ptr<Array>> results;
  for (Array& result : model.call(given)) {
    results.push_back(std::make_unique<Array>(std::move(result)));
  }
  std::ranges::transform(results, outputs.begin(), [](std::unique_ptr<Array>& result) {
    Array* const array = result.release();
    return frit_tensor{.dtype = static_cast<frit_dtype>(array->dtype),
                       .rank = static_cast<int>(array->rank()),
                       .sizes = array->sizes.data(),
                       .data = array->data,
                       .strides = array->strides.data(),
                       .owner = array};
  });
}

}  // namespace
}  // namespace frit::runtime::aot

using namespace frit::runtime::aot;

frit_status frit_open(const frit_program* program, const char* weights, const frit_options* options,
                      frit_model** model) {
  return catching([&] {
    require(model != nullptr, "the place for the model");
    *model = nullptr;
    require(program != nullptr, "the program");
    require(weights != nullptr, "the path of the weights");
    const frit_options chosen = options != nullptr ? *options : frit_options{};
    auto opened = std::make_unique<frit_model>(
        *program, weights, Model::Options{chosen.threads, chosen.trust_weights != 0});
    opened->input_types = types_of(opened->inputs());
    *model = opened.release();
  });
}

void frit_close(frit_model* model) {
  delete model;
}

frit_status frit_call(frit_model* model, const frit_tensor* inputs, size_t input_count,
                      frit_tensor* outputs, size_t output_count) {
  return catching([&] {
    require(model != nullptr, "the model");
    require(inputs != nullptr || input_count == 0, "the inputs");
    require(outputs != nullptr || output_count == 0, "the outputs");
    call(*model, {inputs, input_count}, {outputs, output_count});
  });
}

void frit_release(frit_tensor* outputs, size_t count) {
  for (frit_tensor& output : std::span(outputs, count)) {
    delete static_cast<frit::runtime::Array*>(output.owner);
    output = {};
  }
}

void frit_seed(frit_model* model, uint64_t seed) {
  if (model != nullptr) {
    model->seed(seed);
  }
}

const char* frit_input_name(const frit_model* model, size_t index) {
  if (model == nullptr) {
    return nullptr;
  }
  for (const Input& input : model->inputs()) {
    if (varies(input) && index-- == 0) {
      return input.name.c_str();
    }
  }
  return nullptr;
}

const char* frit_output_name(const frit_model* model, size_t index) {
  if (model == nullptr || index >= model->outputs().size()) {
    return nullptr;
  }
  return model->outputs()[index].name.c_str();
}

frit_status frit_input_type(const frit_model* model, size_t index, frit_tensor* type) {
  return catching([&] {
    require(model != nullptr, "the model");
    require(type != nullptr, "the place for the type");
    if (index >= model->input_types.size()) {
      frit::fail(frit::Error::Kind::argument, "the model has {} inputs, so none is at {}",
                 model->input_types.size(), index);
    }
    const frit::runtime::Array& array = model->input_types[index];
    *type = {.dtype = static_cast<frit_dtype>(array.dtype),
             .rank = static_cast<int>(array.rank()),
             .sizes = array.sizes.data()};
  });
}

const char* frit_error() {
  return last_error().c_str();
}
