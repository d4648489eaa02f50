// The CPU's table of library calls: an overload of `run` and of `prepare` for each kind of work.

#include "runtime/cpu/library_calls.h"

#include "ir/base/fail.h"
#include "runtime/cpu/attention/attention.h"
#include "runtime/cpu/custom_calls.h"
#include "runtime/cpu/matmul/matmul_steps.h"
#include "runtime/cpu/sort/sort.h"

namespace frit::runtime {
namespace {

using Steps = std::span<const ir::Step>;

std::size_t run(const ir::Matmul& /*matmul*/, Steps steps, const CallContext& context) {
  return run_matmuls(steps, context.code, context.frame, context.threads);
}

void prepare(const ir::Matmul& /*matmul*/, const ir::LibraryCall& call, const MachineCode& code) {
  prepare_matmul(call, code);
}

std::size_t run(const ir::Attention& attention, Steps steps, const CallContext& context) {
  const auto& call = std::get<ir::LibraryCall>(steps.front());
  const DType of_keys = attention.narrow_keys.value_or(call.dtype);
  const auto& scores = attention.score_kernel;
  attend(context.code.microkernels->attention(of_keys), call, context.frame, context.threads,
         scores ? context.code.kernels[scores->launch.kernel] : nullptr);
  return 1;
}

void prepare(const ir::Attention& attention, const ir::LibraryCall& call, const MachineCode& code) {
  const DType of_keys = attention.narrow_keys.value_or(call.dtype);
  prepare_attention(code.microkernels->attention(of_keys), attention.rules, call.dtype);
}

std::size_t run(const ir::Sort& sort, Steps steps, const CallContext& context) {
  const auto& call = std::get<ir::LibraryCall>(steps.front());
  const Frame& frame = context.frame;
  const Extents batch = frame.values_of(call.batch);
  const Extents strides = frame.values_of(call.operands[0].strides);
  sort_rows({.dtype = call.dtype,
             .batch = batch,
             .length = frame.value_of(sort.length),
             .count = frame.value_of(sort.count),
             .keys = frame.address_of(call.operands[0], call.dtype),
             .strides = strides,
             .result = frame.address_of(call.result)},
            context.threads);
  return 1;
}

void prepare(const ir::Sort& /*sort*/, const ir::LibraryCall& /*call*/,
             const MachineCode& /*code*/) {}

std::size_t run(const ir::BindSize& /*binding*/, Steps /*steps*/, const CallContext& /*context*/) {
  fail(Error::Kind::internal, "internal error: only the owner of a frame can bind a size");
}

void prepare(const ir::BindSize& /*binding*/, const ir::LibraryCall& /*call*/,
             const MachineCode& /*code*/) {}

std::vector<Array> arrays_at(const std::vector<ir::Strided>& places,
                             const std::vector<ir::TensorType>& types, const Frame& frame) {
  std::vector<Array> arrays;
  arrays.reserve(places.size());
  for (const ir::Strided& place : places) {
    const ir::TensorType& type = types[arrays.size()];
    arrays.push_back({.dtype = type.dtype,
                      .sizes = frame.values_of(type.sizes),
                      .strides = frame.values_of(place.strides),
                      .data = frame.address_of(place, type.dtype)});
  }
  return arrays;
}

const CustomCallLibrary& library_for(const ir::CustomCall& custom, const MachineCode& code) {
  return is_fft(custom) ? *code.fft : *code.linalg;
}

std::size_t run(const ir::CustomCall& custom, Steps steps, const CallContext& context) {
  const auto& step = std::get<ir::LibraryCall>(steps.front());
  const ir::Call<Array> call{custom.call.op,
                             arrays_at(step.operands, custom.call.operands, context.frame),
                             custom.call.arguments};
  const std::vector<Array> results = arrays_at(custom.results, custom.result_types, context.frame);
  library_for(custom, context.code).run(call, results, *context.code.microkernels, context.threads);
  return 1;
}

void prepare(const ir::CustomCall& custom, const ir::LibraryCall& /*call*/,
             const MachineCode& code) {
  library_for(custom, code).prepare(custom, *code.microkernels);
}

std::size_t run(const ir::Compound& /*compound*/, Steps /*steps*/, const CallContext& /*context*/) {
  fail(Error::Kind::internal, "internal error: scheduling leaves no compound call");
}

void prepare(const ir::Compound& /*compound*/, const ir::LibraryCall& /*call*/,
             const MachineCode& /*code*/) {}

}  // namespace

std::size_t run_library_call(std::span<const ir::Step> steps, const CallContext& context) {
  return std::visit([&](const auto& work) { return run(work, steps, context); },
                    std::get<ir::LibraryCall>(steps.front()).work);
}

void prepare_library_call(const ir::LibraryCall& call, const MachineCode& code) {
  std::visit([&](const auto& work) { prepare(work, call, code); }, call.work);
}

}  // namespace frit::runtime
