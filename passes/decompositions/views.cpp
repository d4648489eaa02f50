// Views and splits, as maps from one index to another.

#include "ir/ops/basic/views.h"

#include "ir/base/dtypes.h"
#include "passes/decompositions/table.h"

namespace frit::passes {
namespace {

using ir::Axes;
using ir::Shape;
using ir::SymInt;

/// Every view that keeps the order of the elements.
Value reshaped(const Context& context, const Value& x) {
  return emit(prim::Reshape{x, context.result().sizes});
}

Value expanded(const Context& context, const Value& x) {
  return broadcast_to(x, context.result().sizes);
}

Value permute_axes(const Value& x, const Axes& dims) {
  return emit(prim::Permute{x, ir::wrap_axes(dims, x.rank())});
}

Value transpose(const Value& x, std::int64_t first, std::int64_t second) {
  return permute(x, ir::transpose_order(x.rank(), first, second));
}

Value transpose_matrix(const Value& x) {
  return transpose(x, 0, -1);
}

Value movedim(const Value& x, const Axes& sources, const Axes& destinations) {
  return permute(x, ir::movedim_order(x.rank(), sources, destinations));
}

Value slice(const Value& x, std::int64_t dim, const std::optional<SymInt>& start,
            const std::optional<SymInt>& end, const SymInt& step) {
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  const ir::Range range = ir::slice_range(x.size(axis), start, end, step);
  return emit(prim::Slice{x, axis, range.start, range.length, step});
}

Value reverse(const Value& x, std::int64_t dim) {
  return call("flip", x, Axes{dim});
}

Value narrow(const Value& x, std::int64_t dim, const SymInt& start, const SymInt& length) {
  const std::int64_t axis = ir::wrap_axis(dim, x.rank());
  return emit(prim::Slice{x, axis, ir::from_front(start, x.size(axis)), length});
}

Value select(const Context& context, const Value& x, std::int64_t dim, const SymInt& index) {
  return reshaped(context, narrow(x, dim, index, 1));
}

Value diagonal(const Context& context, const Value& x, const SymInt& offset, std::int64_t dim1,
               std::int64_t dim2) {
  const Shape& sizes = context.result().sizes;
  const Value along = context.builder.iota(sizes, std::ssize(sizes) - 1);
  std::vector<Value> indices;
  std::int64_t next_axis = 0;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis == ir::wrap_axis(dim1, x.rank())) {
      indices.push_back(along + ir::max(-offset, 0));
    } else if (axis == ir::wrap_axis(dim2, x.rank())) {
      indices.push_back(along + ir::max(offset, 0));
    } else {
      indices.push_back(context.builder.iota(sizes, next_axis++));
    }
  }
  return emit(prim::Gather{x, indices});
}

Value unfold(const Context& context, const Value& x, std::int64_t dim, const SymInt& /*size*/,
             const SymInt& step) {
  if (x.rank() == 0) {
    return expanded(context, x);
  }
  const Shape& sizes = context.result().sizes;
  std::vector<Value> indices;
  indices.reserve(x.rank());
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    indices.push_back(context.builder.iota(sizes, axis));
  }
  Value& index = indices[ir::wrap_axis(dim, x.rank())];
  index = index * step + context.builder.iota(sizes, x.rank());
  return emit(prim::Gather{x, indices});
}

std::vector<Value> pieces(const Context& context, const ir::Call<Value>& split_call) {
  const Value& x = split_call.operands.front();
  const ir::Split split = ir::split_of(split_call.map(std::mem_fn(&Value::type))).value();
  std::vector<Value> results;
  for (const ir::Range& range : split.pieces) {
    const Value piece = emit(prim::Slice{x, split.axis, range.start, range.length});
    results.push_back(split.drops_axis ? reshaped(context, piece) : piece);
  }
  return results;
}

Value real(const Context& context, const Value& z) {
  return ir::is_complex(z.dtype()) ? emit(prim::Real{z}) : reshaped(context, z);
}

Value imag(const Value& z) {
  return emit(prim::Imag{z});
}

Value conj(const Value& z) {
  return call("conj_physical", z);
}

Value view_as_real(const Value& z) {
  return call("stack", std::vector{emit(prim::Real{z}), imag(z)}, -1);
}

Value view_as_complex(const Value& pairs) {
  const Value re = call("select", pairs, -1, 0);
  return emit(prim::Complex{re, call("select", pairs, -1, 1)});
}

}  // namespace

std::vector<Decomposition> view_decompositions() {
  std::vector<Decomposition> table = {
      {"alias", decomposition<reshaped>},
      {"detach", decomposition<reshaped>},
      {"with_names", decomposition<reshaped>},
      {"view", decomposition<reshaped>},
      {"reshape", decomposition<reshaped>},
      {"flatten", decomposition<reshaped>},
      {"unflatten", decomposition<reshaped>},
      {"contiguous", decomposition<reshaped>},
      {"squeeze", decomposition<reshaped>},
      {"unsqueeze", decomposition<reshaped>},
      {"permute", decomposition<permute_axes>},
      {"transpose", decomposition<transpose>},
      {"t", decomposition<transpose_matrix>},
      {"movedim", decomposition<movedim>},
      {"expand", decomposition<expanded>},
      {"expand_as", decomposition<expanded>},
      {"broadcast_to", decomposition<expanded>},
      {"slice", decomposition<slice>},
      {"reverse", decomposition<reverse>},
      {"narrow", decomposition<narrow>},
      {"select", decomposition<select>},
      {"diagonal", decomposition<diagonal>},
      {"unfold", decomposition<unfold>},
      {"real", decomposition<real>},
      {"imag", decomposition<imag>},
      {"conj", decomposition<conj>},
      {"view_as_real", decomposition<view_as_real>},
      {"view_as_complex", decomposition<view_as_complex>},
      {"chunk", pieces},
      {"unsafe_chunk", pieces},
      {"split", pieces},
      {"unsafe_split", pieces},
      {"split_with_sizes", pieces},
      {"unsafe_split_with_sizes", pieces},
      {"tensor_split", pieces},
      {"tensor_split.indices", pieces},
      {"unbind", pieces},
  };
  for (Decomposition& entry : table) {
    entry.operands = Decomposition::Operands::as_given;
  }
  return table;
}

}  // namespace frit::passes
