#include "passes/lowering/lower_custom_call.h"

#include "ir/ops/axes.h"
#include "ir/ops/primitives/linalg.h"
#include "ir/ops/primitives/vendors.h"
#include "passes/lowering/value_buffers.h"

namespace frit::passes {
namespace {

namespace prim = ir::prim;

std::string name_of(const ir::Call<ir::ValueId>& call) {
  if (const auto linalg = ir::match<prim::Linalg>(call)) {
    return linalg->method;
  }
  const auto name_of_fft = [](const auto& fft) {
    return fmt::format("{}{}fft", fft.is_inverse ? "i" : "", fft.is_real ? "r" : "");
  };
  if (const auto fft = ir::match<prim::Fft>(call)) {
    return name_of_fft(*fft);
  }
  if (const auto fft = ir::match<prim::VendorFft>(call)) {
    return name_of_fft(*fft);
  }
  if (const auto linalg = ir::match<prim::VendorLinalg>(call)) {
    return linalg->routine;
  }
  if (const auto attention = ir::match<prim::VendorAttention>(call)) {
    return attention->gradient ? "attention_backward" : "attention";
  }
  if (const auto convolution = ir::match<prim::VendorConvolution>(call)) {
    const char* const of_maps = convolution->images ? "convolution" : "transposed_convolution";
    return convolution->filters ? of_maps : "filter_gradient";
  }
  return ir::as<prim::Solve>(call).is_triangular ? "solve_triangular" : "solve";
}

}  // namespace

bool is_custom_call(const ir::Node& node) {
  const prim::Kind kind = ir::kind_of(node.call);
  return kind == prim::Kind::linalg || kind == prim::Kind::solve || kind == prim::Kind::fft ||
         prim::is_vendor_call(kind);
}

ir::CustomCall custom_call(const ir::Graph& graph, const ir::Node& node) {
  const auto type_of = [&](ir::ValueId value) { return row_major(graph.type_of(value)); };
  ir::CustomCall work{.name = name_of(node.call), .call = node.call.map(type_of)};
  std::ranges::transform(node.types, std::back_inserter(work.result_types), row_major);
  return work;
}

ir::Axes preferred_order(const ir::Graph& graph, ir::ValueId result) {
  const ir::Call<ir::ValueId>& call = graph.node_of(result).call;
  const std::int64_t rank = graph.type_of(result).rank();
  ir::Axes order = ir::axis_range(0, rank);
  // LAPACK's matrices are column-major.
  if (ir::kind_of(call) == prim::Kind::linalg && rank == graph.type_of(call.operands[0]).rank()) {
    std::swap(order.end()[-2], order.back());
  }
  return order;
}

}  // namespace frit::passes
