// A report's verdict and its table.

#include <fmt/format.h>
#include <frit/compare.h>

#include <algorithm>
#include <ostream>

namespace frit {
namespace {

using Cells = std::vector<std::string>;

Cells cells_of(const Report::Row& row) {
  std::string worst = "-";
  if (row.absolute_error > 0) {
    worst = fmt::format("[{}]: {:.9g} vs {:.9g}", fmt::join(row.worst_index, ", "), row.worst_eager,
                        row.worst_compiled);
  }
  return {row.name,
          row.type,
          fmt::format("{:.2g}", row.absolute_error),
          fmt::format("{:.2g}", row.relative_error),
          fmt::format("{:.3g}", row.ulp_error),
          fmt::format("{:.2g} + {:.2g}|x|", row.absolute_tolerance, row.relative_tolerance),
          worst,
          row.mismatches == 0 ? "ok" : fmt::format("{} out of bounds", row.mismatches)};
}

void print_table(std::ostream& stream, const std::vector<Cells>& lines) {
  std::vector<std::size_t> widths(lines.front().size());
  for (const Cells& line : lines) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], line[column].size());
    }
  }
  for (const Cells& line : lines) {
    for (std::size_t column = 0; column + 1 < widths.size(); ++column) {
      stream << fmt::format("{:<{}}  ", line[column], widths[column]);
    }
    stream << line.back() << '\n';
  }
}

}  // namespace

bool Report::ok() const {
  return problems.empty() &&
         std::ranges::all_of(rows, [](const Row& row) { return row.mismatches == 0; });
}

std::ostream& operator<<(std::ostream& stream, const Report& report) {
  if (!report.rows.empty()) {
    std::vector<Cells> lines = {{"tensor", "type", "abs error", "rel error", "ULP", "tolerance",
                                 "worst (eager vs compiled)", "verdict"}};
    std::ranges::transform(report.rows, std::back_inserter(lines), cells_of);
    print_table(stream, lines);
  }
  for (const std::string& problem : report.problems) {
    stream << problem << '\n';
  }
  if (!report.shared_error.empty()) {
    stream << "both raised: " << report.shared_error << '\n';
  }
  return stream << (report.ok() ? "compiled matches eager\n" : "compiled DIFFERS from eager\n");
}

}  // namespace frit
