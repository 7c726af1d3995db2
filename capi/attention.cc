// Attention over the caller's keys and values. They are copied to a cache in the scratch memory, so
// that the decoder's own kernels can attend to them.
#include "capi/device.h"
#include "capi/status.h"
#include "kernels/buffer_divider.h"

namespace reprofarm::capi {
namespace {

// The kernels that decode give each row a layer of their grid.
constexpr int64_t kMostDecodedRows = 65535;

Heads CheckedHeads(const ReprofarmAttention& job) {
  CheckArithmetic(job.arithmetic);
  CheckType(job.type);
  CheckSize("the batch size", job.batch, 1);
  CheckSize("the number of queries", job.query_tokens, 1, INT32_MAX / job.batch);
  CheckSize("the number of keys", job.key_tokens, 1, INT32_MAX / job.batch);
  CheckSize("the number of query heads", job.query_heads, 1,
            INT32_MAX / (job.batch * job.query_tokens));
  CheckSize("the number of key heads", job.key_heads, 1, job.query_heads);
  CheckSize("the size of a head", job.head_size, 2, kMaxHeadSize);
  CheckSize("the number of slots", job.slots, kSlotMultiple, KvCache::kNoRing);
  CheckSize("the number of positions", job.positions, 1, job.slots);
  CheckSize("the window", job.window, 0);
  if (job.query_heads % job.key_heads != 0)
    throw BadInput("the number of key heads must divide that of query heads");
  if (job.head_size % 2 != 0) throw BadInput("the size of a head must be even");
  if (job.slots % kSlotMultiple != 0)
    throw BadInput("the number of slots must be a multiple of ", kSlotMultiple);
  return {.queries = job.query_heads, .keys = job.key_heads, .size = job.head_size};
}

// One call of attention, with its scratch memory laid out.
class AttentionPlan {
 public:
  AttentionPlan(Device& device, const ReprofarmAttention& job, void* scratch)
      : device_(device), job_(job) {
    const Heads heads = CheckedHeads(job);
    const int64_t rows = job.batch * job.query_tokens;
    const KvCache shape = device.CacheShape(job.arithmetic, heads, job.slots);
    BufferDivider divider(scratch);
    input_ = {.heads = heads,
              .qkv = divider.TakeMatrix(rows, heads.queries * heads.size),
              .places = reinterpret_cast<const TokenPlace*>(job.places),
              .cache = shape.PlacedAt(divider.Take<std::byte>(shape.StoredBytes())),
              .scoring = {job.scale, job.cap, static_cast<int32_t>(job.window)},
              .sinks = job.sinks,
              .positions = job.positions};
    if (device.UsesPartials() && job.query_tokens == 1 && rows <= kMostDecodedRows) {
      input_.partials =
          divider.Take<float>(job.slots / kKeyBlock * heads.queries * heads.PartialSize());
    }
    if (!device.CachesKeysDirectly(shape)) {
      key_rows_ = divider.TakeMatrix(job.slots, 2 * heads.keys * heads.size);
      key_places_ = divider.Take<TokenPlace>(job.slots);
    }
    out_ = divider.TakeMatrix(rows, heads.queries * heads.size);
    bytes_ = divider.used();
  }

  int64_t bytes() const { return bytes_; }

  void Run() const {
    if (device_.CachesKeysDirectly(input_.cache)) {
      device_.CacheKeys(job_, input_.cache);
    } else {
      device_.ForEachElement(key_rows_.Elements(), GatherKeys{job_, key_rows_, key_places_});
      device_.PrepareHeads({.heads = {.queries = 0, .keys = job_.key_heads, .size = job_.head_size},
                            .qkv = key_rows_,
                            .places = key_places_,
                            .cache = input_.cache});
    }
    device_.ForEachElement(input_.qkv.Elements(), GatherQueries{job_, input_.qkv.data});
    device_.Attend(input_, out_);
    device_.ForEachElement(out_.Elements(), Convert{{out_.data}, {job_.out, job_.type}});
  }

 private:
  Device& device_;
  const ReprofarmAttention& job_;
  AttentionInput input_;
  Matrix key_rows_;
  TokenPlace* key_places_ = nullptr;
  Matrix out_;
  int64_t bytes_ = 0;
};

}  // namespace
}  // namespace reprofarm::capi

namespace capi = reprofarm::capi;

ReprofarmStatus ReprofarmAttentionScratchBytes(ReprofarmDevice* device,
                                               const ReprofarmAttention* attention,
                                               int64_t* bytes) {
  return capi::StatusOf([&] {
    const capi::DeviceTurn turn(device, nullptr);
    *bytes = capi::AttentionPlan(*turn, *attention, nullptr).bytes();
  });
}

ReprofarmStatus ReprofarmAttend(ReprofarmDevice* device, void* stream,
                                const ReprofarmAttention* attention, void* scratch) {
  return capi::StatusOf([&] {
    const capi::DeviceTurn turn(device, stream);
    capi::AttentionPlan(*turn, *attention, scratch).Run();
  });
}
