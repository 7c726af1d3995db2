add_library(dashboard STATIC
  http_server.cc
  pages.cc
  status_page.cc)
target_link_libraries(dashboard PUBLIC coordinator)
