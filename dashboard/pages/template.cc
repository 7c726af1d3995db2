#include "dashboard/pages/template.h"

#include <kainjow/mustache.hpp>

#include "base/embedded.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "base/version.h"
#include "dashboard/pages/pages.h"

namespace reprofarm {
namespace {

namespace mustache = kainjow::mustache;

// The library copies whatever it is handed, so each container is filled in its place.
void Convert(const Values& values, mustache::data& data) {
  if (values.is_object()) {
    for (const auto& [key, value] : values.items()) {
      Convert(value, data[key]);
      if (value.is_array()) data["has_" + key] = !value.empty();
      if (value.is_number()) data["has_" + key] = value != 0;
    }
  } else if (values.is_array()) {
    data = mustache::data(mustache::list(values.size()));
    auto& items = const_cast<mustache::list&>(data.list_value());
    for (size_t i = 0; i < values.size(); ++i) Convert(values[i], items[i]);
  } else if (values.is_boolean() || values.is_null()) {
    data = values == true;
  } else {
    const std::string text =
        values.is_string() ? PrintableLines(values.get<std::string>()) : values.dump();
    data = text.empty() ? mustache::data(false) : mustache::data(text);
  }
}

// Loads a template with each {{>name}} expanded, as the library would parse those for every row.
std::string Source(std::string_view name, std::string_view content) {
  std::string text(
      EmbeddedFile(Cat("dashboard/templates/", name == "content" ? content : name, ".html")));
  text.pop_back();  // The last line break.
  for (size_t at = text.find("{{>"); at != std::string::npos; at = text.find("{{>", at)) {
    const size_t end = text.find("}}", at);
    text.replace(at, end + 2 - at, Source(text.substr(at + 3, end - at - 3), content));
  }
  return text;
}

void RemoveLinks(std::string& source) {
  constexpr std::string_view kStart = " href=\"/";
  for (size_t at = source.find(kStart); at != std::string::npos; at = source.find(kStart, at))
    source.erase(at, source.find('"', at + kStart.size()) + 1 - at);
}

}  // namespace

std::string FillPage(std::string_view name, const Frame& frame, Values values) {
  std::string source = Source("layout", name);
  if (frame.is_standalone) {
    RemoveLinks(source);
    values["style"] = EmbeddedFile("dashboard/assets/style.css");
  }
  values["standalone"] = frame.is_standalone;
  values["frame"] = {{"title", frame.title},
                     {"in_" + frame.section, true},
                     {"refresh", frame.refresh_seconds},
                     {"version", BuildVersion()}};
  mustache::data data;
  Convert(values, data);
  mustache::mustache page(source);
  std::string html = page.render(data);
  if (!page.is_valid()) throw Error(ErrorKind::kInternal, name, ".html: ", page.error_message());
  return html + '\n';
}

std::string RenderError(int status, const std::string& message) {
  return FillPage("error", {.title = Cat("Error ", status), .refresh_seconds = 0},
                  {{"status", status}, {"message", message}});
}

}  // namespace reprofarm
