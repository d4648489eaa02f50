#include "frontend/live/read_watch.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "frontend/compile/fingerprint.h"
#include "frontend/dispatch/access.h"
#include "ir/base/fail.h"

namespace frit::frontend::live {
namespace {

using runtime::Array;

constexpr std::size_t block_bytes = 64;
/// A warm call checks the whole of a tensor up to this size.
constexpr std::size_t whole_bytes = std::size_t{4} << 10;

/// The `index`th of `count` evenly spaced positions, which include 0 and `last`.
std::size_t spread(std::size_t index, std::size_t count, std::size_t last) {
  return index + 1 == count ? last : index * (last / (count - 1));
}

/// In elements, from the array's first to the one at a row-major position.
std::int64_t offset_of(const Array& array, std::int64_t position) {
  std::int64_t offset = 0;
  for (std::int64_t axis = array.rank(); axis-- > 0; position /= array.sizes[axis]) {
    offset += position % array.sizes[axis] * array.strides[axis];
  }
  return offset;
}

/// Calls `visit` on a checksum of the array. A warm call has no time for that, and visits all of
/// the bytes if they are few, and otherwise evenly spaced blocks. It leaves out the gaps between
/// elements, which may belong to others.
template <class Visit>
void for_each_sample(const Array& array, bool is_warm, const Visit& visit) {
  if (array.data == nullptr || array.device.is_gpu()) {
    return;
  }
  if (!is_warm) {
    visit(fmt::format("{:016x}", checksum(array)));
    return;
  }
  const auto* const data = reinterpret_cast<const char*>(array.data);
  const runtime::ByteRange range = byte_range(array);
  const std::string_view bytes(data + range.begin, range.end - range.begin);
  const auto elements = static_cast<std::size_t>(array.numel());
  const auto width = static_cast<std::int64_t>(size_of(array.dtype));
  if (bytes.size() > elements * width) {
    const std::size_t count = std::min(elements, whole_bytes / block_bytes);
    for (std::size_t index = 0; index < count; ++index) {
      const auto position = static_cast<std::int64_t>(spread(index, count, elements - 1));
      visit(std::string_view(data + (offset_of(array, position) * width), width));
    }
  } else if (bytes.size() > whole_bytes) {
    const std::size_t count = whole_bytes / block_bytes / 4;
    for (std::size_t index = 0; index < count; ++index) {
      visit(bytes.substr(spread(index, count, bytes.size() - block_bytes), block_bytes));
    }
  } else {
    visit(bytes);
  }
}

}  // namespace

void ReadWatch::add_last_step(const Tape& tape, bool is_view, bool is_warm) {
  const std::size_t step = tape.steps.size() - 1;
  const std::span<const Word> operands = tape.operands_of(step);
  const auto base_of = [this](Word ref) { return ref < 0 ? static_cast<Ref>(ref) : bases_[ref]; };
  const bool reads_elements = !is_view || tape.op_of(step)->traits.writes;
  for (const Word operand : operands) {
    const Ref base = base_of(operand);
    if (base >= 0 || !reads_elements) {
      continue;
    }
    const std::size_t input = ~base;
    is_watched_.resize(std::max(is_watched_.size(), input + 1));
    if (std::exchange(is_watched_[input], 1) == 0) {
      watched_.push_back({input, is_warm});
      for_each_sample(layout_of(tape.arguments.tensors[input]), is_warm,
                      [this](std::string_view sample) { samples_ += sample; });
    }
  }
  while (bases_.size() < tape.steps[step].results) {
    bases_.push_back(is_view ? base_of(operands.front()) : static_cast<Ref>(bases_.size()));
  }
}

void ReadWatch::check(const Tape& tape) const {
  std::string_view before = samples_;
  for (const Watched& watched : watched_) {
    const Array& array = layout_of(tape.arguments.tensors[watched.input]);
    for_each_sample(array, watched.is_warm, [&](std::string_view sample) {
      if (!before.starts_with(sample)) {
        fail(Error::Kind::trace,
             "the function changed the memory of {} through a pointer after an op had used it, but "
             "compiled ops run only when the function returns; write it with frit's ops, or wrap "
             "that memory inside the function",
             to_string(array.type()));
      }
      before.remove_prefix(sample.size());
    });
  }
}

void ReadWatch::truncate(const Tape& tape) {
  const Extent kept = tape.before(tape.steps.size());
  bases_.resize(kept.results);
  if (is_watched_.size() > kept.inputs) {
    // The samples of the inputs that are gone lie among the others.
    is_watched_.clear();
    watched_.clear();
    samples_.clear();
  }
}

void ReadWatch::clear() {
  constexpr std::size_t most_kept_bytes = std::size_t{1} << 20;
  bases_.clear();
  is_watched_.clear();
  watched_.clear();
  samples_.clear();
  if (samples_.capacity() > most_kept_bytes) {
    samples_.shrink_to_fit();
  }
}

}  // namespace frit::frontend::live
