#include "kernels/cpu/thread_pool.h"

#include <gtest/gtest.h>

namespace reprofarm {
namespace {

TEST(ThreadPoolTest, VisitsEachIndexOnceInEveryLoop) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int64_t loop = 0; loop < 5000; ++loop) {
      std::vector<int> visits(loop % 23);
      pool.ForEach(std::ssize(visits), [&](int64_t i) { ++visits[i]; });
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
    }
  }
}

TEST(ThreadPoolTest, RangesCoverEachIndexOnceInLongLoops) {
  ThreadPool pool(5);
  for (int64_t loop = 0; loop < 500; ++loop) {
    const int64_t length = 1 + (loop % 7);
    std::vector<int> visits(loop * 11);
    pool.ForEachRange(std::ssize(visits), length, [&](int64_t begin, int64_t end) {
      EXPECT_EQ(end, std::min(begin + length, std::ssize(visits)));
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
  }
}

}  // namespace
}  // namespace reprofarm
