#pragma once

#include <deque>
#include <map>
#include <string>

namespace bulkhead {

// A queue with lanes that take turns. Each lane keeps its order, and a long one delays another by one item.
template <class T>
class RoundRobin {
 public:
  [[nodiscard]] bool empty() const { return turns_.empty(); }
  [[nodiscard]] std::size_t lanes() const { return turns_.size(); }
  [[nodiscard]] std::size_t length_of_next_lane() const { return empty() ? 0 : turns_.front()->second.size(); }

  void push_back(const std::string& lane, T item) { open(lane).push_back(std::move(item)); }
  void push_front(const std::string& lane, T item) { open(lane).push_front(std::move(item)); }

  T pop() {
    const auto lane = turns_.front();
    turns_.pop_front();
    T item = std::move(lane->second.front());
    lane->second.pop_front();
    if (lane->second.empty()) {
      lanes_.erase(lane);
    } else {
      turns_.push_back(lane);
    }
    return item;
  }

 private:
  using Lanes = std::map<std::string, std::deque<T>>;

  std::deque<T>& open(const std::string& name) {
    const auto [lane, is_new] = lanes_.try_emplace(name);
    if (is_new) turns_.push_back(lane);
    return lane->second;
  }

  Lanes lanes_;  // None is empty.
  std::deque<typename Lanes::iterator> turns_;
};

}  // namespace bulkhead
