#include "runtime/cpu/microkernel_tables.h"

namespace frit::runtime {
namespace {

/// Takes no lock, which a forked child could inherit.
template <class Table>
const Table& made_once(std::atomic<const Table*>& slot, const auto& make) {
  const Table* known = slot.load(std::memory_order_acquire);
  if (known != nullptr) {
    return *known;
  }
  std::unique_ptr<const Table> own(new Table(make()));
  return slot.compare_exchange_strong(known, own.get()) ? *own.release() : *known;
}

template <class Code>
Code as(LoadedMicrokernel loaded) {
  return {reinterpret_cast<decltype(Code::kernel)>(loaded.function), std::move(loaded.owner)};
}

std::size_t index_of(DType dtype) {
  return static_cast<std::size_t>(dtype);
}

}  // namespace

std::uint64_t number_of(const MicrokernelName& name) {
  const auto packed = [&](DType first, DType second, std::uint64_t shape) {
    return shape << 24 | index_of(first) << 16 | index_of(second) << 8 | name.index();
  };
  if (const auto* matmul = std::get_if<MatmulMicrokernel>(&name)) {
    return packed(matmul->left, matmul->right, matmul->shape.number());
  }
  const auto& [dtype, shape] = std::get<AttentionMicrokernel>(name);
  return packed(dtype, dtype, shape.number());
}

MicrokernelTables::MicrokernelTables(const ir::Target& target, Loader load)
    : target_(target), load_(std::move(load)) {}

MicrokernelTables::~MicrokernelTables() {
  for (const auto& row : matmul_) {
    for (const MatmulKernels* table : row) {
      delete table;
    }
  }
  for (const AttentionKernels* table : attention_) {
    delete table;
  }
}

const MatmulKernels& MicrokernelTables::matmul(DType left, DType right) const {
  return made_once(matmul_[index_of(left)][index_of(right)], [&] {
    return MatmulKernels(Tiling(left, right, target_), [=, this](MicrokernelShape shape) {
      return as<MatmulKernels::Code>(load_(MatmulMicrokernel{left, right, shape}));
    });
  });
}

const AttentionKernels& MicrokernelTables::attention(DType dtype) const {
  using Table = AttentionKernels::Table;
  return made_once(attention_[index_of(dtype)], [&] {
    const auto load = [=, this](AttentionKernelShape shape) {
      return as<Table::Code>(load_(AttentionMicrokernel{dtype, shape}));
    };
    return AttentionKernels{dtype, target_, Table(load)};
  });
}

}  // namespace frit::runtime
