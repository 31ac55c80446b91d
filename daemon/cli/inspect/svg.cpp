#include "cli/inspect/svg.hpp"

#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

std::string escape(std::string_view words) {
  std::string escaped;
  for (const char byte : printable(words)) {
    if (byte == '<' || byte == '>' || byte == '&') {
      escaped += text("&#{};", int{byte});
    } else {
      escaped += byte;
    }
    // U+FFFE and U+FFFF are UTF-8, but not XML.
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) escaped.back() = '\xbd';
  }
  return escaped;
}

}  // namespace

void Svg::box(const Box& box, std::string_view attributes, std::string_view tooltip) {
  body_ += text(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" {})", box.x, box.y, box.width, box.height,
                attributes);
  body_ += tooltip.empty() ? "/>\n" : text("><title>{}</title></rect>\n", escape(tooltip));
}

void Svg::label(double x, double y, std::string_view words, std::string_view attributes) {
  body_ += text("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, escape(words));
}

void Svg::path(std::string_view steps, std::string_view attributes) {
  body_ += text("<path d=\"{}\" {}/>\n", steps, attributes);
}

std::string Svg::outline(const Box& box) {
  return text("M{:g} {:g}h{:g}v{:g}h-{:g}z", box.x, box.y, box.width, box.height, box.width);
}

std::string Svg::document(double width, double height) const {
  return text(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}")"
      R"( font-family="sans-serif" font-size="12" fill="#333">)"
      "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{2}</svg>\n",
      width, height, body_);
}

}  // namespace bulkhead::client
