#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>

#include "ir/base/dtypes.h"
#include "ir/program/loops.h"
#include "ir/program/program.h"

namespace frit::ir {
namespace {

std::string constant_text(Expr value) {
  if (value->dtype == DType::u64) {
    return fmt::format("{}:u64", static_cast<std::uint64_t>(value->bits));
  }
  if (!is_floating(value->dtype)) {
    return fmt::format("{}:{}", value->bits, name_of(value->dtype));
  }
  const double real = real_value(value);
  if (std::isnan(real)) {
    return fmt::format("nan({:#x}):{}", value->bits, name_of(value->dtype));
  }
  return value->dtype == DType::f32 ? fmt::format("{}:f32", static_cast<float>(real))
                                    : fmt::format("{}:f64", real);
}

std::string name_of(Expr value) {
  switch (value->kind) {
    case ExprNode::Kind::constant:
      return constant_text(value);
    case ExprNode::Kind::accumulator:
      return value->index == 0 ? fmt::format("acc{}", value->slot)
                               : fmt::format("acc{}[{}]", value->slot, to_string(value->index));
    default:
      return fmt::format("v{}", value->id);
  }
}

std::string buffer_name(BufferId buffer) {
  if (buffer < shared_buffer) {
    return fmt::format("b{}", buffer);
  }
  return buffer == scratch_buffer ? "scratch" : "shared";
}

std::string element_text(Expr load) {
  const std::string buffer = buffer_name(load->slot);
  const Expr condition = load->operands[0];
  return fmt::format("{}[{}]{}", buffer, to_string(load->index),
                     is_true(condition) ? "" : " if " + name_of(condition));
}

std::string definition_of(Expr value) {
  std::vector<std::string> operands;
  for (const Expr operand : value->operands) {
    operands.push_back(name_of(operand));
  }
  switch (value->kind) {
    case ExprNode::Kind::index:
      return to_string(value->index);
    case ExprNode::Kind::nonnegative:
      return to_string(value->index) + " >= 0";
    case ExprNode::Kind::load:
      return element_text(value) +
             (value->bits == 0 ? "" : fmt::format(" in state {}", value->bits));
    case ExprNode::Kind::check:
      return fmt::format("check{}({})", value->slot, fmt::join(operands, ", "));
    case ExprNode::Kind::rarely:
      return fmt::format("rarely({})", fmt::join(operands, ", "));
    default:
      return fmt::format("{}({})", info_of(value->primitive).name, fmt::join(operands, ", "));
  }
}

std::string range_text(const SymInt& axis) {
  return fmt::format("{} < {}", to_string(axis), to_string(extent_of(axis)));
}

std::string vector_text(int lanes, int unroll) {
  return lanes == 1 && unroll == 1 ? "" : fmt::format(" in {} x {} lanes", unroll, lanes);
}

class NestPrinter {
 public:
  std::string print(const LoopNest& nest) {
    if (nest.shared_bytes > 0) {
      line(fmt::format("shared: {} bytes", nest.shared_bytes));
    }
    std::vector<std::string> axes;
    for (const SymInt& axis : nest.parallel) {
      note_ranges(axis);
      axes.push_back(range_text(axis));
    }
    line(axes.empty() ? "once:" : fmt::format("parallel {}:", fmt::join(axes, ", ")));
    print(nest.body);
    for (const std::string& note : notes_) {
      line(note);
    }
    return std::move(text_);
  }

 private:
  void line(const std::string& content) { text_ += std::string(2 * depth_, ' ') + content + '\n'; }

  /// Code may rely on the range of a variable, which its name does not show.
  void note_ranges(const SymInt& index) {
    for_each_atom(index, [this](const SymInt& part) {
      const Atom& atom = *part.as_atom();
      if (atom.kind == Atom::Kind::symbol && atom.bounds.low < 0) {
        notes_.insert(fmt::format("where {} may be negative", to_string(part)));
      } else if (atom.kind == Atom::Kind::indirect) {
        notes_.insert("where " + range_text(part));
      }
    });
  }

  void define(const std::vector<Expr>& values) {
    for (const Expr value : reachable(values)) {
      const bool named =
          value->kind == ExprNode::Kind::constant || value->kind == ExprNode::Kind::accumulator;
      if (!named && defined_.insert(value->id).second) {
        note_ranges(value->index);
        line(fmt::format("{}: {} = {}", name_of(value), frit::name_of(value->dtype),
                         definition_of(value)));
      }
    }
  }

  void print(const Block& block) {
    const auto defined_outside = defined_;
    ++depth_;
    for (const Statement& statement : block) {
      define(values_of(statement));
      std::visit([this](const auto& kind) { print_one(kind); },
                 static_cast<const Statement::variant&>(statement));
    }
    --depth_;
    defined_ = defined_outside;
  }

  void print_one(const Store& store) {
    note_ranges(store.address->index);
    const std::string_view how = store.combine ? ir::name_of(*store.combine) : "";
    line(fmt::format("{} {}= {}{}", element_text(store.address), how, name_of(store.value),
                     store.is_streamed ? " streamed" : ""));
  }

  void print_one(const Evaluate& /*evaluate*/) {}

  void print_one(const Prefetch& prefetch) { line("prefetch " + element_text(prefetch.address)); }

  void print_one(const Accumulate& step) {
    line(fmt::format("{} <- {}{}", name_of(step.accumulator), name_of(step.value),
                     step.position ? " at " + name_of(step.position) : ""));
  }

  void print_one(const Reduce& reduce) {
    for (const Accumulator& each : reduce.accumulators) {
      line(fmt::format("acc{} = {}{} of {}{}", each.id, each.is_scan ? "running " : "",
                       ir::name_of(each.reduction), frit::name_of(each.dtype),
                       vector_text(each.lanes, each.unroll)));
      if (each.result != Accumulator::Result::value) {
        line(each.result == Accumulator::Result::exponent ? "  its exponent" : "  its significand");
      }
      if (each.threads > 1) {
        line(fmt::format("  across {} threads, {} apart", each.threads, each.thread_stride));
      }
    }
    print(reduce.body);
  }

  void print_one(const Loop& loop) {
    note_ranges(loop.axis);
    line(fmt::format("for {}{}{}:", range_text(loop.axis), vector_text(loop.lanes, loop.unroll),
                     loop.may_repeat ? ", overlapping" : ""));
    print(loop.body);
  }

  void print_one(const Barrier& /*barrier*/) { line("barrier"); }

  void print_one(const Search& search) {
    line(fmt::format("{} = count of {} where {}", name_of(search.count), range_text(search.axis),
                     name_of(search.condition)));
  }

  void print_one(const Assign& assign) {
    line(fmt::format("next {} = {}", name_of(assign.variable), name_of(assign.value)));
  }

  void print_one(const Recurrence& recurrence) {
    for (const auto& [variable, value] : recurrence.variables) {
      line(fmt::format("first {} = {}", name_of(variable), name_of(value)));
    }
    note_ranges(recurrence.axis.value_or(0));
    line(fmt::format("repeat{}{}:", recurrence.axis ? " for " + range_text(*recurrence.axis) : "",
                     recurrence.condition ? " while " + name_of(recurrence.condition) : ""));
    print(recurrence.body);
  }

  void print_one(const Branch& branch) {
    line(fmt::format("if {}:", name_of(branch.condition)));
    print(branch.if_true);
    line("else:");
    print(branch.if_false);
  }

  std::string text_;
  std::size_t depth_ = 0;
  std::unordered_set<int> defined_;
  std::set<std::string> notes_;
};

std::string buffer_text(const Buffer& buffer) {
  constexpr std::array kinds{"input", "output", "slot"};
  const std::string name =
      fmt::format("{}{}", kinds.at(static_cast<int>(buffer.kind)), buffer.index);
  return buffer.origin == 0 ? name : fmt::format("{}@{}", name, to_string(buffer.origin));
}

using BufferNames = std::function<std::string(BufferId)>;

std::string launch_text(const Launch& launch, const BufferNames& name) {
  std::vector<std::string> arguments;
  arguments.reserve(launch.buffers.size());
  for (const BufferId buffer : launch.buffers) {
    arguments.push_back(fmt::format("b{}={}", arguments.size(), name(buffer)));
  }
  for (std::size_t symbol = 0; symbol < launch.sizes.size(); ++symbol) {
    arguments.push_back(fmt::format("s{}={}", symbol, to_string(launch.sizes[symbol])));
  }
  return fmt::format("kernel{}({})", launch.kernel, fmt::join(arguments, ", "));
}

std::string steps_text(const Steps& steps, const BufferNames& name, const std::string& indent) {
  std::string text = steps.empty() ? indent + "no kernel is launched\n" : "";
  for (const Step& step : steps) {
    if (const auto* choice = std::get_if<If>(&step)) {
      text += fmt::format("{}if {}:\n{}", indent,
                          choice->flag ? name(*choice->flag) : to_string(choice->condition),
                          steps_text(choice->if_true, name, indent + "  "));
      text += fmt::format("{}else:\n{}", indent, steps_text(choice->if_false, name, indent + "  "));
      continue;
    }
    if (const auto* loop = std::get_if<While>(&step)) {
      const std::string limit =
          loop->count ? "< " + to_string(*loop->count) : "while " + name(loop->flag);
      text += fmt::format("{}for s{} {}:\n{}", indent, loop->counter, limit,
                          steps_text(loop->body, name, indent + "  "));
      continue;
    }
    const auto* call = std::get_if<LibraryCall>(&step);
    const std::string lines =
        call != nullptr ? to_string(*call, name) : launch_text(std::get<Launch>(step), name);
    for (const auto line : std::views::split(lines, '\n')) {
      text += indent + std::string(line.begin(), line.end()) + '\n';
    }
  }
  return text;
}

std::string slot_text(const Slot& slot) {
  std::string text = to_string(slot.bytes) + " bytes";
  for (const auto& [condition, holds] : slot.only_if) {
    text += fmt::format(", {} {}", holds ? "if" : "unless", to_string(condition));
  }
  return text;
}

}  // namespace

std::string to_string(const Condition& condition) {
  std::string text;
  for (const Guard& guard : condition.guards) {
    text += (text.empty() ? "" : " and ") + to_string(guard);
  }
  return text;
}

std::string to_string(const Steps& steps, const BufferNames& name) {
  std::string text = steps_text(steps, name, "");
  text.pop_back();
  return text;
}

std::string to_string(const LibraryCall& call, const BufferNames& name) {
  if (const auto* compound = std::get_if<Compound>(&call.work)) {
    return to_string(*compound->steps, name);
  }
  std::vector<std::string> operands;
  operands.reserve(call.operands.size());
  for (const Strided& operand : call.operands) {
    operands.push_back(fmt::format("{} + {} by {}", name(operand.buffer), to_string(operand.offset),
                                   to_string(operand.strides)));
  }
  std::vector<std::string> results;
  for (const BufferId buffer : call.writes()) {
    results.push_back(name(buffer));
  }
  const auto text = [&](std::string_view function, const std::string& sizes) {
    return fmt::format("{} = {}({}): {}, batch {}, {}", fmt::join(results, ", "), function,
                       fmt::join(operands, ", "), frit::name_of(call.dtype), to_string(call.batch),
                       sizes);
  };
  if (const auto* binding = std::get_if<BindSize>(&call.work)) {
    const std::string guards = to_string(Condition{binding->guards});
    return fmt::format("s{} = the value of {}{}{}", binding->symbol, name(call.operands[0].buffer),
                       guards.empty() ? "" : ", guard ", guards);
  }
  if (const auto* sort = std::get_if<Sort>(&call.work)) {
    return text("sort", fmt::format("{} of {}", to_string(sort->count), to_string(sort->length)));
  }
  if (const auto* attention = std::get_if<Attention>(&call.work)) {
    const Attention::Rules& rules = attention->rules;
    std::string details = fmt::format("{} queries on {} keys{}{}", to_string(attention->queries),
                                      to_string(attention->keys), rules.is_causal ? ", causal" : "",
                                      rules.blocks ? ", masked by blocks" : "");
    if (const auto& kernel = attention->score_kernel) {
      details += fmt::format("\n  each tile of scores is b{} to {}", kernel->tile,
                             launch_text(kernel->launch, name));
    }
    return text(rules.is_backward ? "attention_backward" : "attention", details);
  }
  if (const auto* custom = std::get_if<CustomCall>(&call.work)) {
    return fmt::format("{} = {}({}): {}", fmt::join(results, ", "), custom->name,
                       fmt::join(operands, ", "), to_string(custom->call.operands.back()));
  }
  const auto& matmul = std::get<Matmul>(call.work);
  std::string details = fmt::format("{} x {} x {}{}", to_string(matmul.m), to_string(matmul.k),
                                    to_string(matmul.n), matmul.is_packed ? ", packed" : "");
  details += matmul.joins_previous ? ", with the step before" : "";
  details += matmul.has_winograd_panels ? ", by Winograd's method" : "";
  if (matmul.segments) {
    details += fmt::format(", with {} in {} groups", matmul.segments->divide_k ? "K" : "M",
                           to_string(matmul.segments->count));
  }
  if (matmul.narrow_left) {
    details += fmt::format(", by dot products of {}", frit::name_of(*matmul.narrow_left));
  }
  if (matmul.quantized) {
    details +=
        fmt::format("\n  a few rows unpack its {}-bit codes in registers", matmul.quantized->bits);
  }
  if (const auto& prologue = matmul.prologue) {
    details += fmt::format("\n  each tile of the right operand is b{} from {}", prologue->tile,
                           launch_text(prologue->launch, name));
  }
  if (const auto& epilogue = matmul.epilogue) {
    details +=
        fmt::format("\n  each tile of {} x {} sums is b{} to {}", epilogue->tile_rows,
                    epilogue->tile_columns, epilogue->tile, launch_text(epilogue->launch, name));
  }
  return text(matmul.windows.empty() ? "matmul" : "convolution", details);
}

std::string to_string(const LoopNest& nest) {
  return NestPrinter().print(nest);
}

std::string to_string(const Program& program) {
  std::string text;
  for (std::size_t slot = 0; slot < program.slots.size(); ++slot) {
    text += fmt::format("slot{}: {}\n", slot, slot_text(program.slots[slot]));
  }
  const auto name = [&](BufferId buffer) { return buffer_text(program.buffers[buffer]); };
  text += steps_text(program.steps, name, "");
  for (const Returned& result : program.boundary.results) {
    text +=
        fmt::format("return {} at {}{} + {} by {}\n", to_string(result.type),
                    result.base == Returned::Base::input ? "a view of input" : "output",
                    result.index, to_string(result.type.offset), to_string(result.type.strides));
  }
  for (std::size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    text += fmt::format("\nkernel{}\n{}", kernel, to_string(*program.kernels[kernel]));
  }
  return text;
}

}  // namespace frit::ir
