"""The ATen operators that round nothing, so that every device gives the same values.

Views are exact too, and are recognised by their schema. A name also stands for its in-place form.
"""

_CREATING = """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided eye fill full
    full_like new_full new_ones new_zeros ones ones_like scalar_tensor zero zeros zeros_like
    lift_fresh lift_fresh_copy
"""
_MOVING = """
    _unsafe_view _reshape_copy as_strided cat channel_shuffle clone complex constant_pad_nd detach
    diag_embed embedding flip gather im2col index index_copy index_fill index_select _unsafe_index
    masked_fill masked_scatter masked_select pixel_shuffle pixel_unshuffle reflection_pad1d
    reflection_pad2d reflection_pad3d repeat replication_pad1d replication_pad2d replication_pad3d
    resize roll select_scatter set slice_scatter split_with_sizes_copy squeeze stack t take
    transpose tril triu unsafe_split unsafe_split_with_sizes unsqueeze where
"""
_TESTING = """
    all any argmax argmin bucketize count_nonzero equal isinf isnan isneginf isposinf logical_and
    logical_not logical_or logical_xor nonzero searchsorted signbit
"""
_WHOLE_OR_SIGN = "ceil copysign floor nan_to_num neg trunc"
_BOOKKEEPING = """
    _assert_async _assert_scalar _assert_tensor_metadata _has_compatible_shallow_copy_type
    _local_scalar_dense _nested_tensor_from_mask_left_aligned _pin_memory
    is_pinned is_same_size is_set_to record_stream
"""

EXACT_OPERATORS = frozenset(
    " ".join([_CREATING, _MOVING, _TESTING, _WHOLE_OR_SIGN, _BOOKKEEPING]).split()
)
