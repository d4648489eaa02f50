#include <doctest/doctest.h>
#include <frit/frit.h>

#include <sstream>

#include "frontend/compile/variant_cache.h"
#include "frontend/explain/explanation.h"

namespace frit {
namespace {

namespace apart = passes::apart;
namespace stored = passes::stored;
using frontend::Explanation;
using Tensors = std::vector<Tensor>;
using Names = std::vector<std::string>;

/// A function of a list of tensors, compiled and explained.
class Explained {
 public:
  Explained(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
            const Options& options = {})
      : compiled_(function, options) {
    const auto [variant, symbols] = detail::CompiledAccess::function(compiled_).cache().prepare(
        detail::CompiledAccess::body(compiled_), detail::leaves_of(inputs));
    explanation_ = frontend::explain(*variant, symbols);
  }

  const Explanation* operator->() const { return &explanation_; }

  [[nodiscard]] Names names() const {
    Names names;
    std::ranges::transform(explanation_.steps, std::back_inserter(names), &Explanation::Step::name);
    return names;
  }

  [[nodiscard]] Explanation::Access boundary(std::size_t writer, std::size_t reader) const {
    const auto& reads = explanation_.steps.at(reader).reads;
    const auto read = std::ranges::find(reads, std::optional(writer), &Explanation::Access::writer);
    REQUIRE(read != reads.end());
    return *read;
  }

  [[nodiscard]] std::string why_apart(std::size_t writer, std::size_t reader) const {
    return std::string(boundary(writer, reader).why_apart);
  }

  [[nodiscard]] std::string why_stored(std::size_t writer, std::size_t reader) const {
    return std::string(explanation_.values[boundary(writer, reader).value].why_stored);
  }

 private:
  Compiled<Tensors(Tensors)> compiled_;
  Explanation explanation_;
};

Tensor meta(const Sizes& sizes) {
  return Tensor::meta(sizes);
}

TEST_CASE("explain: a step has the user's ops, and counts each element once") {
  const Explained fused([](const Tensors& x) { return Tensors{sum(exp(x[0] * x[1]) + x[0], {1})}; },
                        {meta({100, 64}), meta({64})});
  REQUIRE(fused.names() == Names{"mul, exp, add, sum"});
  CHECK(fused->steps[0].type == "f32[100]");
  CHECK(fused->steps[0].bytes == 4 * (6400 + 64 + 100));
  CHECK(fused->steps[0].flops == 4 * 6400);

  const Explained sliced([](const Tensors& x) { return Tensors{-narrow(x[0], 0, 5, 10)}; },
                         {meta({1000, 8})}, {.dynamic = true});
  CHECK(sliced.names() == Names{"neg"});
  CHECK(sliced->steps[0].bytes == 4 * 2 * 80);
}

TEST_CASE("explain: products, convolutions and attention count their multiply-adds") {
  const Explained product([](const Tensors& x) { return Tensors{relu(matmul(x[0], x[1]))}; },
                          {meta({3, 20, 30}), meta({3, 30, 40})});
  REQUIRE(product.names() == Names{"matmul, relu"});
  CHECK(product->steps[0].flops == 3 * 20 * 40 * ((2 * 30) + 1));
  CHECK(product->steps[0].bytes == 4 * 3 * (600 + 1200 + 800));

  const Explained convolution([](const Tensors& x) { return Tensors{conv2d(x[0], x[1])}; },
                              {meta({1, 16, 10, 10}), meta({32, 16, 3, 3})});
  const auto step = std::ranges::find(convolution->steps, "convolution", &Explanation::Step::kind);
  REQUIRE(step != convolution->steps.end());
  CHECK(step->flops == 2 * (8 * 8 * 32) * (16 * 9));

  const Explained attention(
      [](const Tensors& x) {
        return Tensors{matmul(softmax(matmul(x[0], transpose(x[1], -1, -2)), -1), x[2])};
      },
      {meta({1, 2, 64, 32}), meta({1, 2, 64, 32}), meta({1, 2, 64, 32})});
  REQUIRE(attention.names() == Names{"matmul, softmax"});
  CHECK(attention->steps[0].kind == "attention");
  CHECK(attention->steps[0].flops == 2 * (2 * 64 * 64) * (32 + 32));
}

TEST_CASE("explain: a boundary between kernels has the reason of the pass that made it") {
  const Explained crossed(
      [](const Tensors& x) {
        const Tensor y = softmax(x[0], 1);
        return Tensors{y, y + transpose(y, 0, 1)};
      },
      {meta({256, 256})});
  REQUIRE(crossed.names() == Names{"softmax", "add"});
  CHECK(crossed.why_apart(0, 1) == apart::no_common_rows);
  CHECK(crossed.why_stored(0, 1) == stored::is_result);

  const Explained total([](const Tensors& x) { return Tensors{sum(x[0])}; }, {meta({1 << 20})});
  REQUIRE(total.names() == Names{"sum", "sum"});
  CHECK(total.why_stored(0, 1) == stored::is_partial);

  const Explained swapped(
      [](const Tensors& x) {
        copy_(x[0], exp(transpose(x[0], 0, 1)));
        return Tensors{};
      },
      {meta({64, 64})});
  CHECK(swapped.why_apart(0, 1) == apart::is_written_back);
  CHECK(swapped->values[swapped->steps[1].writes.at(0).value].purpose == "into arg0");
}

TEST_CASE("explain: a product says why it did not take in its reader") {
  const auto after_product = [](Tensors (*rest)(const Tensor&), std::int64_t columns = 64) {
    return Explained([rest](const Tensors& x) { return rest(matmul(x[0], x[1])); },
                     {meta({64, 64}), meta({64, columns})})
        .why_apart(0, 1);
  };
  CHECK(after_product([](const Tensor& y) { return Tensors{sum(y, {1})}; }) ==
        apart::not_pointwise);
  CHECK(after_product([](const Tensor& y) { return Tensors{y, -y}; }) == apart::matmul_is_result);
  CHECK(after_product([](const Tensor& y) { return Tensors{-y, exp(y)}; }) ==
        apart::matmul_is_shared);
  CHECK(after_product([](const Tensor& y) { return Tensors{-y}; }, 5) == apart::too_few_columns);
  CHECK(after_product([](const Tensor& y) { return Tensors{matmul(y, y)}; }) ==
        apart::reader_is_library_call);
  CHECK(after_product([](const Tensor& y) {
          const Tensor z = exp(y);
          return Tensors{z, sum(z, {1})};
        }) == apart::has_epilogue);
}

TEST_CASE("explain: what is shared, repeated or frozen is not charged to another step") {
  const Tensor weight = randn({64, 64});
  const Explained layers(
      [&](const Tensors& x) {
        const Tensor y = matmul(x[0] * 0.3, exp(weight));
        return Tensors{sum(y / 0.3, {1}), sum(y / 0.3, {1})};
      },
      {meta({64, 64})}, {.freeze = true});
  REQUIRE(layers.names().size() >= 3);
  CHECK(layers.names()[0] == "mul");
  CHECK(layers.names()[1] == "matmul");
  CHECK(layers.names()[2] == "div, sum");
  CHECK(std::ranges::count(layers->fates, Explanation::Fate::frozen) == 1);
  CHECK(std::ranges::count(layers->fates, Explanation::Fate::removed) == 2);
}

TEST_CASE("profile: times each step, and leaves tensors and the generator as they were") {
  const auto step = compile([](const Tensor& position, const Tensor& table) {
    add_(position, 1);
    return matmul(index_select(table, 0, position) + rand({4}), ones({4, 8}));
  });
  const Tensor position = tensor(std::vector<std::int64_t>{0});
  manual_seed(1);
  const Profile times = profile(step, position, ones({2, 4}));
  const Tensor drawn = rand({4});
  manual_seed(1);
  CHECK(drawn.to_vector() == rand({4}).to_vector());
  CHECK(position.to_vector() == std::vector<double>{0});

  CHECK(times.calls >= 5);
  REQUIRE(std::ssize(times.steps) == step.stats().kernels);
  for (const Profile::Step& each : times.steps) {
    CHECK(each.seconds > 0);
  }
  CHECK((std::ostringstream() << times).str().find("f32[1, 8]  matmul\n") != std::string::npos);
}

TEST_CASE("profile: counts at the sizes of its own call, and says why one runs eagerly") {
  const auto add_into =
      compile([](const Tensor& x, const Tensor& y) { add_(x, y); }, {.dynamic = true});
  add_into(ones({8}), ones({8}));
  CHECK(profile(add_into, ones({100}), ones({100})).steps.at(0).bytes == 3 * 400);
  const Tensor both = ones({8});
  CHECK(profile(add_into, both, both).steps.at(0).bytes == 2 * 32);
  const Profile gapped = profile(add_into, slice(both, 0, 0, 4, 2), slice(both, 0, 2, 6, 2));
  CHECK(gapped.steps.at(0).name.ends_with("overlaps another)"));
  CHECK(both.to_vector() == std::vector<double>(8, 1));
}

TEST_CASE("explain: a name that is not UTF-8, or holds markup, is text in the page") {
  const auto compiled = compile([](const Tensor& x) {
    const frontend::SourceHook hook([] { return "</script><!--\xff"; });
    return -x;
  });
  compiled.prepare(meta({4}));
  CHECK(compiled.dump("html").find("\"\\u003c/script>\\u003c!--\xef\xbf\xbd\"") !=
        std::string::npos);
}

}  // namespace
}  // namespace frit
