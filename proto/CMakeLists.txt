set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

file(GLOB protos CONFIGURE_DEPENDS *.proto)
list(TRANSFORM protos REPLACE ".*/(.+).proto" "\\1" OUTPUT_VARIABLE names)
list(TRANSFORM names REPLACE "(.+)" "${generated}/proto/\\1.pb.cc" OUTPUT_VARIABLE sources)
list(TRANSFORM names REPLACE "(.+)" "${generated}/proto/\\1.pb.h" OUTPUT_VARIABLE headers)
list(APPEND sources "${generated}/proto/services.grpc.pb.cc")
list(APPEND headers "${generated}/proto/services.grpc.pb.h")
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND "${Protobuf_PROTOC_EXECUTABLE}" "-I${PROJECT_SOURCE_DIR}" "--cpp_out=${generated}"
          "--grpc_out=${generated}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" ${protos}
  DEPENDS ${protos})
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -w)
add_custom_target(generated_messages DEPENDS ${headers})

# Nearly every source of the farm reads these headers, so they are parsed once for all its parts.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(precompiled OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cc")
add_dependencies(precompiled generated_messages)
target_include_directories(precompiled SYSTEM PUBLIC "${generated}")
target_link_libraries(precompiled PUBLIC third_party Threads::Threads)
list(FILTER headers EXCLUDE REGEX grpc)
target_precompile_headers(precompiled PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <optional> <ranges> <set> <span> <sstream>
  <thread> ${headers})

add_part(proto USES base kernels farm_libraries)
target_sources(proto PRIVATE ${sources})
target_include_directories(proto SYSTEM PUBLIC "${generated}")
target_precompile_headers(proto REUSE_FROM precompiled)
# Reflection needs the services' descriptors, which no code refers to.
target_link_options(proto INTERFACE "LINKER:--undefined=descriptor_table_proto_2fservices_2eproto")
