#pragma once

#include "app/doctor/findings.hpp"
#include "parallel/planner/machine.hpp"

namespace megatrain {

/// The findings in words. Each part is printed as it comes, so that a launch that hangs shows how far it got.
class Report {
 public:
  explicit Report(bool speaks) : speaks_(speaks) {}

  void add(const HostFindings& hosts);
  void add(const Devices& devices, const HostFindings& hosts);
  void add(const LinkFindings& links);
  void add(const DiskFindings& disk);
  void add(const Machine& machine, const fs::path& written);
  /// A problem keeps a run from training as meant, and a warning only slows it or leaves it unguarded.
  void add_problem(const std::string& text) { problems_.push_back(text); }

  /// Prints the verdict, and tells whether there is no problem.
  bool conclude() const;

 private:
  void line(std::string_view label, std::string_view text) const;
  void lines(std::string_view label, const Tally& tally, std::string_view noun) const;

  bool speaks_;
  std::vector<std::string> problems_, warnings_;
};

}  // namespace megatrain
