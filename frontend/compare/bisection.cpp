// Finds the op at which a mismatch begins. A probe compiles the graph up to some op and runs the
// rest eagerly, and is judged by the function's results alone. So nothing is exposed that would
// break up the fusion before that op, and a difference that does not reach the results is ignored.

#include "frontend/compare/bisection.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "frontend/compare/partial_compile.h"
#include "frontend/compare/reproducer.h"
#include "ir/format/node_text.h"

namespace frit::frontend {
namespace {

using Cause = Report::Cause;
using Kind = Cause::Kind;
using Clock = std::chrono::steady_clock;

/// How many ops that differ only by rounding the search may skip, in case a real fault follows
/// them.
constexpr int most_passes = 3;

const Report::Row* first_bad_row(const Report& report) {
  const auto row = std::ranges::find_if(report.rows, &Report::Row::mismatches);
  return row == report.rows.end() ? nullptr : &*row;
}

std::string describe_difference(const Report& report) {
  const Report::Row* row = first_bad_row(report);
  if (row == nullptr) {
    return report.problems.front();
  }
  return fmt::format("element [{}] is {:.9g} in eager, but {:.9g} when compiled",
                     fmt::join(row->worst_index, ", "), row->worst_eager, row->worst_compiled);
}

/// A cause, and the cuts around the nodes that show it. The node just before `last` is to blame.
struct Finding {
  Cause cause;
  std::size_t first = 0;
  std::size_t last = 0;
};

class Bisection {
 public:
  Bisection(const Mismatch& mismatch, double seconds)
      : mismatch_(mismatch),
        graph_(mismatch.variant.traced.graph),
        names_(graph_),
        end_(graph_.nodes().size() - 1),
        seconds_(seconds),
        partial_(mismatch),
        eager_(finish(partial_.start())) {}

  void run(Report& report) {
    Outcome compiled = mismatch_.compiled;
    compiled.leaves = {};
    const Report against_graph = judge(compiled);
    if (against_graph.ok()) {
      report.cause = {.kind = Kind::trace,
                      .explanation =
                          "The compiled code does what was traced, but the function now "
                          "does something else. Look for a captured value that has "
                          "changed, or for code that acts differently in a trace."};
      return;
    }
    Finding finding = find_or_give_up(passes_by_default(compiled));
    finding.cause.from_f64 = errors_from_f64(against_graph, compiled);
    report.cause = std::move(finding.cause);

    const ir::SavedGraph& traced = mismatch_.variant.traced;
    report.reproducer = std::make_shared<detail::Reproducer>(
        detail::Reproducer{{graph_, partial_.called_symbols(), traced.guards, traced.exact_layouts},
                           partial_.inputs(),
                           mismatch_.variant.may_freeze,
                           finding.first,
                           finding.last});
  }

 private:
  Finding find_or_give_up(bool is_within_default_bounds) {
    try {
      if (!results_differ(0, end_)) {
        return {{.explanation = "It shows only in the code that was cached for the whole program: "
                                "the same graph, compiled and run again, matches."}};
      }
      const Finding earliest = blame(0);
      Finding latest = earliest;
      for (int pass = 0; pass < most_passes && !is_within_default_bounds; ++pass) {
        if (latest.cause.kind != Kind::rounding || !results_differ(latest.first + 1, end_)) {
          break;
        }
        latest = blame(latest.first + 1);
      }
      return latest.cause.kind == Kind::rounding ? earliest : latest;
    } catch (const Error& error) {
      return {{.explanation = fmt::format("The search stopped: {}. {}", error.what(), progress_)}};
    }
  }

  /// Bisects for the first op after `start` whose compilation changes the results. Compiling all
  /// the ops after `start` must be known to change them.
  Finding blame(std::size_t start) {
    std::size_t last = end_;
    for (std::size_t sound = start; last - sound > 1;) {
      progress_ = fmt::format("The difference begins between {} and {}.", mention(sound),
                              mention(last - 1));
      const std::size_t middle = sound + ((last - sound) / 2);
      (results_differ(start, middle) ? last : sound) = middle;
    }
    progress_ = fmt::format("The difference begins at {}.", mention(last - 1));

    // The op runs eagerly on compiled operands, so that it is not blamed for magnifying their
    // error.
    GraphRun run = run_parts(start, {last - 1});
    const Bounds bounds = bounds_at(run, last);
    const std::vector<ir::ValueId> live = partial_.lifetimes().live_results(0, last);
    const Outcome wanted = partial_.outcome_of(run, live);
    // Compiles what comes before `first` apart from the rest.
    const auto compare_from = [&](std::size_t first) {
      const Outcome actual = partial_.outcome_of(run_parts(start, {first, last}), live);
      return compare_outcomes(wanted, actual, mismatch_.reachable, bounds);
    };

    Report local = compare_from(start);
    if (local.ok()) {
      return {cause_at(last - 1, Kind::rounding, explain_rounding(local, start, last)), last - 1,
              end_};
    }
    // Most faults need few ops, so the steps back start small.
    std::size_t first = start;
    std::size_t too_late = last;
    for (std::size_t step = 1; too_late - first > 1; step *= 2) {
      const std::size_t next = too_late - std::min(step, (too_late - first) / 2);
      if (Report report = compare_from(next); report.ok()) {
        too_late = next;
      } else {
        first = next;
        local = std::move(report);
      }
    }
    if (first == last - 1) {
      const std::string text = "It differs even when it is compiled alone: ";
      return {cause_at(first, Kind::op, text + describe_difference(local) + "."), first, last};
    }
    return {cause_at(last - 1, Kind::fusion, explain_fusion(local, first, last)), first, last};
  }

  /// Runs eagerly up to `start`, and then each stretch as a compiled function of its own.
  [[nodiscard]] GraphRun run_parts(std::size_t start,
                                   std::initializer_list<std::size_t> cuts) const {
    if (std::chrono::duration<double>(Clock::now() - began_).count() > seconds_) {
      fail(Error::Kind::resource, "it has had its {} seconds", seconds_);
    }
    GraphRun run = partial_.start();
    run.run_eagerly(start);
    for (const std::size_t cut : cuts) {
      partial_.run_compiled(run, cut);
    }
    return run;
  }

  [[nodiscard]] Outcome finish(GraphRun run) const {
    run.run_eagerly(end_);
    return partial_.outcome_of(run, graph_.outputs());
  }

  [[nodiscard]] Report judge(const Outcome& outcome) const {
    return compare_outcomes(eager_, outcome, mismatch_.reachable, mismatch_.bounds);
  }

  /// Whether the results differ from eager's when the nodes between these cuts are compiled.
  [[nodiscard]] bool results_differ(std::size_t first, std::size_t last) const {
    return !judge(finish(run_parts(first, {last}))).ok();
  }

  [[nodiscard]] bool passes_by_default(const Outcome& outcome) const {
    Bounds bounds = mismatch_.bounds;
    bounds.tolerance = {};
    return compare_outcomes(eager_, outcome, mismatch_.reachable, bounds).ok();
  }

  /// Takes the run through the op before `cut`, and gives the bounds of that op's own rounding.
  [[nodiscard]] Bounds bounds_at(GraphRun& run, std::size_t cut) const {
    const ir::Node& node = graph_.nodes()[cut - 1];
    std::vector<runtime::Array> operands;
    DType precision = DType::f64;
    for (const ir::ValueId operand : node.call.operands) {
      operands.push_back(run[operand]);
      precision = coarser(precision, graph_.type_of(operand).dtype);
    }
    run.run_eagerly(cut);

    Bounds bounds{.writes = mismatch_.bounds.writes};
    for (const ir::ValueId value : partial_.lifetimes().live_results(0, cut)) {
      ErrorModel model = bounds.writes;
      if (value.node == cut - 1 && !run.error()) {
        // A sum may cancel to far less than its terms, and keeps their errors.
        double scale = largest_magnitude(run[value]);
        for (const runtime::Array& operand : operands) {
          const bool is_reduced = operand.numel() > run[value].numel();
          scale = is_reduced ? std::max(scale, largest_magnitude(operand)) : scale;
        }
        model = {precision, std::min(scale, 1.0)};
      }
      bounds.results.push_back(model);
    }
    return bounds;
  }

  /// The node after `last` at which the difference grows past the bounds. A difference that does
  /// not reach the results is ignored, such as one in the indices of two elements that nearly tie.
  [[nodiscard]] std::optional<std::size_t> find_amplifier(std::size_t start,
                                                          std::size_t last) const {
    GraphRun wanted = partial_.start();
    GraphRun actual = run_parts(start, {last});
    const auto differs = [&](ir::ValueId value) {
      return compare_values(wanted[value], actual[value], mismatch_.bounds.tolerance,
                            mismatch_.bounds.writes)
                 .mismatches > 0;
    };
    // For each node with a result that is out of bounds, the node at which that began.
    std::map<std::size_t, std::size_t> origins;
    const auto origin_among = [&](const auto& values) -> std::optional<std::size_t> {
      for (const ir::ValueId value : values) {
        if (const auto known = origins.find(value.node); known != origins.end()) {
          return known->second;
        }
      }
      return std::nullopt;
    };
    std::optional<std::size_t> of_writes;
    for (std::size_t cut = last; cut <= end_; ++cut) {
      wanted.run_eagerly(cut);
      actual.run_eagerly(cut);
      const ir::Node& node = graph_.nodes()[cut - 1];
      const std::optional<std::size_t> inherited = origin_among(node.call.operands);
      if (wanted.error() || actual.error()) {
        of_writes = inherited.value_or(cut - 1);
        origins.clear();
        break;
      }
      if (std::ranges::any_of(partial_.lifetimes().live_results(cut - 1, cut), differs)) {
        origins.emplace(cut - 1, inherited.value_or(cut - 1));
      }
      if (!of_writes && node.kind == ir::Node::Kind::call && node.call.op->traits.writes) {
        of_writes = inherited;
      }
    }
    const std::size_t origin = origin_among(graph_.outputs()).value_or(of_writes.value_or(0));
    return origin >= last ? std::optional(origin) : std::nullopt;
  }

  [[nodiscard]] std::string explain_rounding(const Report& local, std::size_t start,
                                             std::size_t last) const {
    double error = 0;
    for (const Report::Row& row : local.rows) {
      error = std::max(error, row.absolute_error);
    }
    const std::optional<std::size_t> amplifier = find_amplifier(start, last);
    return fmt::format(
        "Compiling it changes its result by at most {:.2g}, which is within rounding. {}", error,
        amplifier ? fmt::format("The difference is amplified past the tolerance by {}.",
                                mention(*amplifier))
                  : "With any rounding before it, that is more than the tolerance allows.");
  }

  [[nodiscard]] std::string explain_fusion(const Report& local, std::size_t first,
                                           std::size_t last) const {
    const auto count_ops = [this](std::size_t from, std::size_t to) {
      const auto is_op = [](const ir::Node& node) {
        return node.kind == ir::Node::Kind::call && !is_literal(node);
      };
      return std::ranges::count_if(std::span(graph_.nodes()).subspan(from, to - from), is_op);
    };
    const auto count = count_ops(first, last);
    return fmt::format(
        "It matches when it is compiled alone, but not together with {}{}: {}.{}",
        count > 2 ? fmt::format("the {} ops before it, from ", count - 1) : "", mention(first),
        describe_difference(local),
        count == count_ops(0, end_) ? " So it shows only in the whole program." : "");
  }

  [[nodiscard]] Cause cause_at(std::size_t index, Kind kind, std::string explanation) const {
    const ir::Node& node = graph_.nodes()[index];
    return {.kind = kind,
            .op = node.kind == ir::Node::Kind::call ? node.call.op->name : "",
            .node = fmt::format("{}: {} = {}", names_.of_node(index), describe_results(node),
                                describe_operation(node, names_)),
            .source = node.source,
            .explanation = std::move(explanation)};
  }

  /// Such as "%3 = exp(%2) (model.py:7: y = exp(x))".
  [[nodiscard]] std::string mention(std::size_t index) const {
    const ir::Node& node = graph_.nodes()[index];
    return fmt::format("{} = {}{}", names_.of_node(index), describe_operation(node, names_),
                       node.source.empty() ? "" : " (" + node.source + ")");
  }

  [[nodiscard]] std::optional<Cause::Errors> errors_from_f64(const Report& report,
                                                             const Outcome& compiled) const {
    const auto has_narrow_result = [](const ir::Node& node) {
      return std::ranges::any_of(node.types, is_narrow, &ir::TensorType::dtype);
    };
    const Report::Row* row = first_bad_row(report);
    if (row == nullptr || std::ranges::none_of(graph_.nodes(), has_narrow_result)) {
      return std::nullopt;
    }
    Outcome exact;
    try {
      GraphRun run = partial_.start_in_f64();
      run.run_in_f64(end_);
      exact = partial_.outcome_of(run, graph_.outputs());
    } catch (const Error& error) {
      exact.error = error;
    }
    if (exact.error) {
      return std::nullopt;
    }
    const Reachable& reachable = mismatch_.reachable;
    return errors_against(exact.tensor_of(*row, reachable), eager_.tensor_of(*row, reachable),
                          compiled.tensor_of(*row, reachable));
  }

  const Mismatch& mismatch_;
  const ir::Graph& graph_;
  const ir::ValueNames names_;
  /// The cut after the last call.
  const std::size_t end_;
  const double seconds_;
  const Clock::time_point began_ = Clock::now();
  const PartialCompile partial_;
  /// The outcome of running the traced graph eagerly. The function itself may now do something
  /// else.
  const Outcome eager_;
  /// What is known so far, should the search stop.
  std::string progress_ = "No op is named.";
};

}  // namespace

void find_cause(const Mismatch& mismatch, double seconds, Report& report) {
  try {
    Bisection(mismatch, seconds).run(report);
  } catch (const Error& error) {
    // The report of the mismatch is still useful without a cause.
    report.cause = {.explanation = fmt::format("The search could not start: {}.", error.what())};
  }
}

}  // namespace frit::frontend
