#pragma once

#include <string_view>

namespace frit::passes {

/// Why a pass decided as it did, in words for the user. Empty for "no reason".
using Reason = std::string_view;

/// Why a value has a buffer, and is not computed again wherever it is used.
namespace stored {

inline constexpr Reason is_result = "It is returned, or written to an input.";
inline constexpr Reason is_reduction = "It is a reduction or a scan.";
inline constexpr Reason is_partial =
    "It holds partial results: a long reduction is cut up, to share it among threads or to keep it "
    "in cache.";
inline constexpr Reason is_library_call = "It comes from a matmul, an attention or a sort.";
inline constexpr Reason is_carry = "It is a result of a branch, or a carry or a result of a loop.";
inline constexpr Reason is_updated = "It is a tensor of which only a part is overwritten.";
inline constexpr Reason outlives_source =
    "It is needed while or after the tensor that it comes from is overwritten in place.";
inline constexpr Reason has_many_pieces =
    "It joins too many pieces to choose among them at each element.";
inline constexpr Reason is_checked =
    "It is checked, and every element must be, even those that nothing reads.";
inline constexpr Reason feeds_library_call = "A library call, a branch or a loop reads it.";
inline constexpr Reason is_rearranged =
    "It is a copy in the layout that a matmul, an attention or a sort needs.";
inline constexpr Reason ends_epilogue =
    "It is the last value that a matmul can compute before a slice, a gather or a concatenation.";
inline constexpr Reason narrows_epilogue =
    "It is the bytes that a matmul computes, in place of wider sums for a later matmul to read.";
inline constexpr Reason is_too_deep = "The chain of ops after it is too long for one expression.";
inline constexpr Reason has_many_uses = "It is used in too many places to compute it in each.";
inline constexpr Reason is_costly =
    "Its elements are used more than once, and cost more to compute again than to store.";

}  // namespace stored

/// Why the step that reads a value is not the one that writes it.
namespace apart {

inline constexpr Reason reader_is_library_call =
    "A matmul, an attention or a sort needs its operands whole in memory before it starts.";
inline constexpr Reason writer_is_library_call =
    "Attention and sorts have code of their own, which takes in no other ops.";
inline constexpr Reason is_control_flow =
    "A branch or a loop has steps of its own, which fuse only with each other.";
inline constexpr Reason writer_is_library = "On a GPU, the vendor's library does the matmul.";
inline constexpr Reason reader_updates =
    "The reader overwrites part of a tensor, or copies one for that. It stays alone so that it can "
    "work in place.";
inline constexpr Reason reader_has_segments =
    "The lengths of the reader's loops come from data, so all that it reads must be in memory.";
inline constexpr Reason writer_updates =
    "The writer overwrites part of a tensor. It stays alone so that it can work in place.";
inline constexpr Reason is_written_back =
    "The input's old value is still needed while the new one is computed, so it is copied back "
    "afterwards.";
inline constexpr Reason kernel_is_full =
    "One kernel would be too large. The limit keeps compile time in proportion.";
inline constexpr Reason needs_later_step =
    "The reader also needs something that is not ready when the writer runs.";
inline constexpr Reason joined_another =
    "The reader has joined another of the kernels that it reads from, and this one cannot be moved "
    "in with it.";
inline constexpr Reason has_gaps =
    "The value is stored with gaps, so what is read cannot be traced to the row that wrote it.";
inline constexpr Reason no_common_rows =
    "The two have no rows in common: the reader needs elements from all over the value, so the "
    "writer must finish first.";
inline constexpr Reason reader_is_small =
    "The reader does little work, and fusing it would force worse loops on the much larger writer.";
inline constexpr Reason needs_columns =
    "The two share only inner axes. One kernel would have to walk down columns, which does not pay "
    "at these sizes.";
inline constexpr Reason too_few_rows =
    "The rows that the two share are too few and too long to keep the threads busy.";

// A matmul on a CPU can take in one pointwise reader: its epilogue.
inline constexpr Reason reader_is_epilogue =
    "The reader runs inside a matmul, one tile at a time, so all else that it needs must be "
    "ready.";
inline constexpr Reason has_epilogue =
    "The matmul has already taken in the pointwise ops up to this value, and sees only one tile "
    "at a time. It takes in nothing past a stored value.";
inline constexpr Reason not_pointwise =
    "A matmul takes in only pointwise ops, as it sees one tile at a time. The reader reduces, "
    "scans or scatters.";
inline constexpr Reason reader_checks =
    "The reader checks indices or divisors, and cannot raise from inside a matmul.";
inline constexpr Reason too_many_operands = "The reader has too many operands to run in a matmul.";
inline constexpr Reason matmul_is_result =
    "The matmul itself is returned, so it cannot be replaced with what the reader makes of it.";
inline constexpr Reason matmul_is_shared =
    "The matmul is read in more than one place. It takes in only a sole reader.";
inline constexpr Reason not_one_to_one =
    "The reader does not go through the matmul's elements one for one, along its rows.";
inline constexpr Reason not_latest_matmul =
    "The reader needs several matmuls, and can run only inside the last.";
inline constexpr Reason too_few_columns =
    "The matmul has too few columns, or groups that do not fit its tiles.";
inline constexpr Reason transposes_too_much =
    "The reader transposes a batch of matmuls, or more than fits beside a tile.";

}  // namespace apart

}  // namespace frit::passes
