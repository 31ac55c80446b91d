#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "cli/inspect/commands.hpp"
#include "cli/inspect/dashboard.hpp"

#define NCURSES_NOMACROS  // Else it defines `erase`, `move` and `timeout`.
#include <curses.h>

namespace bulkhead::client {
namespace {

using Tone = Dashboard::Tone;

constexpr int kRefreshMilliseconds = 1000;

// With a connection of its own each time, so that a daemon that is away shows as an error.
Result<Dashboard> fetch(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  Dashboard board;
  board.status = TRY(connection.call<api::Status>({}));
  board.alerts = TRY(connection.call<api::Alerts>({})).alerts;
  board.jobs = TRY(connection.call<api::Holders>({})).jobs;
  return board;
}

// Filled to exactly `columns`, or cut there and ended by ">".
std::wstring fit(std::string_view line, int columns) {
  std::wstring fitted;
  for (std::mbstate_t state{}; !line.empty();) {
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, line.data(), line.size(), &state);
    const bool known = length <= line.size() && ::wcwidth(character) >= 0;
    const int width = known ? ::wcwidth(character) : 1;
    line.remove_prefix(known ? length : 1);
    const int room = line.empty() ? columns : columns - 1;
    if (width > room) return fitted.append(std::max(columns - 1, 0), L' ') + L'>';
    columns -= width;
    fitted += known ? character : L'?';
  }
  return fitted.append(columns, L' ');
}

void put(int row, const Dashboard::Line& line) {
  constexpr std::array<attr_t, 4> kAttributes{A_NORMAL, A_REVERSE, A_NORMAL, A_BOLD};
  ::attr_set(kAttributes.at(static_cast<std::size_t>(line.tone)), static_cast<short>(line.tone), nullptr);
  ::mvaddwstr(row, 0, fit(line.text, COLS).c_str());
}

int rows_scrolled_by(int key, int page) {
  switch (key) {
    case KEY_UP: return -1;
    case KEY_DOWN: return 1;
    case KEY_PPAGE: return -page;
    case KEY_NPAGE: return page;
    default: return 0;
  }
}

void watch(const Invocation& invocation) {
  ::cbreak();
  ::noecho();
  ::curs_set(0);
  ::keypad(stdscr, true);
  ::timeout(kRefreshMilliseconds);
  ::start_color();
  ::use_default_colors();
  ::init_pair(static_cast<short>(Tone::notice), COLOR_YELLOW, -1);
  ::init_pair(static_cast<short>(Tone::alarm), COLOR_RED, -1);

  for (int key = 0, first = 0; key != 'q' && ::isatty(STDIN_FILENO) != 0; key = ::getch()) {
    const int page = std::max(LINES - 1, 1);
    const auto board = fetch(invocation);
    const auto lines =
        board ? board->draw(COLS, page) : std::vector{Dashboard::Line{board.error().message, Tone::alarm}};
    const int count = static_cast<int>(lines.size());
    first = std::clamp(first + rows_scrolled_by(key, page), 0, std::max(count - page, 0));
    ::erase();
    for (int row = 0; row < page && first + row < count; ++row) put(row, lines[first + row]);
    put(page, {count > page ? text("q quits; arrows scroll: lines {} to {} of {}", first + 1, first + page, count)
                            : "q quits"});
  }
}

}  // namespace

Result<int> top(const Invocation& invocation) {
  const Dashboard board = TRY(fetch(invocation));
  if (invocation.wants_json()) {
    TRY(print_json(board));
  } else if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0) {
    for (const Dashboard::Line& line : board.draw(80, SIZE_MAX)) TRY(print(line.text + '\n'));
  } else {
    static_cast<void>(std::setlocale(LC_CTYPE, ""));
    if (::newterm(nullptr, stdout, stdin) == nullptr) return fail("this terminal is not known; set TERM");
    watch(invocation);
    ::endwin();
  }
  return 0;
}

}  // namespace bulkhead::client
