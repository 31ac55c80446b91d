#include "cli/inspect/chart.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "cli/inspect/history.hpp"
#include "cli/inspect/palette.hpp"
#include "cli/inspect/svg.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

constexpr double kWidth = 960;
constexpr double kLeft = 110;
constexpr std::size_t kPlotWidth = 820;
constexpr double kLine = 18;
constexpr double kQueueHeight = 36;
constexpr std::size_t kMostRows = 32;     // More lanes than this share rows.
constexpr std::size_t kMostBoxes = 1500;  // More spans than this are averaged into cells.
constexpr std::size_t kCellWidth = 2;

constexpr double kLentThickness = 0.4;  // Of a row. A paler colour would pass for that of another batch.

constexpr const char* kRightAligned = R"(text-anchor="end")";

std::string fill(std::string_view colour) { return text(R"(fill="{}")", colour); }

std::string describe(const api::Job& job) {
  return text("job {} of {}, {}: {}", job.id, job.user, job.outcome ? name_of(*job.outcome) : name_of(job.state),
              shorten(job.command.value_or("-"), 100));
}

std::vector<const api::Job*> jobs_in(const Timeline& timeline, const std::optional<std::string>& only_pool) {
  std::vector<const api::Job*> jobs;
  for (const api::Job& job : timeline.jobs) {
    if (!only_pool || job.pool == only_pool) jobs.push_back(&job);
  }
  return jobs;
}

class Chart {
 public:
  Chart(const Timeline& timeline, const std::optional<std::string>& only_pool)
      : timeline_(timeline),
        histories_(reconstruct(timeline.jobs, timeline.until)),
        jobs_(jobs_in(timeline, only_pool)),
        palette_(jobs_) {
    for (const api::PastAlert& alert : timeline.alerts) histories_.try_emplace(alert.pool);
    std::erase_if(histories_, [&](const auto& entry) { return only_pool && entry.first != only_pool; });
    survey();
  }

  std::string draw() {
    if (histories_.empty()) {
      svg_.label(kLine, y_, "No jobs since " + format_time(timeline_.since));
      return svg_.document(kWidth, y_ + kLine);
    }
    svg_.label(
        kLine, y_,
        text("{} in {} from {}", count_of(jobs_.size(), "job"), format_duration(to_ - from_), format_time(from_)),
        R"(font-size="15" font-weight="bold")");
    draw_legend();
    for (const auto& [name, history] : histories_) draw_pool(name, history);
    return svg_.document(kWidth, y_);
  }

 private:
  // Finds the time in which anything happened.
  void survey() {
    const auto cover = [this](WallTime from, const std::optional<WallTime>& to) {
      from_ = std::min(from_, std::max(from, timeline_.since));
      to_ = std::max({to_, to.value_or(timeline_.until), from_ + 1ms});
    };
    for (const api::Job* job : jobs_) cover(job->submitted_at, job->finished_at);
    for (const api::PastAlert& alert : timeline_.alerts) {
      if (histories_.contains(alert.pool)) cover(alert.since, alert.until);
    }
  }

  [[nodiscard]] double offset_of(WallTime time) const {
    return std::clamp(in_seconds(time - from_) / in_seconds(to_ - from_), 0.0, 1.0) * kPlotWidth;
  }

  [[nodiscard]] Svg::Box box_of(WallTime from, WallTime to, double y, double height) const {
    return {kLeft + offset_of(from), y, std::max(offset_of(to) - offset_of(from) - 1, 0.7), height};
  }

  void draw_legend() {
    const std::vector<Palette::Key> keys = palette_.legend();
    for (std::size_t index = 0; index < keys.size(); ++index) {
      y_ += index % 3 == 0 ? kLine : 0;
      const double x = kLine + static_cast<double>(index % 3) * 305;
      svg_.box({x, y_ - 6, 10, 10}, fill(keys[index].colour));
      svg_.label(x + 15, y_ + 3, keys[index].meaning);
    }
    y_ += kLine;
  }

  void draw_pool(const std::string& name, const PoolHistory& history) {
    const auto pool = std::ranges::find(timeline_.pools, name, &api::Pool::name);
    const std::string size =
        pool == timeline_.pools.end() ? "" : text(": {} on CPUs {}", count_of(pool->concurrency, "slot"), pool->cpus);
    svg_.label(kLine, y_ += kLine, name.empty() ? "the daemon" : text("pool {}{}", name, size),
               R"(font-weight="bold")");
    y_ += kLine / 2;
    const double top = y_;
    draw_lanes("slots in use", history.slots, 1);
    draw_lanes("slot lent", history.lending, kLentThickness);
    draw_outcomes(history.queued);
    draw_queue(history.queued);
    for (const AlertKind kind : kValues<AlertKind>) draw_alerts(name, kind);
    draw_axis(top);
  }

  void draw_lanes(std::string_view title, const std::vector<Lane>& lanes, double thickness) {
    if (lanes.empty()) return;
    const std::size_t rows = std::min(lanes.size(), kMostRows);
    const double height = rows <= 12 ? 11 : 5;
    const auto add = [](std::size_t sum, const Lane& lane) { return sum + lane.size(); };
    const bool few =
        rows == lanes.size() && std::accumulate(lanes.begin(), lanes.end(), std::size_t{0}, add) <= kMostBoxes;
    svg_.label(kLeft - 8, y_ + 9, title, kRightAligned);
    if (rows > 2) svg_.label(kLeft - 8, y_ + 23, text("up to {}", lanes.size()), kRightAligned);
    for (std::size_t row = 0; row < rows; ++row, y_ += height) {
      const std::span sharing(&lanes[row * lanes.size() / rows],
                              (row + 1) * lanes.size() / rows - row * lanes.size() / rows);
      if (few) {
        draw_boxes(sharing.front(), (height - 1) * thickness);
      } else {
        draw_cells(sharing, (height - 1) * thickness);
      }
    }
    y_ += 6;
  }

  void draw_boxes(const Lane& lane, double height) {
    for (const Span& span : lane) {
      const Svg::Box box = box_of(span.from, span.to, y_, height);
      svg_.box(box, fill(palette_.colour_of_batch(span.family)), describe(*span.job));
      const double mark = std::min(box.width, 3.0);
      const char* colour = Palette::colour_of_outcome(*span.job);
      if (colour != nullptr) svg_.box({box.x + box.width - mark, y_, mark, height}, fill(colour));
    }
  }

  // A cell has the colour that fills most of it, and is half as high if it is mostly empty.
  void draw_cells(std::span<const Lane> lanes, double height) {
    std::vector<std::map<std::string_view, double>> cells(kPlotWidth / kCellWidth + 1);
    for (const Lane& lane : lanes) {
      for (const Span& span : lane) {
        const double from = offset_of(span.from) / kCellWidth;
        const double to = offset_of(span.to) / kCellWidth;
        for (double cell = std::floor(from); cell <= to; ++cell) {  // NOLINT(*FloatLoopCounter,cert-flp30-c): whole.
          cells[static_cast<std::size_t>(cell)][palette_.colour_of_batch(span.family)] +=
              (std::min(to, cell + 1) - std::max(from, cell)) / static_cast<double>(lanes.size());
        }
      }
    }
    struct Paint {
      std::string_view colour;
      double height = 0;
      bool operator==(const Paint&) const = default;
    };
    const auto paint_of = [&](std::size_t index) -> Paint {
      if (index + 1 >= cells.size() || cells[index].empty()) return {};
      double busy = 0;
      for (const auto& [colour, share] : cells[index]) busy += share;
      const auto most = std::ranges::max_element(cells[index], {}, [](const auto& entry) { return entry.second; });
      return {most->first, busy < 0.5 ? height / 2 : height};
    };
    std::map<std::string_view, std::string> paths;
    for (std::size_t first = 0, end = 1; first < cells.size(); first = end++) {
      const Paint paint = paint_of(first);
      while (end < cells.size() && paint_of(end) == paint) ++end;
      const Svg::Box box{kLeft + static_cast<double>(first * kCellWidth), y_ + height - paint.height,
                         static_cast<double>((end - first) * kCellWidth), paint.height};
      if (!paint.colour.empty()) paths[paint.colour] += Svg::outline(box);
    }
    for (const auto& [colour, steps] : paths) svg_.path(steps, fill(colour));
  }

  // In rows of their own, since one among thousands would be too thin to see.
  void draw_outcomes(const std::vector<Span>& all) {
    struct Row {
      const char* colour = nullptr;
      std::size_t count = 0;
      std::set<double> places;
    };
    std::map<std::string_view, Row> rows;
    for (const Span& span : all) {
      const char* colour = Palette::colour_of_outcome(*span.job);
      if (colour == nullptr) continue;
      Row& row = rows[verdict_on(*span.job->outcome)];
      row.colour = colour;
      ++row.count;
      row.places.insert(std::floor(offset_of(*span.job->finished_at)));
    }
    for (const auto& [verdict, row] : rows) {
      std::string steps;
      for (const double x : row.places) steps += Svg::outline({kLeft + x - 1, y_, 1, 10});
      draw_marks(text("{} {}", row.count, verdict), steps, row.colour);
    }
  }

  // The depth at each pixel's middle.
  void draw_queue(const std::vector<Span>& queued) {
    std::vector<long> depth(kPlotWidth + 1);
    for (const Span& span : queued) {
      if (span.to <= span.from) continue;
      ++depth[std::lround(offset_of(span.from))];
      --depth[std::lround(offset_of(span.to))];
    }
    std::partial_sum(depth.begin(), depth.end(), depth.begin());
    const long most = std::ranges::max(depth);
    if (most == 0) return;
    svg_.label(kLeft - 8, y_ + 12, "queued", kRightAligned);
    svg_.label(kLeft - 8, y_ + 26, text("up to {}", most), kRightAligned);
    y_ += kQueueHeight;
    std::string steps = text("M{} {}", kLeft, y_);
    for (std::size_t x = 0; x < depth.size(); ++x) {
      if (x > 0 && depth[x] == depth[x - 1]) continue;
      steps += text("H{}V{:.1f}", kLeft + static_cast<double>(x),
                    y_ - kQueueHeight * static_cast<double>(depth[x]) / static_cast<double>(most));
    }
    svg_.path(steps + "z", fill(Palette::kQueue));
    y_ += 6;
  }

  void draw_alerts(const std::string& pool, AlertKind kind) {
    std::string steps;
    for (const api::PastAlert& alert : timeline_.alerts) {
      if (alert.pool != pool || alert.kind != kind) continue;
      steps += Svg::outline(box_of(alert.since, alert.until.value_or(timeline_.until), y_, 10));
    }
    draw_marks(name_of(kind), steps, Palette::kAlert);
  }

  void draw_marks(std::string_view title, const std::string& steps, const char* colour) {
    if (steps.empty()) return;
    svg_.label(kLeft - 8, y_ + 9, title, text("{} {}", kRightAligned, fill(colour)));
    svg_.path(steps, fill(colour));
    y_ += 15;
  }

  // Seconds from the start while those are few, and else the time of day.
  void draw_axis(double top) {
    constexpr auto kSteps = std::to_array<Duration>({1ms, 10ms, 50ms, 100ms, 500ms,   1s,       2s,
                                                     5s,  15s,  1min, 2min,  5min,    15min,    30min,
                                                     1h,  3h,   6h,   24h,   7 * 24h, 30 * 24h, kLongestDuration});
    const Duration step = *std::ranges::lower_bound(kSteps, (to_ - from_) / 10);
    const bool by_clock = step > 5s;
    std::string grid = text("M{} {}h{}", kLeft, y_, kPlotWidth);
    for (WallTime tick = by_clock ? from_ - from_.time_since_epoch() % step + step : from_; tick <= to_; tick += step) {
      const double x = kLeft + offset_of(tick);
      const std::string words = !by_clock   ? text("{:g}s", in_seconds(tick - from_))
                                : step < 3h ? format_time(tick).substr(11, step < 1min ? 8 : 5)
                                            : format_time(tick).substr(5, 11);
      grid += text("M{:.1f} {}V{}", x, top, y_ + 3);
      svg_.label(x, y_ + 15, words, R"(text-anchor="middle")");
    }
    svg_.path(grid, R"(stroke="black" stroke-opacity="0.2")");
    y_ += 26;
  }

  const Timeline& timeline_;
  std::map<std::string, PoolHistory> histories_;
  std::vector<const api::Job*> jobs_;
  Palette palette_;
  WallTime from_ = WallTime::max();
  WallTime to_ = WallTime::min();
  Svg svg_;
  double y_ = 26;
};

}  // namespace

std::string draw_chart(const Timeline& timeline, const std::optional<std::string>& only_pool) {
  return Chart(timeline, only_pool).draw();
}

}  // namespace bulkhead::client
