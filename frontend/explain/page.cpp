// An explanation as the JSON that the page's scripts draw.

#include "frontend/explain/page.h"

#include <fmt/format.h>

#include <array>
#include <unordered_map>

#include "codegen/cpu/compiler.h"
#include "frontend/compile/dump.h"
#include "frontend/compile/gpu_code.h"
#include "frontend/compile/variant_cache.h"
#include "frontend/explain/profiler.h"
#include "frontend/trace/subgraph.h"
#include "ir/format/json.h"
#include "ir/format/node_text.h"
#include "ir/program/loops.h"

namespace frit::frontend {
namespace {

using ir::quote;

std::string object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::string text;
  for (const auto& [key, value] : members) {
    text += fmt::format("{}\"{}\":{}", text.empty() ? "" : ",", key, value);
  }
  return '{' + text + '}';
}

std::string array(const auto& items, const auto& write) {
  std::string text;
  for (const auto& item : items) {
    text += (text.empty() ? "" : ",") + write(item);
  }
  return '[' + text + ']';
}

std::string index(std::size_t value) {
  return std::to_string(value);
}

std::string optional_index(std::optional<std::size_t> value) {
  return value ? index(*value) : "null";
}

std::string real(double value) {
  return fmt::format("{:.6g}", value);
}

std::vector<std::string> guards_of(const Variant& variant) {
  std::vector<std::string> guards;
  guards.reserve(variant.guards.size());
  for (const ir::Guard& guard : variant.guards) {
    guards.push_back(to_string(guard));
  }
  for (std::size_t position = 0; position < variant.signature.scalars.size(); ++position) {
    const ScalarPattern& pattern = variant.signature.scalars[position];
    if (pattern.pinned_float) {
      guards.push_back(fmt::format("scalar {} == {}", position, *pattern.pinned_float));
    } else if (pattern.kind != Scalar::Kind::floating && !pattern.integer.symbol) {
      guards.push_back(fmt::format("scalar {} == {}", position, pattern.integer.value));
    }
  }
  return guards;
}

std::string symbols_json(const Variant& variant, const std::vector<std::int64_t>& symbols) {
  int symbol = 0;
  return array(symbols, [&](std::int64_t value) {
    return object({{"meaning", quote(describe_symbol(variant.signature, symbol++))},
                   {"value", quote(std::to_string(value))}});
  });
}

std::string nodes_json(const ir::Graph& graph, const Explanation& explanation) {
  constexpr std::array fates{"input", "constant", "view", "computed", "frozen", "removed"};
  const ir::ValueNames names(graph);
  std::size_t next = 0;
  return array(explanation.fates, [&](Explanation::Fate fate) {
    const std::size_t id = next++;
    const ir::Node& node = graph.nodes()[id];
    const bool is_input = node.kind == ir::Node::Kind::placeholder;
    return object(
        {{"name", quote(is_input ? node.name : names.of_node(id))},
         {"text", quote(ir::describe_operation(node, names))},
         {"type", quote(ir::describe_results(node))},
         {"source", quote(node.source)},
         {"fate", quote(fates.at(static_cast<std::size_t>(fate)))},
         {"operands", array(node.call.operands, [](ir::ValueId of) { return index(of.node); })}});
  });
}

std::string value_json(const Explanation::Value& value) {
  return object({{"node", optional_index(value.node)},
                 {"type", quote(value.type)},
                 {"frozen", fmt::to_string(value.is_frozen)},
                 {"purpose", quote(value.purpose)}});
}

/// Why the value that is read went through memory. Reasons that are obvious are left out.
passes::Reason why_stored(const Explanation::Access& read, const Explanation& explanation) {
  const passes::Reason reason = explanation.values[read.value].why_stored;
  const bool repeats = reason == passes::stored::feeds_library_call &&
                       read.why_apart == passes::apart::reader_is_library_call;
  return repeats || reason == passes::stored::is_library_call ? passes::Reason() : reason;
}

std::string reads_json(const Explanation::Step& step, const Explanation& explanation) {
  return array(step.reads, [&](const Explanation::Access& read) {
    return object({{"value", index(read.value)},
                   {"bytes", real(read.bytes)},
                   {"writer", optional_index(read.writer)},
                   {"whyApart", quote(read.writer ? read.why_apart : "")},
                   {"whyStored", quote(why_stored(read, explanation))}});
  });
}

/// The sizes of work that has no loops to show.
std::string library_call_text(const ir::LibraryCall& library_call) {
  const std::string batch =
      library_call.batch.empty() ? "" : ", batch " + to_string(library_call.batch);
  if (const auto* binding = std::get_if<ir::BindSize>(&library_call.work)) {
    return fmt::format("gives s{} its value", binding->symbol);
  }
  if (const auto* sort = std::get_if<ir::Sort>(&library_call.work)) {
    return fmt::format("the first {} of {} keys{}", to_string(sort->count), to_string(sort->length),
                       batch);
  }
  if (const auto* attention = std::get_if<ir::Attention>(&library_call.work)) {
    return fmt::format("{} queries on {} keys of width {}{}{}{}", to_string(attention->queries),
                       to_string(attention->keys), to_string(attention->width), batch,
                       attention->rules.is_causal ? ", causal" : "",
                       attention->rules.is_backward ? ", backward" : "");
  }
  if (const auto* custom = std::get_if<ir::CustomCall>(&library_call.work)) {
    return fmt::format("{} of {}", custom->name, to_string(custom->call.operands.back()));
  }
  const auto& matmul = std::get<ir::Matmul>(library_call.work);
  return fmt::format("{} rows, {} columns, depth {}{}{}", to_string(matmul.m), to_string(matmul.n),
                     to_string(matmul.k), batch, matmul.is_packed ? ", packed weights" : "");
}

std::string fallback_json(const Fallback& fallback) {
  return object({{"name", quote(fallback.name)},
                 {"type", quote(fallback.type)},
                 {"reason", quote(fallback.reason)},
                 {"source", quote(fallback.source)},
                 {"seconds", real(fallback.seconds)}});
}

class PageWriter {
 public:
  std::string write(std::span<const std::vector<std::shared_ptr<const Variant>>> functions,
                    std::span<const Fallback> fallbacks) {
    const std::string all = array(functions, [this](const auto& variants) {
      return array(variants, [this](const auto& variant) { return variant_json(*variant); });
    });
    return object({{"functions", all},
                   {"kernels", array(kernels_, std::identity())},
                   {"fallbacks", array(fallbacks, fallback_json)}});
  }

 private:
  std::string variant_json(const Variant& variant) {
    const std::optional<Timings> timings = variant.last_timings->get();
    std::vector<std::int64_t> symbols;
    symbols.reserve(variant.traced.symbols.size());
    for (const ir::SavedSymbol& symbol : variant.traced.symbols) {
      symbols.push_back(timings ? timings->symbols[symbols.size()] : symbol.example);
    }
    const Explanation explanation = explain(variant, symbols);
    const std::vector<double> seconds = seconds_of(explanation, timings.value_or(Timings()));

    // Code is generated again, and must see the estimates that it saw the first time.
    const GraphScope scope(variant.traced.symbols, variant.guards, variant.traced.exact_layouts);
    std::size_t step = 0;
    const auto write_step = [&](const Explanation::Step& each) {
      return step_json(variant, explanation, each, seconds[step++]);
    };
    const auto write_phase = [](const Stats::Phase& phase) {
      return object({{"name", quote(phase.name)}, {"seconds", real(phase.seconds)}});
    };
    return object({{"device", quote(to_string(variant.device))},
                   {"whyCompiled", quote(variant.recompile_reason)},
                   {"symbols", symbols_json(variant, symbols)},
                   {"guards", array(guards_of(variant), quote)},
                   {"phases", array(variant.phases, write_phase)},
                   {"calls", index(timings ? timings->calls : 0)},
                   {"seconds", real(timings ? timings->seconds : 0)},
                   {"nodes", nodes_json(variant.traced.graph, explanation)},
                   {"values", array(explanation.values, value_json)},
                   {"steps", array(explanation.steps, write_step)}});
  }

  std::string step_json(const Variant& variant, const Explanation& explanation,
                        const Explanation::Step& step, double seconds) {
    std::string sizes;
    std::vector<std::string> launches;
    bool joins_previous = false;
    ir::for_each_leaf(step.launches, [&](const ir::Step& each) {
      const auto* library_call = std::get_if<ir::LibraryCall>(&each);
      if (library_call == nullptr) {
        launches.push_back(launch_json(variant, std::get<ir::Launch>(each), std::nullopt));
        return;
      }
      sizes = library_call_text(*library_call);
      joins_previous = ir::joins_previous(each);
      const ir::Matmul* matmul = library_call->matmul();
      if (matmul != nullptr && matmul->prologue) {
        launches.push_back(launch_json(variant, matmul->prologue->launch, matmul->prologue->tile));
      }
      if (matmul != nullptr && matmul->epilogue) {
        launches.push_back(launch_json(variant, matmul->epilogue->launch, matmul->epilogue->tile));
      }
      const auto* attention = std::get_if<ir::Attention>(&library_call->work);
      if (attention != nullptr && attention->score_kernel) {
        const ir::FusedKernel& scores = *attention->score_kernel;
        launches.push_back(launch_json(variant, scores.launch, scores.tile));
      }
    });
    if (std::ranges::any_of(step.launches, ir::is_control_flow)) {
      sizes.clear();
      joins_previous = false;
    }
    return object(
        {{"kind", quote(step.kind)},
         {"name", quote(step.name)},
         {"type", quote(step.type)},
         {"sizes", quote(sizes)},
         {"condition", quote(step.condition)},
         {"joinsPrevious", fmt::to_string(joins_previous)},
         {"nodes", array(step.nodes, index)},
         {"reads", reads_json(step, explanation)},
         {"writes", array(step.writes, [](const auto& write) { return index(write.value); })},
         {"bytes", real(step.bytes)},
         {"flops", real(step.flops)},
         {"seconds", real(seconds)},
         {"launches", array(launches, std::identity())}});
  }

  std::string launch_json(const Variant& variant, const ir::Launch& launch,
                          std::optional<std::size_t> sums) {
    const auto write_size = [](const ir::SymInt& size) { return quote(to_string(size)); };
    return object({{"kernel", index(kernel_number(variant, launch))},
                   {"buffers", array(launch.buffers, index)},
                   {"sums", optional_index(sums)},
                   {"sizes", array(launch.sizes, write_size)}});
  }

  /// Code is stored once, however many steps, variants and functions share it.
  std::size_t kernel_number(const Variant& variant, ir::Launch launch) {
    ir::Program alone{.kernels = {variant.program().kernels[launch.kernel]}};
    const auto [entry, is_new] =
        numbers_.try_emplace(to_string(*alone.kernels[0]), kernels_.size());
    if (is_new) {
      launch.kernel = 0;
      alone.steps.emplace_back(std::move(launch));
      const bool is_gpu = variant.device.is_gpu();
      const std::string code =
          is_gpu ? kernel_source(variant.device, alone) : codegen::cpu::assembly_text(alone);
      kernels_.push_back(object({{"loops", quote(entry->first)},
                                 {"language", quote(is_gpu ? "Source" : "Assembly")},
                                 {"code", quote(code)}}));
    }
    return entry->second;
  }

  std::vector<std::string> kernels_;
  std::unordered_map<std::string, std::size_t> numbers_;
};

}  // namespace

std::string page_of(std::span<const std::vector<std::shared_ptr<const Variant>>> functions,
                    std::span<const Fallback> fallbacks) {
  constexpr std::string_view marker = "{\"the data\": \"goes here\"}";
  const std::string_view page = page_template();
  const std::size_t place = page.find(marker);
  std::string text(page.substr(0, place));
  // Inside a script element, only "<" can start anything that HTML heeds.
  for (const char character : PageWriter().write(functions, fallbacks)) {
    text += character == '<' ? "\\u003c" : std::string_view(&character, 1);
  }
  return text.append(page.substr(place + marker.size()));
}

std::string dump_stage(const VariantCache& cache, std::string_view stage) {
  const std::shared_ptr<const Variant> newest = cache.newest();
  return stage == "html" ? page_of(std::array{cache.variants()}) : dump_stage(*newest, stage);
}

}  // namespace frit::frontend
