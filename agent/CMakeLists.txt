add_library(agent STATIC
  connection.cc
  drill.cc
  executor.cc
  message_socket.cc
  spool.cc
  state_folder.cc
  supervisor.cc
  worker.cc
  worker_handle.cc
  model/bpe.cc
  model/checkpoint.cc
  model/config.cc
  model/decoder.cc
  model/generation.cc
  model/locate.cc
  model/pre_tokenizer.cc
  model/safetensors.cc
  model/seeded.cc
  model/tokenizer.cc
  model/weights.cc
  workloads/gemm.cc
  workloads/model.cc)
target_link_libraries(agent PUBLIC kernels proto)
