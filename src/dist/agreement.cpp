#include "dist/agreement.h"

#include <cstring>
#include <string>

#include "core/check.h"
#include "dist/job.h"

namespace nibblas::dist {
namespace {

using Offers = std::span<const Offer* const>;

void judge_same(Offers offers, int term, const Rule& rule) {
  const auto shown = [&](size_t rank) {
    const int64_t value = offers[rank]->values[term];
    return rule.label != nullptr ? std::string(rule.label(value)) : std::to_string(value);
  };
  for (size_t rank = 1; rank < offers.size(); ++rank) {
    if (offers[rank]->values[term] == offers[0]->values[term]) continue;
    if (shown(0).empty()) {
      fail("{}: ranks 0 and {} disagree on {}", offers[0]->name, rank, rule.what);
    }
    fail("{}: the ranks disagree on {}: {} on rank 0, but {} on rank {}", offers[0]->name,
         rule.what, shown(0), shown(rank), rank);
  }
}

/// The next term is the total.
void judge_split(Offers offers, int term, const Rule& rule) {
  int64_t sum = 0;
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    const int64_t part = offers[rank]->values[term];
    if (part > 0 && sum % rule.step != 0) {
      fail("{}: rank {}'s part of {} starts at {}, which is no multiple of {}: see shard()",
           offers[0]->name, rank, rule.what, sum, rule.step);
    }
    if (__builtin_add_overflow(sum, part, &sum))
      fail("{}: the parts of {} overflow", offers[0]->name, rule.what);
  }
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    if (const int64_t total = offers[rank]->values[term + 1]; total != sum) {
      fail("{}: the ranks' parts of {} add up to {}, but the whole is {} on rank {}",
           offers[0]->name, rule.what, sum, total, rank);
    }
  }
}

Term add_term(Job& job, int64_t value, const Rule& rule) {
  Offer& offer = job.own_offer();
  if (offer.count == kMaxTerms) fail("a call has at most {} terms", kMaxTerms);
  offer.values[offer.count] = value;
  job.rules[offer.count] = rule;
  return static_cast<Term>(offer.count++);
}

}  // namespace

void judge(Offers offers, std::span<const Rule> rules) {
  for (const Offer* offer : offers) {
    if (offer->failure) offer->failure.raise();
  }
  const Offer& first = *offers[0];
  for (size_t rank = 1; rank < offers.size(); ++rank) {
    if (std::strcmp(offers[rank]->name, first.name) != 0)
      fail("rank 0 called {}, but rank {} called {}", first.name, rank, offers[rank]->name);
    if (offers[rank]->count != first.count) {
      fail("{}: rank 0 stated {} terms, but rank {} stated {}", first.name, first.count, rank,
           offers[rank]->count);
    }
  }
  for (int term = 0; term < first.count; ++term) {
    if (rules[term].kind == Rule::Kind::same) judge_same(offers, term, rules[term]);
    if (rules[term].kind == Rule::Kind::split) judge_split(offers, term, rules[term]);
  }
}

void Terms::same(std::string_view what, int64_t value, std::string_view (*label)(int64_t)) {
  add_term(job_, value, {Rule::Kind::same, what, label});
}

const Context& Terms::context() const { return job_.context; }

Term Terms::tell(int64_t value) { return add_term(job_, value, {}); }

Term Terms::split(std::string_view what, int64_t part, int64_t total, int64_t step) {
  if (part < 0 || step < 1) fail("a part of {} cannot be {}, in steps of {}", what, part, step);
  const Term term = add_term(job_, part, {Rule::Kind::split, what, nullptr, step});
  tell(total);
  return term;
}

void Terms::reserve(DType dtype, int64_t rows, int64_t columns) {
  constexpr int64_t kLargest = int64_t{1} << 46;
  check_part_size(dtype, rows, columns);
  int64_t& bytes = job_.own_offer().window_bytes;
  bytes += contiguous_bytes(dtype, {rows, columns}) + kFlags * kCacheLine;
  if (bytes > kLargest) fail("a window cannot take {} bytes", bytes);
}

}  // namespace nibblas::dist
