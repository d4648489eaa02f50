#include "frontend/live/read_watch.h"

#include <algorithm>
#include <string_view>

#include "frontend/dispatch/access.h"
#include "frontend/trace/snapshots.h"
#include "ir/base/fail.h"
#include "ir/base/hash.h"

namespace frit::frontend::live {
namespace {

/// Of all the bytes of a tensor up to 256 KiB, and of evenly spaced blocks of a larger one.
std::size_t hash_of_elements(const Tensor& tensor) {
  constexpr std::size_t block_bytes = 4096;
  constexpr std::size_t most_blocks = 64;
  const runtime::Array& array = layout_of(tensor);
  if (array.data == nullptr || !is_one_run(array)) {
    return 0;
  }
  const std::string_view bytes(reinterpret_cast<const char*>(array.data), byte_range(array).end);
  const std::size_t step = std::max(block_bytes, bytes.size() / most_blocks);
  std::size_t hash = 0;
  for (std::size_t first = 0; first < bytes.size(); first += step) {
    hash = ir::hash_of(hash, bytes.substr(first, block_bytes));
  }
  return hash;
}

}  // namespace

void ReadWatch::add_step(const ir::Call<Ref>& call, std::size_t results, bool is_view, bool is_now,
                         std::span<const Tensor> inputs) {
  const auto base_of = [this](Ref ref) { return ref < 0 ? ref : bases_[ref]; };
  const bool only_views = is_view && !call.op->traits.writes;
  for (const Ref operand : call.operands) {
    const Ref base = base_of(operand);
    if (is_now && !only_views && base < 0 && !hashes_.contains(~base)) {
      hashes_.emplace(~base, hash_of_elements(inputs[~base]));
    }
  }
  bases_.resize(bases_.size() + results,
                is_view ? base_of(call.operands.front()) : static_cast<Ref>(bases_.size()));
}

void ReadWatch::check(std::span<const Tensor> inputs) const {
  for (const auto& [position, hash] : hashes_) {
    if (hash_of_elements(inputs[position]) != hash) {
      fail(Error::Kind::trace,
           "the function changed the memory of {} through a pointer after an op had used it, but "
           "compiled ops run only when the function returns; write it with frit's ops, or wrap "
           "that memory inside the function",
           to_string(type_of(inputs[position])));
    }
  }
}

}  // namespace frit::frontend::live
