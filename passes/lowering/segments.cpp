#include "passes/lowering/segments.h"

#include <algorithm>

namespace frit::passes {

using ir::Expr;
using ir::Primitive;
using ir::Shape;
using ir::SymInt;

Stage segment_stage(const ir::prim::SegmentReduce<ir::ValueId>& reduce, const Shape& index,
                    Elements& elements, LoopContext& context) {
  ir::ExprPool& pool = context.pool;
  const std::size_t axis = elements.sizes_of(reduce.offsets).size() - 1;
  const SymInt size = elements.sizes_of(reduce.input)[axis];

  // Bad offsets raise an error only after the kernel has run, so it must stay in bounds by itself.
  const auto offset_from = [&](Expr least, std::int64_t ahead) {
    Shape place(index.begin(), index.begin() + static_cast<std::ptrdiff_t>(axis));
    place.push_back(index[axis] + ahead);
    const Expr raised = ir::apply(Primitive::max, {elements.at(reduce.offsets, place), least});
    return ir::apply(Primitive::min, {raised, pool.index(size)});
  };
  const Expr start = offset_from(pool.index(0), 0);
  const Expr length = ir::apply(Primitive::sub, {offset_from(start, 1), start});
  const SymInt step = context.new_axis(ir::ExprPool::as_index(length, size + 1));

  Shape source = index;
  source[axis] = ir::ExprPool::as_index(start, size + 1) + step;
  Stage stage{.kind = Stage::Kind::reduce,
              .ordered = {step},
              .reduction = reduce.reduction,
              .value = elements.rereading_at(reduce.input, source)};

  // Passes learn what a stage reads from its value, which must therefore mention the length.
  const auto is_length = [&](Expr value) { return value.is(length); };
  if (is_segmented(stage) && std::ranges::none_of(ir::reachable({&stage.value, 1}), is_length)) {
    const Expr never = ir::apply(Primitive::lt, {length, pool.index(0)});
    stage.value = ir::select(never, ir::cast(length, stage.value->dtype), stage.value);
  }
  return stage;
}

}  // namespace frit::passes
