#include "ir/ops/op.h"

#include <doctest/doctest.h>

#include <limits>

#include "ir/ops/call.h"
#include "ir/ops/schema.h"

namespace frit::ir {
namespace {

const TensorType matrix = TensorType::contiguous(DType::f32, {2, 3});

template <class... Given>
Results infer_call(std::string_view name, const Given&... given) {
  return infer(make_call<TensorType>(name, given...));
}

TEST_CASE("a schema gives kinds, defaults and result names") {
  const OpInfo op =
      parse_row({"pool(Tensor input, int[] window=[2, -3], axis[]? dim=None, *, "
                 "float eps=1e-5, str mode='max', literal fill=0, dtype kind=i32)"
                 " -> (Tensor values, Tensor indices)",
                 nullptr});
  CHECK(op.name == "pool");
  REQUIRE(op.parameters.size() == 7);
  CHECK(!op.parameters[0].default_value);
  CHECK(op.parameters[1].default_value == Argument(Shape{2, -3}));
  CHECK(spelling_of(op.parameters[2]) == "axis[]?");
  CHECK(!op.parameters[2].keyword_only);
  CHECK(op.parameters[3].keyword_only);
  CHECK(op.parameters[3].default_value == Argument(1e-5));
  CHECK(op.parameters[4].default_value == Argument(std::string("max")));
  CHECK(op.parameters[5].default_value == Argument(SymInt(0)));
  CHECK(op.parameters[6].default_value == Argument(DType::i32));
  CHECK(op.result_names == std::vector<std::string>{"values", "indices"});
}

TEST_CASE("a malformed schema is refused") {
  for (const char* schema : {"f(Tensor x)", "f(Tensor) -> Tensor", "f(Thing x) -> Tensor",
                             "f(int n=two) -> Tensor", "f(Tensor x) -> int"}) {
    CHECK_THROWS_AS(parse_row({schema, nullptr}), Error);
  }
}

TEST_CASE("every op is found by its name, and its defaults suit its parameters") {
  for (const OpInfo& op : all_ops()) {
    CHECK(find_op(op.name) == &op);
    for (const Parameter& parameter : op.parameters) {
      const OpInfo alone{.name = op.name, .parameters = {parameter}};
      std::vector<Argument> arguments;
      if (parameter.default_value) {
        CHECK_NOTHROW(complete_arguments(&alone, arguments, 0));
      }
    }
  }
  CHECK(find_op("absent") == nullptr);
}

TEST_CASE("an int serves as a float and as a list") {
  CHECK(make_call<TensorType>("elu", matrix, 2).get<double>(1) == 2);
  CHECK(make_call<TensorType>("zeros", 4).get<Shape>(0) == Shape{4});
}

TEST_CASE("arguments that do not suit name the op and the parameter") {
  CHECK_THROWS_WITH(infer_call("add", matrix), "add: other is missing");
  CHECK_THROWS_WITH(infer_call("neg", matrix, 1), "neg: takes at most 1 arguments, got 2");
  CHECK_THROWS_WITH(infer_call("tril", matrix, 0.5),
                    "tril: diagonal must be of type int, got a float");
}

TEST_CASE("a rule's error names the op and its inputs") {
  CHECK_THROWS_WITH(infer_call("bitwise_and", matrix, TensorType::contiguous(DType::i8, {3})),
                    "bitwise_and: does not take f32 (input f32[2, 3], other i8[3])");
}

TEST_CASE("no op makes a tensor that cannot exist") {
  CHECK_THROWS_WITH(infer_call("zeros", Shape{2, -1}),
                    "zeros: sizes must not be negative, got f32[2, -1]");
  CHECK_THROWS_WITH(infer_call("zeros", Shape(65, 1)),
                    "zeros: a tensor has at most 64 axes, got 65");
  CHECK_THROWS_AS(infer_call("zeros", Shape{std::int64_t{1} << 61}), Error);
  CHECK_THROWS_AS(infer_call("zeros", Shape{0, std::int64_t{1} << 40, std::int64_t{1} << 40}),
                  Error);
}

TEST_CASE("identical arguments have the same bits") {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  CHECK(identical(nan, nan));
  CHECK(!identical(0.0, -0.0));
  CHECK(!identical(1.0, SymInt(1)));
}

}  // namespace
}  // namespace frit::ir
