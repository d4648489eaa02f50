// A report's verdict, its table and its cause.

#include <fmt/format.h>
#include <frit/compare.h>

#include <algorithm>
#include <ostream>

#include "frontend/compare/reproducer.h"
#include "ir/base/fail.h"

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

/// Sources are the user's text, which must not break the line or drive the terminal.
void print_line(std::ostream& stream, std::string_view label, std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, ' ');
  if (!text.empty()) {
    stream << fmt::format("{:<8}{}\n", label, text);
  }
}

std::string describe_errors(const Report::Cause::Errors& errors) {
  const char* nearer = errors.eager < errors.compiled ? "eager" : "compiled";
  return fmt::format("{} is nearer: eager is off by {:.2g}, and compiled by {:.2g}",
                     errors.eager == errors.compiled ? "neither" : nearer, errors.eager,
                     errors.compiled);
}

}  // namespace

bool Report::ok() const {
  return problems.empty() &&
         std::ranges::all_of(rows, [](const Row& row) { return row.mismatches == 0; });
}

void Report::save(const std::string& path, SaveOptions options) const {
  if (reproducer == nullptr) {
    fail(Error::Kind::argument, "save: there is no graph to save, because {}",
         ok() ? "compiled matches eager" : "no compiled code was seen to differ from its graph");
  }
  reproducer->save(path, options.sources);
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
  stream << (report.ok() ? "compiled matches eager\n" : "compiled DIFFERS from eager\n");
  if (const std::optional<Report::Cause>& cause = report.cause) {
    print_line(stream, "op", cause->node);
    print_line(stream, "source", cause->source);
    print_line(stream, "cause", cause->explanation);
    print_line(stream, "f64", cause->from_f64 ? describe_errors(*cause->from_f64) : "");
  }
  return stream;
}

}  // namespace frit
