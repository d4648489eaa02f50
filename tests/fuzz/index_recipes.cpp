// Steps that read and write by index. All give eager's bits, as values that meet are combined in
// one order.

#include <algorithm>
#include <array>
#include <complex>

#include "fuzz/bounds.h"
#include "fuzz/op_call.h"

namespace frit::fuzz {
namespace {

using Args = const Operands&;
using Axis = std::int64_t;

bool has_axes(const Tensor& x) {
  return x.rank() > 0;
}

bool have_small_product(const Tensor& left, const Tensor& right) {
  return left.numel() * right.numel() <= 20 * max_elements;
}

/// Indices that are not much longer than their target choose few enough slices to run quickly.
bool is_alike(const Tensor& target, const Tensor& data) {
  const auto is_near = [](const Size& own, const Size& other) { return other <= (2 * own) + 8; };
  return std::ranges::equal(target.sizes(), data.sizes(), is_near);
}

/// Makes indices along an axis of x[0] out of whatever x[1] holds.
struct Indexer {
  Axis axis;
  /// Otherwise they are in range, when there is any range.
  bool may_stray;
  DType dtype;

  /// In the shape of x[1].
  [[nodiscard]] Tensor all(Args x) const {
    const Tensor whole = to(x[1], DType::i64);
    if (may_stray) {
      return to(whole, dtype);
    }
    // The data are small, so alone they would not reach far along the axis.
    const Tensor places = view(arange(whole.numel()), whole.sizes());
    return to((whole * 7 + (places >> 1)) % sym_max(x[0].size(axis), 1), dtype);
  }

  /// Those of one row along the axis.
  [[nodiscard]] Tensor row(Args x) const {
    Tensor row = movedim(all(x), axis, -1);
    while (row.rank() > 1) {
      row = select(row, 0, 0);
    }
    return row;
  }

  /// As many slices of x[0]. This never raises, or either of two ops could be the one to.
  [[nodiscard]] Tensor slices(Args x) const {
    const Tensor longer = cat({x[0], to(sum(x[0] != 0, axis, true), x[0].dtype())}, axis);
    return index_select(longer, axis, flip(row(x), 0) % longer.size(axis));
  }
};

Indexer draw_indexer(Draft& draft, Axis axis) {
  Random& random = draft.random();
  return {axis, random.one_in(6), random.one_in(5) ? DType::i32 : DType::i64};
}

/// The `indices` and `dims` of `index` and `index_put`: one axis, or two.
void give_index_lists(Draft& draft, OpCall& call, Slot target, const Indexer& first) {
  std::vector indexers{first};
  Sizes dims{first.axis};
  if (draft.random().one_in(3)) {
    indexers.push_back(draw_indexer(draft, draft.pick_axis(target)));
    dims.emplace_back(indexers.back().axis);
  }
  call.value("dims", dims).derived("indices", [=](Args x) {
    Tensors indices;
    for (const Indexer& indexer : indexers) {
      indices.push_back(indexer.all(x) - 1);
    }
    return indices;
  });
}

}  // namespace

Step lookup(Draft& draft) {
  const std::string& op = draft.op();
  const Slot source = draft.pick(has_axes);
  OpCall call(draft, op, source);
  call.operand(draft.pick_with(source, have_small_product));
  const Indexer indexer = draw_indexer(draft, op == "embedding" ? 0 : call.axis());
  const auto indices = [=](Args x) { return indexer.all(x); };
  call.derived("index", indices).derived("indices", indices);
  if (op == "index_select") {
    call.derived("index", [=](Args x) { return flatten(indexer.all(x)); });
  } else if (op == "embedding") {
    call.derived("input", indices);
  } else if (op == "index") {
    give_index_lists(draft, call, source, indexer);
  }
  return call.step(bounds::exact);
}

Step scattering(Draft& draft) {
  const std::string& op = draft.op();
  Random& random = draft.random();
  const Slot target = draft.pick(has_axes);
  OpCall call(draft, op, target);
  call.operand(random.one_in(3) ? target : draft.pick_with(target, is_alike));
  const Indexer indexer = draw_indexer(draft, call.axis());
  // Values that follow from their indices would hide the order of the writes.
  const auto values = [=](Args x) { return to(flip(x[1], indexer.axis), x[0].dtype()); };
  if (op.ends_with("reduce")) {
    call.without_negative_zero();
  }
  if (is_complex(draft.dtype(target))) {
    if (op == "scatter_reduce" && random.one_in(3)) {
      // Complex products are not exact, and these factors keep their error from growing.
      call.value("reduce", "prod").derived("index", [=](Args x) { return indexer.all(x); });
      call.derived("src", [=](Args x) { return sign(real(values(x))) * std::complex(0.0, 1.0); });
      return call.step(bounds::transcendental);
    }
    call.value("reduce", op == "scatter" ? "add" : random.among({"sum", "mean"}));
  }
  if (op.starts_with("scatter")) {
    call.derived("index", [=](Args x) { return indexer.all(x); });
    if (op != "scatter" || !random.one_in(3)) {
      call.derived("src", values);
    }
  } else if (op == "masked_scatter") {
    call.derived("source", values);
  } else if (op == "embedding_dense_backward") {
    call.derived("indices", [=](Args x) { return select(indexer.all(x), -1, 0); })
        .derived("num_weights", [=](Args x) { return Scalar(x[0].size(indexer.axis) + 1); });
  } else if (op != "index_put") {
    call.derived("index", [=](Args x) { return indexer.row(x); }).derived("source", [=](Args x) {
      return indexer.slices(x);
    });
  } else if (random.one_in(3)) {
    call.derived("indices", [](Args x) { return Tensors{x[1] > 0}; }).value("dims", std::nullopt);
  } else if (random.one_in(2)) {
    call.derived("indices", [=](Args x) { return Tensors{indexer.row(x)}; })
        .derived("values", [=](Args x) { return indexer.slices(x); })
        .value("dims", Sizes{indexer.axis});
  } else {
    give_index_lists(draft, call, target, indexer);
  }
  return call.step(bounds::exact);
}

/// There are as many bags as rows, so that one matrix serves as the weight and as the gradient.
Step bagging(Draft& draft) {
  Random& random = draft.random();
  const Slot rows = draft.pick([](const Tensor& x) { return x.rank() == 2; });
  OpCall call(draft, draft.op(), draft.keep_as(rows, random.among({DType::f32, DType::bf16})));
  call.operand(draft.pick_with(rows, [](const Tensor& x, const Tensor& data) {
    return x.size(1) * data.numel() <= max_elements;
  }));
  const Indexer indexer = draw_indexer(draft, 0);
  const auto indices = [=](Args x) { return flatten(indexer.all(x)); };
  // Whole numbers make the sums of products exact.
  const auto matrix = [](Args x) { return sign(x[0]); };
  call.derived("input", indices).derived("indices", indices).derived("offset2bag", indices);
  call.derived("weight", matrix).derived("grad", matrix).derived("bag_size", indices);
  call.derived("offsets",
               [](Args x) { return clamp(square(arange(x[0].size(0))) >> 1, 0, x[1].numel()); });
  call.derived("maximum_indices",
               [](Args x) { return to(x[0] > 0, DType::i64) % sym_max(x[0].size(0), 1); });
  call.derived("num_weights", [](Args x) { return Scalar(x[0].size(0)); });
  call.value("scale_grad_by_freq", Scalar(false)).value("sparse", Scalar(false));
  const bool has_factors = random.one_in(3);
  call.derived("per_sample_weights", [=](Args x) {
    return has_factors ? OpCall::Value(to(flatten(x[1] != 0), x[0].dtype())) : std::nullopt;
  });
  const std::int64_t mode = has_factors ? 0 : random.between(0, 2);
  const std::array<std::string, 3> names = {"sum", "mean", "max"};
  call.value("mode", draft.op() == "embedding_bag" ? OpCall::Value(names.at(mode)) : Scalar(mode));
  return call.step(bounds::exact);
}

/// The segments lengthen along the axis. The first is empty, and so are those past its end.
Step segmenting(Draft& draft) {
  Random& random = draft.random();
  const Slot data = draft.pick(has_axes);
  OpCall call(draft, draft.op(), draft.keep_as(data, random.among({DType::f32, DType::f64})));
  const std::int64_t axis = random.between(0, draft.rank(data) - 1);
  const auto offsets = [axis, count = random.among({1, 2, 7})](Args x) {
    Sizes sizes = x[0].sizes();
    sizes.resize(axis);
    sizes.push_back(count + 1);
    return expand(clamp(square(arange(count + 1)) >> 1, 0, x[0].size(axis)), sizes);
  };
  // Whole numbers make the sums exact.
  call.derived("data", [](Args x) { return sign(x[0]); });
  call.derived("offsets", offsets).value("lengths", std::nullopt).value("axis", Scalar(axis));
  call.value("reduce", random.among({"sum", "mean", "max", "min", "prod"}));
  call.value("initial", random.one_in(3) ? OpCall::Value(Scalar(2.0)) : std::nullopt);
  return call.without_negative_zero().step(bounds::exact);
}

Step view_scattering(Draft& draft) {
  const std::string& op = draft.op();
  const Slot target = draft.pick(has_axes);
  OpCall call(draft, op, target);
  const Slot source = draft.pick_with(target, fits_into);
  call.operand(draft.keep_as(source, draft.dtype(target)));
  const Axis axis = call.axis();
  const Axis other = draft.pick_axis(target);
  const Scalar start = draft.random().between(-2, 2);
  const Scalar step = draft.random().between(1, 3);
  call.value("index", start).value("offset", start).value("dim2", Scalar(other));
  call.value("start", start).value("end", std::nullopt).value("step", step);
  call.derived("src", [=](Args x) {
    const Tensor whole = flip(expand_as(x[1], x[0]), -1);
    if (op == "slice_scatter") {
      return slice(whole, axis, start.to_size(), {}, step.to_size());
    }
    return op == "select_scatter" ? select(whole, axis, 0)
                                  : diagonal(whole, start.to_size(), axis, other);
  });
  return call.step(bounds::exact);
}

Step histogram(Draft& draft) {
  const std::int64_t bins = draft.random().between(1, 9);
  const double reach = draft.random().among({0, 1, 4});
  return {"histc",
          {draft.pick()},
          [=](Args x) { return histc(x[0], bins, -reach, reach); },
          bounds::exact};
}

Step counting(Draft& draft) {
  const auto small_integers = [](Args x) {
    return flatten(to(x[0] != 0, DType::i64) * 2 + (x[0] == 1));
  };
  OpCall call(draft, draft.op(), draft.pick());
  call.derived("input", small_integers).value("length", Scalar(draft.random().between(3, 6)));
  const auto weights = [](Args x) { return flatten(to(x[0] != 2, DType::f32)); };
  draft.random().one_in(2) ? call.value("weights", std::nullopt) : call.derived("weights", weights);
  // Whatever the data, the counts add up to three for each element.
  call.derived("repeats", [=](Args x) { return cat({small_integers(x), 3 - small_integers(x)}); });
  call.derived("output_size", [](Args x) { return Scalar(x[0].numel() * 3); });
  return call.step(bounds::exact);
}

}  // namespace frit::fuzz
