#include "app/run/evaluation.hpp"

#include "app/output/progress.hpp"

namespace megatrain {

Evaluator::Evaluator(Job& job)
    : job_(job), batches_(job.replica.make_micro_batches()), loss_sum_(job.devices.backend(), DType::fp64, 1, 1) {}

Score Evaluator::score(const Sampler& split, int64_t most_documents, Log& log) {
  Backend& backend = job_.devices.backend();
  const Group& ranks = job_.grid.data;
  // Hash order is random, so equal counts are nearly equal work.
  const Range own = Range{0, std::min(split.size(), most_documents)}.part(ranks.rank(), ranks.size());
  const int64_t micro_batches = std::max<int64_t>(16, 8 * job_.grid.pipeline.size());
  const int64_t tokens_a_round = micro_batches * job_.replica.config().micro_tokens;

  job_.replica.parameters().settle();
  backend.zero(*loss_sum_);
  ProgressBar bar(log);
  int64_t targets = 0;
  // Data ranks meet inside micro-batches, so one that has finished goes on with empty ones.
  for (int64_t next = own.first; ranks.all_reduce(own.end() - next, Reduce::max) > 0;) {
    std::vector<Sample> samples;
    std::string error;
    try {
      for (int64_t tokens = 0; next < own.end() && tokens < tokens_a_round; ++next) {
        const size_t before = samples.size();
        split.append_pieces(next, samples);
        for (const Sample& piece : std::span(samples).subspan(before)) tokens += piece.lengths().tokens();
      }
    } catch (const InputError& bad) {
      error = bad.what();
    }
    if (error = ranks.first_nonempty(error); !error.empty()) throw InputError("{}", error);
    for (const Sample& sample : samples) targets += sample.targets();
    batches_.pack(samples);
    job_.replica.evaluate(batches_, *loss_sum_);
    backend.synchronize();
    const double done = static_cast<double>(next - own.first) / static_cast<double>(std::max<int64_t>(own.count, 1));
    bar.show(done, done, "evaluating");
  }

  targets = ranks.all_reduce(targets);
  Communicator& world = job_.devices.world();
  world.wait(backend, world.all_reduce(backend, *loss_sum_));
  double sum = 0;
  backend.copy(loss_sum_->data, &sum, sizeof sum);
  backend.synchronize();
  return {sum / static_cast<double>(targets), targets};
}

}  // namespace megatrain
