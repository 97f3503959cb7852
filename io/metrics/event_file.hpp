#pragma once

#include "io/files.hpp"

namespace megatrain {

/// A new TensorBoard event file in `folder`.
class EventFile {
 public:
  /// TensorBoard drops what earlier files hold from `first_step` on, so a step that is run again shows once.
  EventFile(const fs::path& folder, int64_t first_step);

  void add_scalar(int64_t step, std::string_view tag, double value);
  void flush() { file_.flush(); }

 private:
  template <class Fill>
  void write_event(int64_t step, const Fill& fill);

  OutputFile file_;
  std::string event_;
};

}  // namespace megatrain
