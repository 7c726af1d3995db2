// Opening a device, and the operations that need neither weights nor scratch memory.
#include <algorithm>

#include "capi/device.h"
#include "capi/status.h"

namespace reprofarm::capi {
namespace {

// Tries each function from kFunction on.
template <ReprofarmFunction kFunction = kReprofarmExp>
ElementWork WorkOfMap(const ReprofarmMap& map) {
  if (map.function == kFunction) {
    return MapElements<kFunction>{{map.x, map.type}, {map.second, map.type}, {map.out, map.type}};
  }
  if constexpr (kFunction == kReprofarmPow) {
    throw BadInput("there is no function ", static_cast<int>(map.function));
  } else {
    return WorkOfMap<static_cast<ReprofarmFunction>(kFunction + 1)>(map);
  }
}

}  // namespace
}  // namespace reprofarm::capi

namespace capi = reprofarm::capi;

ReprofarmStatus ReprofarmOpenDevice(const char* name, int threads, ReprofarmDevice** device) {
  return capi::StatusOf([&] {
    const bool is_cpu = std::string_view(name).starts_with("cpu");
    *device = (is_cpu ? capi::OpenCpuDevice(name, threads) : capi::OpenCudaDevice(name)).release();
  });
}

void ReprofarmCloseDevice(ReprofarmDevice* device) { delete device; }

ReprofarmStatus ReprofarmMultiply(ReprofarmDevice* device, void* stream,
                                  const ReprofarmMatmul* matmul) {
  return capi::StatusOf([&] {
    for (const int64_t size : {matmul->batch, matmul->m, matmul->n, matmul->k})
      capi::CheckSize("a dimension of the product", size, 0);
    if (matmul->batch == 0 || matmul->m == 0 || matmul->n == 0) return;
    capi::DeviceTurn(device, stream)->Multiply(*matmul);
  });
}

ReprofarmStatus ReprofarmApplyMap(ReprofarmDevice* device, void* stream, const ReprofarmMap* map) {
  return capi::StatusOf([&] {
    capi::CheckType(map->type);
    capi::CheckSize("the number of elements", map->count, 0, INT64_MAX);
    capi::DeviceTurn(device, stream)->ForEachElement(map->count, capi::WorkOfMap(*map));
  });
}

ReprofarmStatus ReprofarmApplyRows(ReprofarmDevice* device, void* stream,
                                   const ReprofarmRows* rows) {
  return capi::StatusOf([&] {
    capi::CheckType(rows->x_type);
    capi::CheckType(rows->type);
    capi::CheckSize("the operation", rows->operation, kReprofarmSum, kReprofarmRmsNormOnePlus);
    capi::CheckSize("the number of rows", rows->rows, 0);
    capi::CheckSize("the length of a row", rows->columns, 0, int64_t{1} << 38);
    if (rows->rows > 0) capi::DeviceTurn(device, stream)->ApplyRows(*rows);
  });
}

ReprofarmStatus ReprofarmRotate(ReprofarmDevice* device, void* stream,
                                const ReprofarmRotation* rotation) {
  return capi::StatusOf([&] {
    capi::CheckType(rotation->type);
    int64_t count = 1;
    for (const int64_t size :
         {rotation->batch, rotation->tokens, rotation->heads, rotation->head_size}) {
      capi::CheckSize("a dimension of the heads", size, 0, INT64_MAX / std::max<int64_t>(count, 1));
      count *= size;
    }
    if (rotation->head_size % 2 != 0) throw reprofarm::BadInput("the size of a head must be even");
    capi::DeviceTurn(device, stream)->ForEachElement(count, capi::RotateHeads{*rotation});
  });
}
