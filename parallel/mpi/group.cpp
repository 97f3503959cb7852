#include "parallel/mpi/group.hpp"

#include <array>
#include <numeric>
#include <thread>
#include <utility>

namespace megatrain {
namespace {

MPI_Op operation(Reduce how) { return how == Reduce::sum ? MPI_SUM : how == Reduce::min ? MPI_MIN : MPI_MAX; }

template <class T>
void reduce_in_place(const Group& group, std::span<T> values, MPI_Datatype type, Reduce how) {
  const Waiting waiting(group, "an all-reduce");
  check_mpi(
      MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), type, operation(how), group.handle()),
      "MPI_Allreduce");
}

template <class T>
void gather_in_place(const Group& group, std::span<T> values, MPI_Datatype type) {
  const int each = static_cast<int>(values.size()) / group.size();
  const Waiting waiting(group, "an all-gather");
  check_mpi(MPI_Allgather(MPI_IN_PLACE, 0, type, values.data(), each, type, group.handle()), "MPI_Allgather");
}

}  // namespace

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Failure("{} failed: {}", call, text.data());
}

Group::Group(MPI_Comm handle, std::shared_ptr<Activity> activity) : handle_(handle), activity_(std::move(activity)) {
  check_mpi(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(handle_, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(handle_, &size_), "MPI_Comm_size");
}

Group::Group(Group&& other) noexcept
    : handle_(std::exchange(other.handle_, MPI_COMM_NULL)),
      rank_(other.rank_),
      size_(other.size_),
      activity_(std::move(other.activity_)),
      sleeps_(other.sleeps_) {}

Group::~Group() {
  // Freeing is collective, and an exception may be this rank's alone.
  if (handle_ != MPI_COMM_NULL && std::uncaught_exceptions() == 0) MPI_Comm_free(&handle_);
}

Group Group::world() {
  MPI_Comm copy = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &copy), "MPI_Comm_dup");
  return {copy, std::make_shared<Activity>()};
}

Group Group::copy() const {
  MPI_Comm same = MPI_COMM_NULL;
  const Waiting waiting(*this, "the making of a group");
  check_mpi(MPI_Comm_dup(handle_, &same), "MPI_Comm_dup");
  return {same, activity_};
}

Group Group::split(int color) const {
  MPI_Comm part = MPI_COMM_NULL;
  const Waiting waiting(*this, "the making of a group");
  check_mpi(MPI_Comm_split(handle_, color, rank_, &part), "MPI_Comm_split");
  return {part, activity_};
}

Group Group::node() const {
  MPI_Comm part = MPI_COMM_NULL;
  const Waiting waiting(*this, "the making of a group");
  check_mpi(MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part), "MPI_Comm_split_type");
  return {part, activity_};
}

Group Group::for_background() const {
  Group same = copy();
  same.activity_ = std::make_shared<Activity>();
  same.sleeps_ = true;
  return same;
}

void Group::all_reduce(std::span<uint64_t> values, Reduce how) const {
  reduce_in_place(*this, values, MPI_UINT64_T, how);
}

void Group::all_reduce(std::span<int64_t> values, Reduce how) const {
  reduce_in_place(*this, values, MPI_INT64_T, how);
}

void Group::all_reduce(std::span<double> values, Reduce how) const { reduce_in_place(*this, values, MPI_DOUBLE, how); }

int64_t Group::all_reduce(int64_t value, Reduce how) const {
  all_reduce(std::span(&value, 1), how);
  return value;
}

void Group::all_gather(std::span<int32_t> values) const { gather_in_place(*this, values, MPI_INT32_T); }

void Group::all_gather(std::span<double> values) const { gather_in_place(*this, values, MPI_DOUBLE); }

int64_t Group::sum_before(int64_t value) const {
  int64_t sum = 0;
  const Waiting waiting(*this, "a scan");
  check_mpi(MPI_Scan(&value, &sum, 1, MPI_INT64_T, MPI_SUM, handle_), "MPI_Scan");
  return sum - value;
}

std::string Group::gather(std::string bytes) const {
  const int64_t total = all_reduce(std::ssize(bytes));
  if (!std::in_range<int>(total)) throw SharedFailure("{} bytes are more than MPI can gather", total);
  const int own = static_cast<int>(bytes.size());
  std::vector<int> counts(is_root() ? size_ : 0), starts(counts.size());
  const Waiting waiting(*this, "a gather");
  check_mpi(MPI_Gather(&own, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, handle_), "MPI_Gather");
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  if (is_root()) bytes.resize(total);
  check_mpi(MPI_Gatherv(is_root() ? MPI_IN_PLACE : bytes.data(), own, MPI_BYTE, bytes.data(), counts.data(),
                        starts.data(), MPI_BYTE, 0, handle_),
            "MPI_Gatherv");
  if (!is_root()) bytes.clear();
  return bytes;
}

void Group::broadcast_bytes(std::span<std::byte> bytes, int root) const {
  const Waiting waiting(*this, "a broadcast");
  check_mpi(MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, root, handle_), "MPI_Bcast");
}

void Group::broadcast(std::string& text, int root) const {
  size_t size = text.size();
  broadcast(size, root);
  text.resize(size);
  broadcast_bytes(std::as_writable_bytes(std::span(text)), root);
}

std::string Group::first_nonempty(std::string text) const {
  const int64_t first = all_reduce(text.empty() ? size_ : rank_, Reduce::min);
  if (first < size_) broadcast(text, static_cast<int>(first));
  return text;
}

void Group::together(FunctionRef<void()> work) const {
  constexpr char input_error = 'i';
  constexpr char other_error = 'o';
  std::string outcome;
  try {
    work();
  } catch (const InputError& error) {
    outcome = input_error + std::string(error.what());
  } catch (const std::exception& error) {
    outcome = other_error + std::string(error.what());
  }
  outcome = first_nonempty(std::move(outcome));
  if (outcome.starts_with(input_error)) throw InputError("{}", outcome.substr(1));
  if (outcome.starts_with(other_error)) throw SharedFailure("{}", outcome.substr(1));
}

void Group::on_root(FunctionRef<void()> work) const {
  together([&] {
    if (is_root()) work();
  });
}

Waiting::Waiting(const Group& group, const char* what) : activity_(*group.activity()) {
  activity_.among = group.size();
  activity_.waiting_in = what;
  if (!group.sleeps_) return;
  using namespace std::chrono_literals;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(group.handle(), &request), "MPI_Ibarrier");
  for (auto nap = 20us;; nap = std::min(2 * nap, 2000us)) {
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0) return;
    std::this_thread::sleep_for(nap);
  }
}

Waiting::~Waiting() {
  activity_.waiting_in = nullptr;
  ++activity_.progress;
}

bool mpi_allows_threads() {
  int provided = 0;
  check_mpi(MPI_Query_thread(&provided), "MPI_Query_thread");
  return provided == MPI_THREAD_MULTIPLE;
}

}  // namespace megatrain
