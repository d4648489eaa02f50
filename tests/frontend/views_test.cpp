#include <frit/frit.h>

#include "support/tensors.h"

namespace frit {
namespace {

using namespace testing;
using Kind = Error::Kind;
using Lengths = std::vector<std::int64_t>;

/// Such as "[2, 3] [3, 1] +0", with the offset from `base`, which is f32.
std::string layout(const Tensor& tensor, const Tensor& base) {
  return printed(tensor.sizes()) + " " + printed(tensor.strides()) + " +" +
         printed(tensor.data<const float>() - base.data<const float>());
}

Lengths lengths(const std::vector<Tensor>& pieces, std::int64_t axis = 0) {
  Lengths found;
  for (const Tensor& piece : pieces) {
    found.push_back(piece.size(axis));
  }
  return found;
}

TEST_CASE("views have PyTorch's sizes, strides and offsets") {
  const Tensor x = counting({2, 3, 4});
  CHECK_EQ(layout(view(x, {-1, 2, 2}), x), "[6, 2, 2] [4, 2, 1] +0");
  CHECK_EQ(layout(reshape(slice(x, 2, 1, 3), {6, 2}), x), "[6, 2] [4, 1] +1");
  CHECK_EQ(layout(flatten(x, 1), x), "[2, 12] [12, 1] +0");
  CHECK_EQ(layout(unflatten(transpose(x, 0, 2), 0, {-1, 2}), x), "[2, 2, 3, 2] [2, 1, 4, 12] +0");
  CHECK_EQ(layout(unsqueeze(x, 1), x), "[2, 1, 3, 4] [12, 12, 4, 1] +0");
  CHECK_EQ(layout(squeeze(narrow(x, 1, -1, 1)), x), "[2, 4] [12, 1] +8");
  CHECK_EQ(layout(squeeze(narrow(x, 1, 0, 1), 0), x), "[2, 1, 4] [12, 4, 1] +0");
  CHECK_EQ(layout(permute(x, {2, 0, -2}), x), "[4, 2, 3] [1, 12, 4] +0");
  CHECK_EQ(layout(movedim(x, 0, -1), x), "[3, 4, 2] [4, 1, 12] +0");
  CHECK_EQ(layout(t(select(x, 0, -1)), x), "[4, 3] [1, 4] +12");
  CHECK_EQ(layout(expand(narrow(x, 0, 1, 1), {2, 5, -1, 4}), x), "[2, 5, 3, 4] [0, 0, 4, 1] +12");
  CHECK_EQ(layout(slice(x, -1, -3, INT64_MAX, 2), x), "[2, 3, 2] [12, 4, 2] +1");
  CHECK_EQ(layout(slice(x, 1, 2, 1), x), "[2, 0, 4] [12, 4, 1] +8");
  CHECK_EQ(layout(diagonal(x, -1, 2, 1), x), "[2, 3] [12, 5] +1");
  CHECK_EQ(layout(unfold(x, 2, 3, 1), x), "[2, 3, 2, 3] [12, 4, 1, 1] +0");
}

TEST_CASE("reshape and contiguous copy only when they must") {
  const Tensor x = counting({2, 3});
  CHECK_EQ(contiguous(x).data(), x.data());
  CHECK_NE(reshape(t(x), {6}).data(), x.data());
  check_values(reshape(t(x), {6}), {6}, {0, 3, 1, 4, 2, 5});
  CHECK(contiguous(t(x)).is_contiguous());
  check_values(reshape(counting({1, 1}, DType::f32, 7), {}), {}, {7});
  check_values(flatten(make({}, {7})), {1}, {7});
  check_values(view(t(counting({0, 3})), {2, 0}), {2, 0}, {});
}

TEST_CASE("views refuse what does not fit") {
  const Tensor x = counting({2, 3});
  check_error(Kind::shape, "cannot be viewed as [6]", [&] { return view(t(x), {6}); });
  check_error(Kind::shape, "cannot hold 6 elements", [&] { return reshape(x, {4, -1}); });
  check_error(Kind::shape, "cannot hold 6 elements", [&] { return reshape(x, {}); });
  check_error(Kind::shape, "single -1", [&] { return reshape(x, {-1, -1}); });
  check_error(Kind::shape, "any size", [&] { return reshape(counting({0}), {0, -1}); });
  check_error(Kind::shape, "only a size of 1", [&] { return expand(x, {4, 3}); });
  check_error(Kind::index, "index 3 is out of range", [&] { return select(x, 1, 3); });
  check_error(Kind::shape, "pass the end", [&] { return narrow(x, 1, 2, 2); });
  check_error(Kind::argument, "step must be", [&] { return slice(x, 0, {}, {}, 0); });
  check_error(Kind::argument, "more than once", [&] { return permute(x, {0, -2}); });
  check_error(Kind::index, "axis 2 is out of range", [&] { return transpose(x, 0, 2); });
}

TEST_CASE("chunks have PyTorch's lengths") {
  for (const auto cut : {chunk, unsafe_chunk}) {
    for (const std::int64_t chunks : {2, 3, 4}) {
      CHECK_EQ(lengths(cut(counting({0}), chunks, 0)), Lengths(chunks, 0));
    }
    CHECK_EQ(lengths(cut(counting({5}), 4, 0)), Lengths{2, 2, 1});
    CHECK_EQ(lengths(cut(counting({6}), 4, 0)), Lengths{2, 2, 2});
    CHECK_EQ(lengths(cut(counting({13}), 6, 0)), Lengths{3, 3, 3, 3, 1});
    CHECK_EQ(lengths(cut(counting({1}), 3, 0)), Lengths{1});
    CHECK_EQ(lengths(cut(counting({2}), INT64_MAX, 0)), Lengths{1, 1});
    CHECK_EQ(lengths(cut(counting({0, 3}), 4, 1), 1), Lengths{1, 1, 1});
    check_error(Kind::index, "at least one axis", [&] { return cut(make({}, {1}), 2, 0); });
    check_error(Kind::resource, "the limit", [&] { return cut(counting({0}), INT64_MAX, 0); });
  }
  check_error(Kind::argument, "unsafe_chunk: chunks must be at least 1, got 0 (input f32[3])",
              [] { return unsafe_chunk(counting({3}), 0); });
}

TEST_CASE("splits have PyTorch's lengths") {
  const Tensor x = counting({7});
  CHECK_EQ(lengths(split(x, 3)), Lengths{3, 3, 1});
  CHECK_EQ(lengths(unsafe_split(x, INT64_MAX)), Lengths{7});
  CHECK_EQ(lengths(split(counting({0}), 0)), Lengths{0});
  CHECK_EQ(lengths(split(x, {2, 0, 5})), Lengths{2, 0, 5});
  CHECK_EQ(lengths(tensor_split(x, 3)), Lengths{3, 2, 2});
  CHECK_EQ(lengths(tensor_split(counting({2}), 4)), Lengths{1, 1, 0, 0});
  CHECK_EQ(lengths(tensor_split(x, {3})), Lengths{3, 4});
  CHECK_EQ(lengths(tensor_split(x, {std::int64_t{3}})), Lengths{3, 4});
  CHECK_EQ(lengths(tensor_split(x, {x.size(0) - 4})), Lengths{3, 4});
  CHECK_EQ(lengths(tensor_split(x, {1, x.size(0) - 4})), Lengths{1, 2, 4});
  CHECK_EQ(lengths(tensor_split(x, {})), Lengths{7});
  CHECK_EQ(lengths(tensor_split(x, {5, 2, -1, 9})), Lengths{5, 0, 4, 1, 0});
  check_values(unsafe_split_with_sizes(x, {5, 2})[1], {2}, {5, 6});
  check_values(unbind(counting({2, 3}), 1)[2], {2}, {2, 5});
  CHECK(unbind(counting({0, 3})).empty());
  check_error(Kind::argument, "at least 1, got 0", [&] { return split(x, 0); });
  check_error(Kind::shape, "add up to 6", [&] { return split_with_sizes(x, {2, 4}); });
  check_error(Kind::argument, "negative", [&] { return split_with_sizes(x, {8, -1}); });
}

TEST_CASE("flip, roll and repeat") {
  const Tensor x = counting({2, 3});
  check_values(flip(x, {0, 1}), {2, 3}, {5, 4, 3, 2, 1, 0});
  check_values(roll(x, {-4}, 1), {2, 3}, {1, 2, 0, 4, 5, 3});
  check_values(roll(t(x), {1}), {3, 2}, {5, 0, 3, 1, 4, 2});
  check_values(repeat(make({2}, {1, 2}), {2, 2}), {2, 4}, {1, 2, 1, 2, 1, 2, 1, 2});
  CHECK_EQ(printed(flip(t(x), 0).strides()), "[1, 3]");
  CHECK(flip(expand(select(x, 0, 0), {2, 3}), 0).is_contiguous());
}

TEST_CASE("cat and stack promote, and cat passes over shape [0]") {
  const Tensor x = counting({2, 1}, DType::i32);
  const Tensor joined = cat({x, counting({0}), counting({2, 2}, DType::u8, 5)}, -1);
  check_same(joined, make({2, 3}, {0, 5, 6, 1, 7, 8}));
  check_values(stack({make({2}, {1, 2}), make({2}, {3, 4})}, 1), {2, 2}, {1, 3, 2, 4});
  check_error(Kind::shape, "tensor 1 must have size 1 on axis 1", [&] { return cat({x, t(x)}); });
  check_error(Kind::argument, "must not be empty", [] { return cat({}); });
}

TEST_CASE("cat, stack and pad keep channels last") {
  const Tensor image = permute(counting({2, 4, 5, 3}), {0, 3, 1, 2});
  CHECK_EQ(printed(cat({image, image}, 1).strides()), "[120, 1, 30, 6]");
  CHECK_EQ(printed(stack({image, image}, 1).strides()), "[120, 3, 1, 30, 6]");
  CHECK_EQ(printed(pad(image, {1, 0}).strides()), "[72, 1, 18, 3]");
  CHECK(cat({image, contiguous(image)}, 1).is_contiguous());
}

TEST_CASE("pad in each mode") {
  const Tensor x = counting({1, 4});
  check_values(pad(x, {-1, 2}, "constant", 9), {1, 5}, {1, 2, 3, 9, 9});
  check_values(pad(x, {0, -2, 1, 0}), {2, 2}, {0, 0, 0, 1});
  check_values(pad(x, {2, 3}, "reflect"), {1, 9}, {2, 1, 0, 1, 2, 3, 2, 1, 0});
  check_values(pad(x, {2, -1}, "replicate"), {1, 5}, {0, 0, 0, 1, 2});
  check_values(pad(x, {-1, 2}, "circular"), {1, 5}, {1, 2, 3, 1, 2});
  CHECK(pad(expand(x, {3, 4}), {-1, 0}).is_contiguous());
  check_error(Kind::shape, "shorter than the axis", [&] { return pad(x, {4, 0}, "reflect"); });
  check_error(Kind::shape, "more than there is", [&] { return pad(x, {-3, -2}); });
  check_error(Kind::argument, "got 'edge'", [&] { return pad(x, {1, 1}, "edge"); });
}

TEST_CASE("copy_ broadcasts, converts, and reads before it writes") {
  const Tensor x = counting({2, 3}, DType::i32);
  copy_(narrow(x, 1, 1, 2), narrow(x, 1, 0, 2));
  check_values(x, {2, 3}, {0, 0, 1, 3, 3, 4});
  copy_(t(x), make({2}, {7.9, -2.5}));
  check_values(x, {2, 3}, {7, 7, 7, -2, -2, -2});

  const float fixed = 1;
  check_error(Kind::argument, "read-only", [&] { return copy_(Tensor::wrap(&fixed, {1}), 2); });
  check_error(Kind::argument, "share memory", [&] { return copy_(expand(x, {2, 2, 3}), 0); });
  check_error(Kind::argument, "share memory", [&] { return copy_(unfold(x, 1, 2, 1), 0); });
  check_error(Kind::shape, "does not broadcast", [&] { return copy_(select(x, 0, 0), x); });
}

}  // namespace
}  // namespace frit
