// How the choices of an ExpertProduct are cut into tiles, each of which has one expert.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/buffer_divider.h"
#include "kernels/cuda/block/layout.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/experts.h"

namespace reprofarm::cuda {

// The choices at `count` consecutive places of the sorted order, from `first` on.
struct ExpertTile {
  int32_t expert;
  int32_t first;
  int32_t count;
};

// Many choices are sorted by expert, so that a tile reads its weights once for several of them.
// Each expert's places start at a multiple of kSwizzledRows, and a tile has at least as many rows.
// A few choices are not worth sorting: each is a tile of its own, and its place is its index.
struct ExpertTiles {
  static bool AreWorthSorting(const Choices& choices) {
    return choices.Count() > std::max(choices.PerToken(), choices.experts / 4);
  }
  static int64_t MostPlaces(int64_t choices, int64_t experts) {
    return RoundUp(choices + (std::min(choices, experts) * (kSwizzledRows - 1)), kSwizzledRows);
  }
  static int64_t MostTiles(int64_t choices, int64_t experts, int64_t rows) {
    return (choices / rows) + std::min(choices, experts);
  }

  // The sorted order, in the device's memory.
  struct Order {
    Order() = default;
    Order(BufferDivider& divider, int64_t choices, int64_t experts)
        : count(divider.Take<int32_t>(1)),
          tiles(divider.Take<ExpertTile>(MostTiles(choices, experts, kSwizzledRows))),
          choice_at(divider.Take<int32_t>(MostPlaces(choices, experts))) {}

    int32_t* count = nullptr;
    ExpertTile* tiles = nullptr;
    int32_t* choice_at = nullptr;
  };

  REPROFARM_HOST_DEVICE int Count() const {
    return is_sorted ? *order.count : static_cast<int>(choices.Count());
  }
  REPROFARM_HOST_DEVICE ExpertTile At(int index) const {
    return is_sorted ? order.tiles[index] : ExpertTile{choices.Expert(index), index, 1};
  }
  REPROFARM_HOST_DEVICE int ChoiceAt(int place) const {
    return is_sorted ? order.choice_at[place] : place;
  }
  REPROFARM_HOST_DEVICE int RowOfXAt(int place) const { return ChoiceAt(place) / choices_per_row; }

  Choices choices;
  Order order;
  bool is_sorted = false;
  int choices_per_row = 1;    // Of x.
  int most = 0;               // A bound on Count() that the host knows.
  int64_t weight_stride = 0;  // The bytes from one expert's weights to the next one's.
};

// Cuts the choices into tiles of at most `rows`, a multiple of kSwizzledRows.
ExpertTiles CutIntoTiles(const ExpertProduct& product, const ExpertTiles::Order& order, int rows,
                         const Queue& queue);

// Copies each choice's row of a rounded x to the row of `sorted` that has its place.
void SortRoundedRows(const ExpertTiles& tiles, const RoundedX& x, const RoundedX& sorted,
                     const Queue& queue);

}  // namespace reprofarm::cuda
