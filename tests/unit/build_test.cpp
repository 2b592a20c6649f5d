#include <random>

#include "build/admission.hpp"
#include "support.hpp"

namespace kjit {
namespace {

TEST_CASE("A job waits until its memory is free", "[build]") {
  Admission admission(100, 8);
  const auto first = admission.admit(60, 1, 0);
  CHECK(first.threads == 1);
  CHECK(admission.admit(60, 1, 0).threads == 0);
  CHECK(admission.admit(40, 1, 0).threads == 1);
  admission.release(first);
  CHECK(admission.admit(60, 1, 0).threads == 1);
}

TEST_CASE("A job above the budget runs, and alone", "[build]") {
  Admission admission(100, 8);
  const auto small = admission.admit(1, 1, 0);
  CHECK(admission.admit(500, 4, 0).threads == 0);
  admission.release(small);
  CHECK(admission.admit(500, 4, 0).threads == 1);
  CHECK(admission.admit(1, 1, 0).threads == 0);
}

TEST_CASE("A job gets only the threads that memory and the queue leave", "[build]") {
  CHECK(Admission(100, 8).admit(10, 6, 0).threads == 6);
  CHECK(Admission(100, 8).admit(30, 6, 0).threads == 3);
  CHECK(Admission(100, 8).admit(10, 6, 3).threads == 2);
  CHECK(Admission(100, 8).admit(10, 6, 50).threads == 1);
}

TEST_CASE("Grants never exceed the budget, and an idle machine admits any job", "[build]") {
  std::mt19937 random(1);
  Admission admission(1000, 8);
  std::vector<Admission::Grant> running;
  std::uint64_t held = 0;
  for (int step = 0; step < 2000; ++step) {
    if (!running.empty() && random() % 3 == 0) {
      std::swap(running[random() % running.size()], running.back());
      admission.release(running.back());
      held -= running.back().bytes;
      running.pop_back();
    } else if (const auto grant = admission.admit(random() % 1200, 4, step % 3); grant.threads) {
      running.push_back(grant);
      held += grant.bytes;
    } else {
      REQUIRE_FALSE(running.empty());
    }
    REQUIRE(held <= 1000);
  }
}

}  // namespace
}  // namespace kjit
