// From a program's loop nests to the text of its kernels.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/gpu/compiler.h"
#include "codegen/gpu/device_library.h"
#include "codegen/gpu/memory.h"
#include "ir/base/dtypes.h"
#include "ir/base/environment.h"
#include "ir/base/fail.h"
#include "ir/program/combine.h"

namespace frit::codegen::gpu {
namespace {

using ir::Expr;
using ir::Reduction;
using ir::SymInt;
using Scope = ValueWriter::Scope;

/// Every GPU allows 4 KiB of parameters. This many remain after those that every kernel takes.
constexpr std::size_t most_parameters = 508;

std::string_view operation_for(Reduction reduction, DType dtype) {
  constexpr auto names =
      std::to_array<std::string_view>({"Sum", "Prod", "Min", "Max", "ArgMin", "ArgMax"});
  // In memory, a bool is a byte that must stay 0 or 1.
  const bool is_any = dtype == DType::boolean && reduction == Reduction::sum;
  return names.at(static_cast<std::size_t>(is_any ? Reduction::max : reduction));
}

bool is_plain(const ir::Statement& statement) {
  return std::holds_alternative<ir::Store>(statement) ||
         std::holds_alternative<ir::Evaluate>(statement) ||
         std::holds_alternative<ir::Accumulate>(statement);
}

/// One thread's part of an accumulator.
struct Partial {
  ir::Accumulator accumulator;
  std::string name;
  std::string type;
  std::string identity;
  /// The type of an arg-reduction's positions.
  std::string_view position_type;
  Expr total;

  /// Whether it is a product of floats, which is kept as a `Scaled`.
  [[nodiscard]] bool is_scaled() const {
    return accumulator.reduction == Reduction::prod && ir::is_floating(accumulator.dtype);
  }

  /// What the program reads of `whole`, which has the type of this.
  [[nodiscard]] std::string result_of(const std::string& whole) const {
    using Result = ir::Accumulator::Result;
    if (!is_scaled()) {
      return position_type.empty() ? whole : whole + ".position";
    }
    if (accumulator.result == Result::value) {
      return fmt::format("unscaled({})", whole);
    }
    return whole + (accumulator.result == Result::exponent ? ".exponent" : ".significand");
  }
};

class KernelWriter {
 public:
  KernelWriter(std::string name, const ir::LoopNest& nest, const ir::Launch& launch, int warp_lanes,
               Unit& unit)
      : name_(std::move(name)),
        nest_(nest),
        launch_(launch),
        warp_lanes_(warp_lanes),
        writer_(*nest.pool, unit) {}

  std::string write() {
    const std::string parameters = declare_parameters();
    if (launch_.scratch_bytes != 0) {
      writer_.line("scratch += blockIdx.x * scratch_bytes;");
    }
    int stride = launch_.block_threads;
    for (const SymInt& axis : std::span(nest_.parallel).subspan(1)) {
      const auto extent = static_cast<int>(ir::extent_of(axis).constant());
      stride /= extent;
      const std::string name = writer_.new_name("t");
      writer_.line(fmt::format("const i32 {} = threadIdx.x / {} % {};", name, stride, extent));
      writer_.bind(axis, {name});
    }
    write_loop(nest_.parallel.front(), "blockIdx.x", "gridDim.x", nest_.body);
    return fmt::format(
        "{}{}extern \"C\" __global__ void __launch_bounds__({}) {}(\n    {}) {{\n{}}}\n",
        shared_array("shared", nest_.shared_bytes), shared_array("exchange", exchange_bytes_),
        launch_.block_threads, name_, parameters, writer_.text());
  }

 private:
  [[nodiscard]] std::string shared_array(std::string_view role, std::int64_t bytes) const {
    return bytes == 0 ? ""
                      : fmt::format("__shared__ Pack<u32, 4> {}_{}[{}];\n", name_, role,
                                    (bytes + 15) / 16);
  }

  std::string declare_parameters() {
    if (launch_.buffers.size() + launch_.sizes.size() > most_parameters) {
      fail(Error::Kind::resource,
           "a GPU kernel would take {} tensors and {} sizes; the limit is {}",
           launch_.buffers.size(), launch_.sizes.size(), most_parameters);
    }
    for (const auto& values : {ir::expressions_in(nest_.body), ir::stores_in(nest_.body)}) {
      for (const Expr value : values) {
        if (value->kind == ir::ExprNode::Kind::load) {
          writer_.pointers[value->slot].dtype = value->dtype;
        }
      }
    }
    writer_.pointers[ir::scratch_buffer] = {"scratch"};
    writer_.pointers[ir::shared_buffer] = {name_ + "_shared"};
    std::string parameters;
    for (ir::BufferId buffer = 0; buffer < launch_.buffers.size(); ++buffer) {
      ValueWriter::Pointer& pointer = writer_.pointers[buffer];
      pointer.name = fmt::format("b{}", buffer);
      parameters +=
          fmt::format("{}* {}, ", memory_type(pointer.dtype.value_or(DType::u8)), pointer.name);
    }
    for (std::size_t symbol = 0; symbol < launch_.sizes.size(); ++symbol) {
      parameters += fmt::format("i64 s{}, ", symbol);
    }
    return parameters + "char* scratch, i64 scratch_bytes, Fault* fault, i64 first_check";
  }

  void write_loop(const SymInt& axis, std::string_view start, std::string_view step,
                  const ir::Block& body) {
    const std::string extent = writer_.index(ir::extent_of(axis)).text;
    // The last step may pass the extent by as much again.
    const Index counter{writer_.new_name("a"), !fits_32_bits(ir::extent_of(axis) * 2)};
    writer_.line("#pragma unroll 1");
    const Scope scope(writer_, fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})",
                                           counter.type(), counter.text, start, extent, step));
    writer_.bind(axis, counter);
    write_block(body);
  }

  void write_block(const ir::Block& block) {
    for (auto next = block.begin(); next != block.end();) {
      const auto end = std::find_if_not(next, block.end(), is_plain);
      if (end != next) {
        write_run({std::exchange(next, end), end});
      } else {
        write_structure(*next++);
      }
    }
  }

  void write_structure(const ir::Statement& statement) {
    if (const auto* loop = std::get_if<ir::Loop>(&statement)) {
      write_loop(loop->axis, "0", "1", loop->body);
    } else if (const auto* reduce = std::get_if<ir::Reduce>(&statement)) {
      write_reduce(*reduce);
    } else if (const auto* search = std::get_if<ir::Search>(&statement)) {
      write_search(*search);
    } else {
      ensure(std::holds_alternative<ir::Barrier>(statement), "a GPU's threads do not branch");
      writer_.line("__syncthreads();");
    }
  }

  void write_run(std::span<const ir::Statement> run) {
    std::vector<Expr> values;
    for (const ir::Statement& statement : run) {
      std::ranges::copy(ir::values_of(statement), std::back_inserter(values));
    }
    write_loads(writer_, values);
    std::vector<ir::Store> stores;
    for (const ir::Statement& statement : run) {
      for (const Expr value : ir::values_of(statement)) {
        writer_.value(value);
      }
      const auto* store = std::get_if<ir::Store>(&statement);
      if (store != nullptr && store->combine) {
        const DType dtype = store->address->dtype;
        const std::string element = writer_.element(store->address);
        write_if(writer_, store->address,
                 fmt::format("combine({}(), &{}, {}({}));", operation_for(*store->combine, dtype),
                             element, memory_type(dtype), writer_.value(store->value)));
      } else if (store != nullptr) {
        stores.push_back(*store);
      } else if (const auto* step = std::get_if<ir::Accumulate>(&statement)) {
        write_step(*step);
      }
    }
    write_stores(writer_, stores);
  }

  Partial start(const ir::Accumulator& accumulator, const ir::Block& body) {
    ir::ExprPool constants;
    Partial partial{.accumulator = accumulator,
                    .name = writer_.new_name("total"),
                    .type = std::string(register_type(accumulator.dtype)),
                    .identity = writer_.value(
                        identity_of(accumulator.reduction, accumulator.dtype, constants))};
    if (ir::finds_position(accumulator.reduction)) {
      partial.position_type = has_wide_positions(body) ? "i64" : "i32";
      partial.type = fmt::format("Ranked<{}, {}>", partial.type, partial.position_type);
      partial.identity = fmt::format("{}{{{}, 0}}", partial.type, partial.identity);
    } else if (partial.is_scaled()) {
      partial.type = "Scaled";
      partial.identity = "Scaled{1, 0}";
    }
    writer_.line(fmt::format("{} {} = {};", partial.type, partial.name, partial.identity));
    return partial;
  }

  static bool has_wide_positions(const ir::Block& body) {
    std::vector<Expr> positions;
    ir::for_each_statement(body, [&](const ir::Statement& statement) {
      if (const auto* step = std::get_if<ir::Accumulate>(&statement); step && step->position) {
        positions.push_back(step->position);
      }
    });
    return std::ranges::any_of(ir::reachable(positions), [](Expr part) {
      return part->dtype == DType::i64 &&
             (part->kind == ir::ExprNode::Kind::load || !fits_32_bits(part->index + part->bits));
    });
  }

  /// A call of one of the functions of the accumulator's team.
  std::string collective(const Partial& partial, std::string_view function,
                         const std::string& arguments) {
    const ir::Accumulator& accumulator = partial.accumulator;
    const int in_warp = std::clamp(warp_lanes_ / accumulator.thread_stride, 1, accumulator.threads);
    const bool spans_warps = in_warp < accumulator.threads;
    if (spans_warps) {
      const bool is_pair = partial.is_scaled() || !partial.position_type.empty();
      const auto cell_bytes = is_pair ? 16 : size_of(accumulator.dtype);
      exchange_bytes_ = std::max(
          exchange_bytes_, static_cast<std::int64_t>(cell_bytes) * launch_.block_threads / in_warp);
    }
    return fmt::format("Team<{}, {}, {}>::{}({}(), {}, {}, {})", launch_.block_threads,
                       accumulator.threads, accumulator.thread_stride, function,
                       operation_for(accumulator.reduction, accumulator.dtype), partial.name,
                       arguments, spans_warps ? name_ + "_exchange" : "nullptr");
  }

  void write_step(const ir::Accumulate& step) {
    Partial& partial = partials_.at(step.accumulator->slot);
    const ir::Accumulator& accumulator = partial.accumulator;
    std::string term = writer_.value(step.value);
    if (partial.is_scaled()) {
      term =
          fmt::format("scaled({}, {})", term, step.position ? writer_.value(step.position) : "0");
    } else if (step.position) {
      term = fmt::format("{}{{{}, {}({})}}", partial.type, term, partial.position_type,
                         writer_.value(step.position));
    }
    if (accumulator.is_scan) {
      const std::string before = collective(partial, "scan", term);
      writer_.define(
          step.accumulator,
          partial.result_of(step.position ? fmt::format("mul({}, {})", before, term) : before));
      return;
    }
    writer_.line(fmt::format("{0} = {1}::apply({0}, {2});", partial.name,
                             operation_for(accumulator.reduction, accumulator.dtype), term));
    partial.total = step.accumulator;
  }

  void write_reduce(const ir::Reduce& reduce) {
    for (const ir::Accumulator& accumulator : reduce.accumulators) {
      partials_.emplace(accumulator.id, start(accumulator, reduce.body));
    }
    write_block(reduce.body);
    for (const ir::Accumulator& accumulator : reduce.accumulators) {
      const Partial& partial = partials_.at(accumulator.id);
      if (!accumulator.is_scan) {
        const std::string total =
            accumulator.threads == 1 ? partial.name : collective(partial, "join", partial.identity);
        writer_.define(partial.total, partial.result_of(total));
      }
    }
  }

  void write_search(const ir::Search& search) {
    const Index extent = writer_.index(ir::extent_of(search.axis));
    const std::string low = writer_.new_name("low");
    const std::string high = writer_.new_name("high");
    writer_.line(fmt::format("{} {} = 0, {} = {};", extent.type(), low, high, extent.text));
    {
      const Scope scope(writer_, fmt::format("while ({} < {})", low, high));
      const Index middle{writer_.new_name("a"), extent.is_wide};
      writer_.line(fmt::format("const {0} {1} = {2} + (({3} - {2}) >> 1);", middle.type(),
                               middle.text, low, high));
      writer_.bind(search.axis, middle);
      writer_.line(fmt::format("if ({0}) {1} = {3} + 1; else {2} = {3};",
                               writer_.value(search.condition), low, high, middle.text));
    }
    writer_.define(search.count, low);
  }

  std::string name_;
  const ir::LoopNest& nest_;
  const ir::Launch& launch_;
  int warp_lanes_;
  ValueWriter writer_;
  std::map<std::uint32_t, Partial> partials_;
  std::int64_t exchange_bytes_ = 0;
};

}  // namespace

std::string kernel_name(std::size_t number) {
  return fmt::format("kernel{}", number);
}

std::string source_text(const ir::Program& program, const Architecture& architecture) {
  std::vector<const ir::Launch*> launches(program.kernels.size());
  ir::for_each_leaf(program.steps, [&](const ir::Step& step) {
    if (const auto* launch = std::get_if<ir::Launch>(&step)) {
      const ir::Launch* other = std::exchange(launches[launch->kernel], launch);
      ensure(launch->block_threads > 0, "the program was scheduled for a GPU");
      ensure(other == nullptr || (other->buffers.size() == launch->buffers.size() &&
                                  other->sizes.size() == launch->sizes.size()),
             "the launches of one kernel have the same parameters");
    }
  });
  Unit unit{.is_cuda = architecture.dialect == Dialect::cuda};
  std::string kernels;
  for (std::size_t number = 0; number < launches.size(); ++number) {
    kernels += '\n' + ir::in_standard_environment([&] {
                 return KernelWriter(kernel_name(number), *program.kernels[number],
                                     *launches[number], architecture.warp_lanes, unit)
                     .write();
               });
  }
  std::string functions;
  for (const auto& [name, definition] : unit.functions) {
    functions += '\n' + definition;
  }
  return fmt::format("// Compile with {}\nnamespace frit {{\n{}{}{}\n}}  // namespace frit\n",
                     fmt::join(options_for(architecture), " "), device_library(architecture),
                     functions, kernels);
}

}  // namespace frit::codegen::gpu
