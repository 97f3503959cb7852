#include "parallel/gpu_choice.hpp"

#include <cstdlib>

#include "core/backend/memory.hpp"
#include "parallel/devices.hpp"
#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

/// What a process sees that is shown these of its node's GPUs, which it numbers from 0.
VisibleGpus seeing(const std::vector<int>& physical) {
  VisibleGpus visible{.why_none = "no GPU is visible"};
  for (const int number : physical) {
    visible.gpus.push_back(
        {.index = static_cast<int>(visible.gpus.size()), .name = "Test GPU", .uuid = {7, 7, 7, number}});
  }
  return visible;
}

struct Ranks {
  Group world = Group::world();
  Group node = world.split(world.rank() / 2);  ///< of two ranks, but for the last

  /// Which of its node's GPUs this rank takes, or -1.
  int taken(const std::vector<int>& physical) const {
    const GpuChoice choice = choose_gpu(world, node, seeing(physical));
    return choice.gpu ? choice.gpu->uuid.back() : -1;
  }
};

TEST_CASE_METHOD(Ranks, "A rank takes the GPU of its place on its node, not in the world") {
  CHECK(taken({0, 1, 2, 3}) == world.rank() % 2);
}

TEST_CASE_METHOD(Ranks, "A rank that the launcher shows one GPU takes it") {
  CHECK(taken({5 - node.rank()}) == 5 - node.rank());
}

TEST_CASE_METHOD(Ranks, "Two ranks on one GPU are noticed by all, even under different numbers") {
  if (world.size() == 1) return;
  const bool reordered = GENERATE(false, true);
  const std::vector<int> visible = reordered ? std::vector{node.rank(), 1 - node.rank()} : std::vector{0};
  const GpuChoice choice = choose_gpu(world, node, seeing(visible));
  CHECK_FALSE(choice.gpu);
  CHECK(
      choice.why_not ==
      fmt::format(
          "ranks 0 and 1 would share one Test GPU, as their node has 2 ranks and rank 1 sees {}; start one rank a GPU",
          reordered ? "2 GPUs" : "1 GPU"));
}

TEST_CASE_METHOD(Ranks, "Ranks may share a GPU only if NCCL_HOSTID puts them on different hosts") {
  if (world.size() == 1) return;
  const bool apart = GENERATE(true, false);
  CHECK(setenv("NCCL_HOSTID", std::to_string(apart ? world.rank() : 0).c_str(), 1) == 0);
  CHECK(taken({4}) == (apart ? 4 : -1));
  CHECK(unsetenv("NCCL_HOSTID") == 0);
}

TEST_CASE_METHOD(Ranks, "One rank without a GPU keeps all from using theirs, and is named") {
  if (world.size() == 1) return;
  const GpuChoice choice = choose_gpu(world, node, world.rank() == 1 ? seeing({}) : seeing({0, 1}));
  CHECK_FALSE(choice.gpu);
  CHECK(choice.why_not == "on rank 1, no GPU is visible");
  CHECK(choose_gpu(world, node, seeing({})).why_not == "no GPU is visible");
}

TEST_CASE_METHOD(Ranks, "The oldest GPU decides the precision") {
  const auto best = [&](int oldest) {
    const Gpu gpu{.capability = world.rank() == world.size() - 1 ? oldest : 90};
    return best_shared_precision(world, gpu.accelerates(DType::bf16), gpu.accelerates(DType::fp16));
  };
  CHECK(best(80) == DType::bf16);
  CHECK(best(70) == DType::fp16);
  CHECK(best(60) == DType::fp32);
}

TEST_CASE_METHOD(Ranks, "Where auto takes the CPU, cuda is an error on every rank for the same reason") {
  const ProcessGrid grid(world);
  const Devices automatic(grid, DeviceChoice::automatic);
  CHECK_FALSE(automatic.device().reason.empty());
  std::string error;
  try {
    const Devices insisted(grid, DeviceChoice::cuda);
    CHECK(insisted.chosen() == DeviceChoice::cuda);
  } catch (const InputError& refusal) {
    error = refusal.what();
  }
  CHECK((error.find(automatic.device().reason) != std::string::npos) == (automatic.chosen() == DeviceChoice::cpu));
}

TEST_CASE_METHOD(Ranks, "The ranks can sum on whichever device auto takes") {
  const ProcessGrid grid(world);
  const Devices devices(grid, DeviceChoice::automatic);
  Backend& backend = devices.backend();
  int64_t value = world.rank() + 1;
  const Buffer buffer = Buffer::upload<int64_t>(backend, DType::int64, {&value, 1});
  devices.world().wait(backend, devices.world().all_reduce(backend, *buffer));
  backend.copy(buffer->data, &value, sizeof value);
  backend.synchronize();
  CHECK(value == world.size() * (world.size() + 1) / 2);
}

}  // namespace
}  // namespace megatrain::test
