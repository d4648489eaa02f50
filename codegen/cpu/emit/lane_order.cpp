#include "codegen/cpu/emit/lane_order.h"

namespace frit::codegen::cpu {
namespace {

llvm::SmallVector<int> exchanged_order(int lanes) {
  llvm::SmallVector<int> order;
  for (int lane = 0; lane < lanes; ++lane) {
    order.push_back(exchanged_lane(lane, lanes));
  }
  return order;
}

}  // namespace

bool has_quarters(const llvm::Type* type) {
  return type->getPrimitiveSizeInBits() == 256 && type->getScalarSizeInBits() >= 32;
}

int exchanged_lane(int lane, int lanes) {
  const int quarter = lane / (lanes / 4);
  return quarter == 1 || quarter == 2 ? lane ^ (3 * (lanes / 4)) : lane;
}

llvm::Value* exchange_quarters(Builder& builder, llvm::Value* vector) {
  return builder.CreateShuffleVector(vector, exchanged_order(lanes_of(vector)));
}

llvm::Value* before_exchange(llvm::Value* vector) {
  auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(vector);
  const int lanes = lanes_of(vector);
  const bool is_exchange = shuffle != nullptr && (lanes == 4 || lanes == 8) &&
                           !shuffle->changesLength() &&
                           llvm::equal(shuffle->getShuffleMask(), exchanged_order(lanes));
  return is_exchange ? shuffle->getOperand(0) : nullptr;
}

}  // namespace frit::codegen::cpu
