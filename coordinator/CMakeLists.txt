add_library(coordinator STATIC
  authority.cc
  commit_queue.cc
  coordinator.cc
  farm.cc
  grpc_server.cc
  known_answers.cc
  reader.cc
  reports.cc
  scheduler.cc
  store/database.cc
  store/devices.cc
  store/evidence.cc
  store/runs.cc
  store/schema.cc
  store/tasks.cc
  verdict/coverage.cc
  verdict/drift.cc
  verdict/findings.cc
  verdict/groups.cc
  verdict/judge.cc
  verdict/testimony.cc)
target_link_libraries(coordinator PUBLIC proto)
