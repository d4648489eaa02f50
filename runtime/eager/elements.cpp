#include "runtime/eager/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>

#include "ir/base/fail.h"
#include "ir/base/halves.h"
#include "runtime/core/half.h"

namespace frit::runtime::eager {
namespace {

/// Any byte but 0 is true, as memory that the caller wrapped may hold others than 1.
struct Bool {
  std::uint8_t byte;
};

struct BFloat16 {
  std::uint16_t bits;
};

BFloat16 round_to_bfloat16(float value) {
  if (std::isnan(value)) {
    return {0x7FC0};
  }
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t ties_to_even = 0x7FFF + ((bits >> 16) & 1);
  return {static_cast<std::uint16_t>((bits + ties_to_even) >> 16)};
}

template <class Type>
concept ComplexNumber = requires { typename Type::value_type; };

template <class To, class From>
To convert(From value) {
  if constexpr (std::same_as<From, Bool>) {
    return convert<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (std::same_as<From, BFloat16>) {
    return convert<To>(std::bit_cast<float>(std::uint32_t{value.bits} << 16));
  } else if constexpr (std::same_as<From, Half>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::same_as<To, Bool>) {
    return {value != From{}};
  } else if constexpr (ComplexNumber<From> && ComplexNumber<To>) {
    return To(value);
  } else if constexpr (ComplexNumber<From>) {
    return convert<To>(value.real());
  } else if constexpr (ComplexNumber<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::same_as<To, BFloat16>) {
    return round_to_bfloat16(static_cast<float>(value));
  } else if constexpr (std::same_as<To, Half>) {
    // Volatile, because a compiler may merge the two roundings into one.
    const volatile auto single = static_cast<float>(value);
    return static_cast<Half>(single);
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    constexpr bool is_wide = sizeof(To) == 8 || std::same_as<To, std::uint32_t>;
    using Through = std::conditional_t<is_wide, std::int64_t, std::int32_t>;
    if (std::same_as<To, std::uint64_t> && value >= From{0x1p63}) {
      value -= From{0x1p64};
    }
    constexpr Through lowest = std::numeric_limits<Through>::lowest();
    const bool fits = value >= static_cast<From>(lowest) && value < -static_cast<From>(lowest);
    return static_cast<To>(fits ? static_cast<Through>(value) : lowest);
  } else {
    return static_cast<To>(value);
  }
}

/// `convert` goes through f32, as the result of an op on halves does. After this step, it gives the
/// nearest half, as a cast must.
template <class Wide>
void prepare_for_halves(std::span<Wide> values) {
  if constexpr (!std::integral<Wide>) {
    for (Wide& value : values) {
      value = ir::rounded_to_odd(std::real(value));
    }
  }
}

template <class Visit>
void with_stored_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(Bool{});
    case DType::u8:
      return visit(std::uint8_t{});
    case DType::u16:
      return visit(std::uint16_t{});
    case DType::u32:
      return visit(std::uint32_t{});
    case DType::u64:
      return visit(std::uint64_t{});
    case DType::i8:
      return visit(std::int8_t{});
    case DType::i16:
      return visit(std::int16_t{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::f16:
      return visit(Half{});
    case DType::bf16:
      return visit(BFloat16{});
    case DType::f32:
      return visit(float{});
    case DType::f64:
      return visit(double{});
    case DType::c64:
      return visit(std::complex<float>{});
    case DType::c128:
      return visit(Complex{});
  }
}

/// One axis of a walk.
struct Level {
  std::int64_t size;
  Extents byte_steps;  ///< One for each array.
};

/// Innermost first, with neighbours merged where every array allows it. Never empty.
std::vector<Level> levels_of(const std::vector<Array>& arrays) {
  std::vector<Level> levels;
  for (std::int64_t axis = arrays.front().rank() - 1; axis >= 0; --axis) {
    Level level{arrays.front().sizes[axis]};
    if (level.size == 1) {
      continue;
    }
    for (const Array& array : arrays) {
      level.byte_steps.push_back(array.strides[axis] *
                                 static_cast<std::int64_t>(size_of(array.dtype)));
    }
    const auto continues = [&](auto outer, auto inner) {
      return outer == inner * levels.back().size;
    };
    if (!levels.empty() &&
        std::ranges::equal(level.byte_steps, levels.back().byte_steps, continues)) {
      levels.back().size *= level.size;
    } else {
      levels.push_back(std::move(level));
    }
  }
  if (levels.empty()) {
    levels.push_back({1, Extents(arrays.size())});
  }
  return levels;
}

void copy_bits(const Run& to, const Run& from) {
  with_stored_type(to.dtype, [&]<class Stored>(Stored) {
    if (to.byte_step == sizeof(Stored) && from.byte_step == sizeof(Stored)) {
      std::memcpy(to.data, from.data, to.count * sizeof(Stored));
      return;
    }
    for (std::int64_t index = 0; index < to.count; ++index) {
      std::memcpy(to.data + index * to.byte_step, from.data + index * from.byte_step,
                  sizeof(Stored));
    }
  });
}

}  // namespace

void for_each_run(const std::vector<Array>& arrays,
                  const std::function<void(std::span<const Run> runs)>& visit) {
  for (const Array& array : arrays) {
    ensure(array.sizes == arrays.front().sizes, "arrays that are walked together have one shape");
  }
  if (arrays.front().numel() == 0) {
    return;
  }
  const std::vector<Level> levels = levels_of(arrays);
  std::vector<Run> runs(arrays.size());
  Extents position(levels.size());
  while (position.back() < levels.back().size) {
    const std::int64_t count = std::min(max_run_length, levels[0].size - position[0]);
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      std::byte* data = arrays[index].data;
      for (std::size_t level = 0; level < levels.size(); ++level) {
        data += position[level] * levels[level].byte_steps[index];
      }
      runs[index] = {arrays[index].dtype, data, levels[0].byte_steps[index], count};
    }
    visit(runs);

    position[0] += count;
    for (std::size_t level = 0; level + 1 < levels.size() && position[level] == levels[level].size;
         ++level) {
      position[level] = 0;
      ++position[level + 1];
    }
  }
}

template <class Wide>
void load(const Run& run, Wide* values) {
  with_stored_type(run.dtype, [run, values]<class Stored>(Stored stored) {
    if (std::same_as<Stored, Wide> && run.byte_step == sizeof(Wide)) {
      std::memcpy(static_cast<void*>(values), run.data, run.count * sizeof(Wide));
      return;
    }
    for (std::int64_t index = 0; index < run.count; ++index) {
      std::memcpy(static_cast<void*>(&stored), run.data + index * run.byte_step, sizeof stored);
      values[index] = convert<Wide>(stored);
    }
  });
}

template <class Wide>
void store(const Run& run, const Wide* values) {
  with_stored_type(run.dtype, [run, values]<class Stored>(Stored stored) {
    if (std::same_as<Stored, Wide> && run.byte_step == sizeof(Wide)) {
      std::memcpy(run.data, values, run.count * sizeof(Wide));
      return;
    }
    for (std::int64_t index = 0; index < run.count; ++index) {
      stored = convert<Stored>(values[index]);
      std::memcpy(run.data + index * run.byte_step, &stored, sizeof stored);
    }
  });
}

template <class Wide>
std::vector<Wide> read_elements(const Array& array) {
  std::vector<Wide> values(array.numel());
  Wide* next = values.data();
  for_each_run({array}, [&](std::span<const Run> runs) {
    load(runs[0], next);
    next += runs[0].count;
  });
  return values;
}

template <class Wide>
void write_elements(const Array& out, const std::vector<Wide>& values) {
  ensure(std::ssize(values) == out.numel(), "there is a value for every element");
  const Wide* next = values.data();
  for_each_run({out}, [&](std::span<const Run> runs) {
    store(runs[0], next);
    next += runs[0].count;
  });
}

void copy_elements(const Array& out, const Array& source) {
  const std::vector<Array> arrays = {out, broadcast_to(source, out.sizes)};
  if (out.dtype == source.dtype) {
    for_each_run(arrays, [](std::span<const Run> runs) { copy_bits(runs[0], runs[1]); });
    return;
  }
  with_wide_type(source.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> values(std::min(max_run_length, out.numel()));
    for_each_run(arrays, [&](std::span<const Run> runs) {
      load(runs[1], values.data());
      if (ir::is_half(out.dtype)) {
        prepare_for_halves(std::span(values).first(runs[0].count));
      }
      store(runs[0], values.data());
    });
  });
}

Array allocate_contiguous(DType dtype, const Extents& sizes) {
  return Array::allocate(ir::TensorType::contiguous(dtype, {sizes.begin(), sizes.end()}));
}

Array converted(const Array& array, DType dtype) {
  if (array.dtype == dtype) {
    return array;
  }
  Array copy = allocate_contiguous(dtype, array.sizes);
  copy_elements(copy, array);
  return copy;
}

Array permuted(const Array& array, const ir::Axes& order) {
  ensure(std::ssize(order) == array.rank(), "a permutation names every axis");
  Array view = array;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    view.sizes[axis] = array.sizes.at(order[axis]);
    view.strides[axis] = array.strides.at(order[axis]);
  }
  return view;
}

Array broadcast_to(const Array& array, const Extents& sizes) {
  Array view = array;
  view.sizes = sizes;
  view.strides.assign(sizes.size(), 0);
  for (std::int64_t axis = -array.rank(); axis < 0; ++axis) {
    if (array.sizes.end()[axis] != 1) {
      ensure(-axis <= view.rank() && array.sizes.end()[axis] == sizes.end()[axis],
             "only an axis of size 1 is broadcast");
      view.strides.end()[axis] = array.strides.end()[axis];
    }
  }
  return view;
}

template void load(const Run&, std::int64_t*);
template void load(const Run&, std::uint64_t*);
template void load(const Run&, float*);
template void load(const Run&, double*);
template void load(const Run&, Complex*);
template void store(const Run&, const std::int64_t*);
template void store(const Run&, const std::uint64_t*);
template void store(const Run&, const float*);
template void store(const Run&, const double*);
template void store(const Run&, const Complex*);
template std::vector<std::int64_t> read_elements(const Array&);
template std::vector<std::uint64_t> read_elements(const Array&);
template std::vector<float> read_elements(const Array&);
template std::vector<double> read_elements(const Array&);
template std::vector<Complex> read_elements(const Array&);
template void write_elements(const Array&, const std::vector<std::int64_t>&);
template void write_elements(const Array&, const std::vector<std::uint64_t>&);
template void write_elements(const Array&, const std::vector<float>&);
template void write_elements(const Array&, const std::vector<double>&);
template void write_elements(const Array&, const std::vector<Complex>&);

}  // namespace frit::runtime::eager
