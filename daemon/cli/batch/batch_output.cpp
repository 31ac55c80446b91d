#include "cli/batch/batch_output.hpp"

#include "common/base/text.hpp"

namespace bulkhead::client {

Parcel BatchOutput::Stream::take_held() {
  taken += held.size();
  return {destination, std::exchange(held, {}), tagger};
}

void BatchOutput::add_item(std::uint64_t index, std::string_view tag) {
  Item& item = items_[index];
  if (!style_.is_tagged) return;
  for (Stream* stream : item.streams()) {
    stream->tagger = std::make_shared<Tagger>(tag, ::isatty(stream->destination) != 0);
  }
}

std::size_t BatchOutput::most_open(std::size_t running, std::size_t fds) const {
  constexpr std::size_t kFdsForEachItem = 6;  // Two pipes, and perhaps two spool files.
  const std::size_t free_fds = fds - std::min(fds, waiting_room_.open_files());
  const std::size_t with_fds = std::max<std::size_t>(free_fds / kFdsForEachItem, 3) - 2;
  return style_.keeps_order ? std::min(with_fds, waiting_room_.allowance(running)) : with_fds;
}

// Only the last attempt's stdout is passed on, but the stderr of all.
Result<os::SharedFds> BatchOutput::begin_attempt(std::uint64_t index) {
  Item& item = items_.at(index);
  end_attempt(index, Next::attempt);
  item.out.held = {};
  item.err.has_streamed = false;
  const bool needs_pipes = style_.is_grouped || style_.keeps_order || style_.is_tagged;
  if (needs_pipes || expects_further_attempts_) item.out.outlet = TRY(Outlet::open());
  if (needs_pipes) item.err.outlet = TRY(Outlet::open());

  os::SharedFds ends;
  for (Stream* stream : item.streams()) {
    ends.push_back(stream->outlet ? stream->outlet->take_job_end() : os::SharedFd::borrowed(stream->destination));
  }
  return ends;
}

bool BatchOutput::has_streamed_stdout(std::uint64_t index) const {
  const auto item = items_.find(index);
  return item != items_.end() && item->second.out.has_streamed;
}

void BatchOutput::add_output(std::uint64_t index, std::string_view out, std::string_view err) {
  if (!out.empty()) items_.at(index).out.held.append(out);
  if (!err.empty()) items_.at(index).err.held.append(err);
}

void BatchOutput::finish_item(std::uint64_t index, std::optional<LogEntry> entry) {
  Item& item = items_.at(index);
  end_attempt(index, Next::nothing);
  std::vector<Parcel> parcels;
  for (Stream* stream : item.streams()) {
    if (stream->held.size() > 0) parcels.push_back(stream->take_held());
  }
  if (entry) {
    entry->output_bytes = item.out.taken;
    parcels.push_back({.log_line = entry->line()});
  }
  items_.erase(index);
  if (style_.keeps_order) {
    waiting_room_.add(index, std::move(parcels));
    parcels = waiting_room_.take_before(items_.empty() ? UINT64_MAX : items_.begin()->first);
  }
  for (Parcel& parcel : parcels) pass_on_between_items(std::move(parcel));
}

void BatchOutput::finish_items() {
  while (!items_.empty()) finish_item(items_.begin()->first, std::nullopt);
}

void BatchOutput::end_attempt(std::uint64_t index, Next next) {
  Item& item = items_.at(index);
  for (Stream* stream : item.streams()) {
    if (stream->outlet) stream->held.append(stream->outlet->read_rest());
    stream->outlet.reset();
  }
  if (turn_ != index) return;

  if (item.out.has_streamed || next == Next::nothing) pass_on(item.out.take_held());
  pass_on(item.err.take_held());
  turn_.reset();
  for (Parcel& parcel : after_turn_) pass_on(std::move(parcel));
  after_turn_.clear();
}

void BatchOutput::add_remark(std::string_view remark) {
  Spool line;
  line.append(text("bulkhead: {}\n", printable(remark)));
  add_to_stderr(std::move(line));
}

void BatchOutput::add_to_stderr(Spool lines) { pass_on_between_items({STDERR_FILENO, std::move(lines)}); }

void BatchOutput::hide_bar() {
  Parcel rest{STDERR_FILENO};
  rest.bytes.append(bar_.hide());
  if (!rest.empty()) writer_.add(std::move(rest));
}

Result<> BatchOutput::write_some() {
  if (!turn_) give_turn();
  return writer_.write_some();
}

bool BatchOutput::may_block_items() const {
  const auto needs_turn = [](const auto& entry) {
    return entry.second.out.needs_turn() || entry.second.err.needs_turn();
  };
  return !style_.is_grouped || std::ranges::any_of(items_, needs_turn);
}

// Whether it is to be passed on as it comes. Without -k and --tag, such a stream has no pipe.
bool BatchOutput::is_live(const Stream& stream) const {
  return !style_.is_grouped && (stream.destination == STDERR_FILENO || !expects_further_attempts_);
}

bool BatchOutput::wants_turn(const Stream& stream) const {
  return stream.needs_turn() || (style_.keeps_order && is_live(stream) && stream.outlet && stream.held.size() > 0);
}

bool BatchOutput::must_wait(std::uint64_t index, const Stream& stream) const {
  if (stream.needs_turn()) return turn_ != index || is_writing();
  return goes_by_lines(stream) && (turn_ == index ? is_writing() : has_backlog());
}

void BatchOutput::give_turn() {
  for (auto& [index, item] : items_) {
    for (Stream* stream : item.streams()) {
      if (!wants_turn(*stream)) continue;
      if (stream->held.overflow() && !has_explained_turns_) {
        add_remark(*stream->held.overflow() + "; items with much output now take turns");
        has_explained_turns_ = true;
      }
      turn_ = index;
      stream_held(*stream);
    }
    if (turn_ || style_.keeps_order) return;
  }
}

void BatchOutput::prepare(std::vector<pollfd>& fds) {
  polled_.clear();
  for (auto& [index, item] : items_) {
    for (Stream* stream : item.streams()) {
      if (!stream->outlet) continue;
      // poll reports the end of a pipe even where nothing is asked for.
      fds.push_back({stream->outlet->fd(), static_cast<short>(must_wait(index, *stream) ? 0 : POLLIN)});
      polled_.emplace_back(index, stream);
    }
  }
  if (is_writing()) fds.push_back({writer_.next_fd(), POLLOUT});
}

void BatchOutput::on_ready(std::span<const pollfd> fds) {
  for (std::size_t place = 0; place < polled_.size(); ++place) {
    const auto [index, stream] = polled_[place];
    if (fds[place].revents != 0) read_from(index, *stream, (fds[place].revents & POLLHUP) != 0);
  }
}

void BatchOutput::read_from(std::uint64_t index, Stream& stream, bool has_ended) {
  Item& item = items_.at(index);
  const std::string rest = has_ended ? stream.outlet->read_rest() : "";
  const std::string_view bytes = has_ended ? rest : stream.outlet->read(buffer_);
  const std::size_t whole_lines = goes_by_lines(stream) && turn_ != index ? bytes.rfind('\n') + 1 : 0;
  if (whole_lines > 0) {
    stream.held.append(bytes.substr(0, whole_lines));
    pass_on_between_items(stream.take_held());
  }
  stream.held.append(bytes.substr(whole_lines));
  if (turn_ == index && (wants_turn(stream) || is_live(stream))) stream_held(stream);
  if (has_ended) stream.outlet.reset();
  if (!item.out.outlet && !item.err.outlet)
    end_attempt(index, expects_further_attempts_ ? Next::attempt : Next::nothing);
}

void BatchOutput::stream_held(Stream& stream) {
  stream.has_streamed = true;
  pass_on(stream.take_held());
}

void BatchOutput::pass_on_between_items(Parcel parcel) {
  if (parcel.empty()) return;
  if (turn_) {
    after_turn_.push_back(std::move(parcel));
  } else {
    pass_on(std::move(parcel));
  }
}

void BatchOutput::pass_on(Parcel parcel) {
  if (parcel.empty()) return;
  if (bar_.enabled() && parcel.bytes.size() > 0 && ::isatty(parcel.destination) != 0) {
    hide_bar();
    bar_.set_line_open(!parcel.bytes.ends_a_line());
  }
  writer_.add(std::move(parcel));
}

}  // namespace bulkhead::client
