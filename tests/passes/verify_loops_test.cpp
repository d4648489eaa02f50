// Each verifier of the loop level accepts a sound form, and names what is wrong with a spoilt one.

#include <doctest/doctest.h>

#include "ir/program/verify.h"
#include "loop_forms.h"
#include "passes/cpu/backend.h"
#include "passes/loops/verify.h"

namespace frit::passes {
namespace {

#define CHECK_REJECTED(call, invariant) CHECK_THROWS_WITH(call, doctest::Contains(invariant))

/// Two stages that copy an input through a temporary.
struct Copies {
  Copies() {
    for (int buffer = 0; buffer < 3; ++buffer) {
      context.new_storage(floats_of({4, 8}));
    }
    context.storages[0].place = {ir::Buffer::Kind::input, 0};
    first = copy_stage(context, 0, 1);
    second = copy_stage(context, 1, 2);
  }

  LoopContext context{.backend = cpu_backend(), .costs = cpu_backend().costs_for({})};
  Stage first;
  Stage second;
};

TEST_CASE_FIXTURE(Copies, "verify: stages") {
  using Stages = std::vector<Operation>;
  CHECK_NOTHROW(verify(Stages{first, second}, context));
  CHECK_REJECTED(verify(Stages{second, first}, context), "written before it is read");
  first.axes.pop_back();
  CHECK_REJECTED(verify(Stages{first}, context), "only inside its loop");
}

TEST_CASE_FIXTURE(Copies, "verify: groups") {
  using Groups = std::vector<FusedOperation>;
  CHECK_NOTHROW(verify(Groups{Group{{}, {first, second}}}, context));
  CHECK_REJECTED(verify(Groups{Group{first.axes, {first, second}}}, context), "its outer axes");
  second.kind = Stage::Kind::update;
  CHECK_REJECTED(verify(Groups{Group{{}, {first, second}}}, context), "an update shares its group");
}

TEST_CASE_FIXTURE(Copies, "verify: kernels") {
  const auto storing = [&](ir::Expr value) {
    Kernel kernel = kernel_of(first, context);
    std::get<ir::Store>(kernel.sweeps[0].body[0]).value = value;
    return std::vector<KernelStep>{kernel};
  };
  ir::ExprPool& pool = context.pool;
  CHECK_NOTHROW(verify(storing(first.value), context));
  CHECK_REJECTED(verify(storing(pool.accumulator(DType::f32, 0)), context), "is started before");
  CHECK_REJECTED(verify(storing(pool.real(DType::f64, 1)), context), "its buffer's dtype");
  const ir::Expr scratch = pool.load(DType::f32, ir::scratch_buffer, 0, pool.truth(true));
  CHECK_REJECTED(verify(storing(scratch), context), "scratch is written");
}

TEST_CASE("verify: programs, down to the branches of an If") {
  ir::Program program = forms_of([](const Value& x) { return -x; }, floats_of({100})).program;
  const auto sound = std::get<ir::Launch>(program.steps.at(0));
  const auto verify_with = [&](const ir::Launch& launch) {
    const ir::Guard guard{ir::SymInt::symbol(0), ir::Guard::Relation::equal, 3};
    program.steps = {ir::If{{{guard}}, {sound}, {launch}}};
    ir::verify(program);
  };
  CHECK_NOTHROW(verify_with(sound));
  CHECK_REJECTED(verify_with({.kernel = 1}), "kernel exists");
  CHECK_REJECTED(verify_with({.buffers = {0}}), "every buffer");
  CHECK_REJECTED(verify_with({.buffers = {0, 0}}), "only written inputs");
  CHECK_REJECTED(verify_with({.buffers = {9, 9}}), "buffer exists");
}

}  // namespace
}  // namespace frit::passes
