#pragma once

// As much of SVG as a timeline needs. Text stays text, whatever its bytes.

#include <string>
#include <string_view>

namespace bulkhead::client {

class Svg {
 public:
  struct Box {
    double x = 0;
    double y = 0;
    double width = 0;
    double height = 0;
  };

  // `attributes` are ours; `words` and `tooltip` may be anyone's.
  void box(const Box& box, std::string_view attributes, std::string_view tooltip = "");
  void label(double x, double y, std::string_view words, std::string_view attributes = "");
  void path(std::string_view steps, std::string_view attributes);

  // The steps of a path that draw one box.
  static std::string outline(const Box& box);
  [[nodiscard]] std::string document(double width, double height) const;

 private:
  std::string body_;
};

}  // namespace bulkhead::client
