#include "codegen/cpu/microkernels/winograd_kernels.h"

#include "codegen/cpu/microkernels/microkernel_writer.h"

namespace frit::codegen::cpu {
namespace {

using runtime::WinogradTile;

class WinogradWriter : MicrokernelWriter {
 public:
  WinogradWriter(const Module& module, const runtime::Tiling& tiling)
      : MicrokernelWriter(module, 4, tiling.lanes, tiling.left_dtype == DType::i16) {}

  void write_input() {
    element_->isIntegerTy() ? write_integer_input() : write_real_input();
    builder_.CreateRetVoid();
  }

  void write_output() {
    const auto transform = [&](const Values& m) {
      return Values{add(add(m[0], m[1]), m[2]), subtract(subtract(m[1], m[2]), m[3])};
    };
    repeat(integer_at(offsetof(WinogradTile, vectors)), [&](Value* index) {
      Value* offset = builder_.CreateMul(index, integer(vector_bytes_));
      Values products;
      for (Value* address : point_addresses(offset)) {
        products.push_back(load(vector_, {address}));
      }
      for (int output = 0; Value* value : along_both_axes(products, transform)) {
        // Integer filters are transformed to four times their points, which have quarters.
        value = element_->isIntegerTy() ? builder_.CreateAShr(value, 2) : value;
        store(value, {advance(pointer_in(offsetof(WinogradTile, outputs), output++), offset)});
      }
    });
    builder_.CreateRetVoid();
  }

 private:
  using Transform = llvm::function_ref<Values(const Values&)>;

  void write_integer_input() {
    auto* channels = llvm::FixedVectorType::get(builder_.getInt16Ty(), 2 * lanes_);
    repeat(integer_at(offsetof(WinogradTile, vectors)), [&](Value* index) {
      Value* offset = builder_.CreateMul(index, integer(vector_bytes_));
      Values patch;
      for (int point = 0; point < WinogradTile::points; ++point) {
        Value* pixel = pointer_in(offsetof(WinogradTile, patch), point);
        patch.push_back(load(channels, {advance(pixel, offset)}));
      }
      store_points(patch, offset);
    });
  }

  void write_real_input() {
    const auto add_vector = [&](Value* index, Values& energy) {
      Value* offset = builder_.CreateMul(index, integer(vector_bytes_));
      Values patch;
      Values squares(4, zero_);
      for (int point = 0; point < WinogradTile::points; ++point) {
        Value* pixel = pointer_in(offsetof(WinogradTile, patch), point);
        Value* element = patch.emplace_back(load(vector_, {advance(pixel, offset)}));
        squares[point % 4] = fma(element, element, squares[point % 4]);
      }
      store_points(patch, offset);
      Value* own = add(add(squares[0], squares[1]), add(squares[2], squares[3]));
      energy = {add(energy[0], own), greater(energy[1], own)};
    };
    const Values energy =
        iterate(integer_at(offsetof(WinogradTile, vectors)), {zero_, zero_}, add_vector);
    join_energy(energy[0], 0, [&](Value* a, Value* b) { return add(a, b); });
    join_energy(energy[1], 1, [&](Value* a, Value* b) { return greater(a, b); });
  }

  void store_points(const Values& patch, Value* offset) {
    const auto transform = [&](const Values& d) {
      return Values{subtract(d[0], d[2]), add(d[1], d[2]), subtract(d[2], d[1]),
                    subtract(d[1], d[3])};
    };
    const Values addresses = point_addresses(offset);
    for (int point = 0; Value* value : along_both_axes(patch, transform)) {
      store(value, {addresses[point++]});
    }
  }

  /// Transforms each column of a 4 x 4 matrix, and then each row. Both are in row-major order.
  static Values along_both_axes(const Values& matrix, Transform transform) {
    std::vector<Values> columns;
    columns.reserve(4);
    for (int x = 0; x < 4; ++x) {
      columns.push_back(transform({matrix[x], matrix[4 + x], matrix[8 + x], matrix[12 + x]}));
    }
    Values result;
    for (std::size_t y = 0; y < columns[0].size(); ++y) {
      llvm::append_range(result,
                         transform({columns[0][y], columns[1][y], columns[2][y], columns[3][y]}));
    }
    return result;
  }

  /// Combines the lanes with each other, and with an element of the tile's energy.
  void join_energy(Value* vector, int element, llvm::function_ref<Value*(Value*, Value*)> join) {
    for (int half = lanes_ / 2; half > 0; half /= 2) {
      Value* low = slice(vector, 0, half);
      vector = join(low, slice(vector, half, half));
    }
    const Place place{
        advance(pointer_at(offsetof(WinogradTile, energy)), element * element_bytes_)};
    store(join(load(vector->getType(), place), vector), place);
  }

  Values point_addresses(Value* offset) {
    return rows_of(advance(pointer_at(offsetof(WinogradTile, transformed)), offset),
                   integer_at(offsetof(WinogradTile, point_step)), WinogradTile::points);
  }
  Value* pointer_in(int array, int index) {
    return pointer_at(array + index * static_cast<int>(sizeof(void*)));
  }
  Value* subtract(Value* a, Value* b) {
    return element_->isIntegerTy() ? builder_.CreateSub(a, b) : builder_.CreateFSub(a, b);
  }
  Value* greater(Value* a, Value* b) {
    return builder_.CreateSelect(builder_.CreateFCmpOGT(a, b), a, b);
  }
};

}  // namespace

void write_winograd_input(const Module& module, const runtime::Tiling& tiling) {
  WinogradWriter(module, tiling).write_input();
}

void write_winograd_output(const Module& module, const runtime::Tiling& tiling) {
  WinogradWriter(module, tiling).write_output();
}

}  // namespace frit::codegen::cpu
