#include "runtime/executable.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "ir/fail.h"
#include "runtime/allocator.h"
#include "runtime/product.h"
#include "runtime/sort.h"
#include "runtime/threads.h"

namespace frit::runtime {
namespace {

template <class Item>
using List = std::pmr::vector<Item>;

std::int64_t padded(std::int64_t bytes) {
  constexpr auto alignment = static_cast<std::int64_t>(allocation_alignment);
  return (ir::ceil_div(std::max<std::int64_t>(bytes, 0), alignment) * alignment).constant();
}

void replace_first(std::string& text, std::string_view field, std::int64_t value) {
  if (const std::size_t place = text.find(field); place != std::string::npos) {
    text.replace(place, field.size(), std::to_string(value));
  }
}

/// One call. Its lists live on the stack until they outgrow it.
class Run {
 public:
  Run(const ir::Program& program, std::span<const Array* const> inputs,
      std::span<const std::int64_t> symbols, int threads)
      : program_(program), inputs_(inputs), symbols_(symbols), threads_(threads) {
    destinations_.reserve(program.boundary.destinations.size());
    for (const ir::Destination& destination : program.boundary.destinations) {
      const ir::TensorType& type = destination.type;
      destinations_.push_back(destination.input ? Array()
                                                : Array::allocate(type.dtype, values_of(type.sizes),
                                                                  values_of(type.strides)));
    }
    std::int64_t bytes = 0;
    slot_starts_.reserve(program.slot_bytes.size());
    for (const ir::SymInt& slot : program.slot_bytes) {
      slot_starts_.push_back(bytes);
      bytes = (ir::SymInt(bytes) + padded(value_of(slot))).constant();
    }
    if (!slot_starts_.empty()) {
      arena_ = allocate(bytes);
    }
  }

  void launch(const ir::Launch& launch, KernelFunction kernel) {
    const std::int64_t items = value_of(launch.items);
    if (items <= 0) {
      return;
    }
    buffers_.resize(launch.buffers.size());
    std::ranges::transform(launch.buffers, buffers_.begin(),
                           [this](ir::BufferId id) { return address_of(id); });
    numbers_.clear();
    append(launch.sizes);
    const std::int64_t cost = std::max<std::int64_t>(value_of(launch.item_cost), 1);
    const int workers = worker_count(items, cost, threads_);
    const std::int64_t scratch_bytes = padded(value_of(launch.scratch_bytes));
    const auto scratch =
        scratch_bytes == 0 ? nullptr : allocate((ir::SymInt(scratch_bytes) * workers).constant());
    faults_.assign(workers, {});
    parallel_for(items, cost, workers, [&](std::int64_t begin, std::int64_t end, int worker) {
      kernel(buffers_.data(), numbers_.data(), begin, end, scratch.get() + (worker * scratch_bytes),
             &faults_[worker]);
    });
    for (const Fault& fault : faults_) {
      if (fault.check != 0) {
        raise(launch.failures[fault.check - 1], fault.value);
      }
    }
  }

  /// Only a product has kernels.
  void perform(const ir::Routine& routine, const ProductKernels* kernels) {
    numbers_.clear();
    append(routine.batch);
    for (const ir::Strided& operand : routine.operands) {
      append(operand.strides);
    }
    const std::span<const std::int64_t> numbers = numbers_;
    const std::size_t batch = routine.batch.size();
    const auto first_element = [&](std::size_t position) {
      const ir::Strided& operand = routine.operands[position];
      return address_of(operand.buffer) +
             (value_of(operand.offset) * static_cast<std::int64_t>(size_of(routine.dtype)));
    };
    if (const auto* sort = std::get_if<ir::Sort>(&routine.work)) {
      const SortCall call{.dtype = routine.dtype,
                          .batch = numbers.first(batch),
                          .length = value_of(sort->length),
                          .count = value_of(sort->count),
                          .keys = first_element(0),
                          .strides = numbers.last(batch + 1),
                          .result = address_of(routine.result)};
      sort_rows(call, threads_);
      return;
    }
    const auto& product = std::get<ir::Product>(routine.work);
    const ProductCall call{.batch = numbers.first(batch),
                           .rows = value_of(product.rows),
                           .columns = value_of(product.columns),
                           .depth = value_of(product.depth),
                           .left = {first_element(0), numbers.subspan(batch, batch + 2)},
                           .right = {first_element(1), numbers.last(batch + 2)},
                           .result = address_of(routine.result)};
    multiply(*kernels, call, threads_);
  }

  Executable::Results results() {
    Executable::Results results;
    results.reserve(program_.boundary.results.size());
    for (const ir::Returned& returned : program_.boundary.results) {
      const ir::TensorType& type = returned.type;
      const bool is_input = returned.base == ir::Returned::Base::input;
      const Array& base = is_input ? *inputs_[returned.index] : destinations_[returned.index];
      results.push_back({.dtype = type.dtype,
                         .sizes = values_of(type.sizes),
                         .strides = values_of(type.strides),
                         .data = base.data + (value_of(type.offset) *
                                              static_cast<std::int64_t>(size_of(type.dtype))),
                         .owner = base.owner,
                         .is_number = type.is_number,
                         .read_only = base.read_only,
                         .names = type.names});
    }
    return results;
  }

 private:
  [[nodiscard]] std::int64_t value_of(const ir::SymInt& value) const {
    return value.is_constant() ? value.constant() : ir::evaluate(value, symbols_);
  }

  [[nodiscard]] Extents values_of(const ir::Shape& shape) const {
    Extents values(shape.size());
    std::ranges::transform(shape, values.begin(),
                           [this](const ir::SymInt& each) { return value_of(each); });
    return values;
  }

  void append(const ir::Shape& shape) {
    for (const ir::SymInt& each : shape) {
      numbers_.push_back(value_of(each));
    }
  }

  [[nodiscard]] std::byte* address_of(ir::BufferId id) const {
    const ir::Buffer& buffer = program_.buffers[id];
    if (buffer.kind == ir::Buffer::Kind::temporary) {
      return arena_.get() + slot_starts_[buffer.index] + value_of(buffer.origin);
    }
    return buffer.kind == ir::Buffer::Kind::input ? inputs_[buffer.index]->data
                                                  : destinations_[buffer.index].data;
  }

  [[noreturn]] void raise(const ir::Failure& failure, std::int64_t value) const {
    std::string message = failure.message;
    replace_first(message, "{value}", value);
    if (failure.limit) {
      replace_first(message, "{limit}", value_of(*failure.limit));
    }
    throw Error(failure.limit ? Error::Kind::index : Error::Kind::arithmetic, message);
  }

  const ir::Program& program_;
  std::span<const Array* const> inputs_;
  std::span<const std::int64_t> symbols_;
  int threads_;
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  List<Array> destinations_{&memory_};
  List<std::int64_t> slot_starts_{&memory_};
  List<std::byte*> buffers_{&memory_};
  List<std::int64_t> numbers_{&memory_};
  List<Fault> faults_{&memory_};
  std::shared_ptr<std::byte> arena_;
};

}  // namespace

Executable::Executable(ir::Program program, MachineCode code)
    : program_(std::move(program)), code_(std::move(code)) {}

Executable::Results Executable::run(std::span<const Array* const> inputs,
                                    std::span<const std::int64_t> symbols, int threads) const {
  Run run(program_, inputs, symbols, threads);
  for (std::size_t index = 0; index < program_.steps.size(); ++index) {
    if (const auto* launch = std::get_if<ir::Launch>(&program_.steps[index])) {
      run.launch(*launch, code_.kernels[launch->kernel]);
    } else {
      run.perform(std::get<ir::Routine>(program_.steps[index]), code_.products[index]);
    }
  }
  return run.results();
}

}  // namespace frit::runtime
